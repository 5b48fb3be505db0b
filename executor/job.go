package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubestep/kubestep/internal/jobs"
	"github.com/kubestep/kubestep/internal/resource"
	"github.com/kubestep/kubestep/internal/shim"
	"github.com/kubestep/kubestep/internal/tail"
	"github.com/kubestep/kubestep/step"
)

// runJob creates one Job, or re-attaches to it, waits for it, and reads what its command gave.
func (r *run) runJob(ctx context.Context, j *jobRun) ending {
	snapshot, err := r.perform(ctx, j.action, j.target)
	if err != nil {
		return r.failure(ctx, err)
	}
	if j.action.IsDryRun() {
		return ending{reason: step.ReasonDryRun, summary: summarize([]resource.Snapshot{snapshot}) + " (dry run)", seen: snapshot.Objects}
	}
	waiting, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	session := newSession(r)
	driven := make(chan error, 1)
	go func() { driven <- session.drive(waiting, giveUp) }()

	e := r.await(waiting, []resource.Snapshot{snapshot}, waitOptions{
		silent:     j.aim.Pod != "",
		onPodError: func(err error) { giveUp(new(r.failure(ctx, err))) },
		onPod: func(pod resource.Change) {
			if why := r.cannotStart(pod.Object); why != "" {
				giveUp(end(step.ReasonCommandNotRun, "the command could not run: %s: %s", pod.Ref, why))
			}
			session.update(pod)
		},
	})
	giveUp(errJobOver)
	sessionErr := <-driven
	if e.reason == step.ReasonCommandNotRun {
		r.callOff(ctx, snapshot.Objects[0], &e)
	}
	if e.reason == step.ReasonConditionMet || e.reason == step.ReasonWorkloadFailed {
		r.collect(ctx, j, &e)
		sessionErr = cmp.Or(sessionErr, session.missedCopyOut(j.report))
		// A command that was called off, or that ended well, does not explain the failure; the session does.
		if sessionErr != nil && (e.reason != step.ReasonCommandFailed || session.stoppedCommand) {
			cause := r.failure(ctx, sessionErr)
			e.reason, e.summary, e.details, e.culprits = cause.reason, cause.summary, cause.details, nil
		}
		if pod := session.latest(); r.job.Finally != nil && e.reason == step.ReasonCommandNotRun && pod.JSON != "" && !containerOf(pod.Object, jobs.Finalizer).HasRun {
			e.details = append(e.details, "finally did not run, because the pod ended before its containers started")
		}
	}
	return e
}

// calledOffKey holds the reason on a Job that callOff ended, for a restarted step.
const calledOffKey = "kubestep.io/called-off"

// callOff makes "could not run" stay true. Left alone, the Job would start as soon as someone supplied what is
// missing, and a second try of the step would run the command twice.
func (r *run) callOff(ctx context.Context, job resource.Object, e *ending) {
	if !isOwn(job.Summary()) {
		return
	}
	patch := map[string]any{}
	resource.SetEntry(patch, "activeDeadlineSeconds", 1, "spec")
	resource.SetEntry(patch, calledOffKey, r.log.Clean(e.summary), "metadata", "annotations")
	if r.client.Merge(ctx, job.Ref, patch) == nil {
		return
	}
	if r.client.Discard(ctx, r.identity, job.Summary()) == nil {
		r.noteVanished(job.UID)
		return
	}
	e.details = append(e.details, "the Job will still start once the cause is fixed; the step may neither patch nor delete it")
}

var errJobOver = errors.New("the Job has ended")

// cannotStart knows the obstacles to the command that will not pass. A pull that fails may work later, so it is only logged.
func (r *run) cannotStart(pod resource.Object) string {
	main, finalizer := containerOf(pod, r.job.Main), containerOf(pod, jobs.Finalizer)
	if finalizer.Reason == "StartError" {
		return finalizer.String()
	}
	if main.HasRun && (r.job.Finally == nil || finalizer.HasRun) {
		return ""
	}
	for _, container := range resource.Containers(pod) {
		if container.Restarts > 0 && container.Running && slices.Contains(r.job.Probed, container.Name) && !main.HasRun {
			return "the side container " + container.Name + " did not pass its startup probe"
		}
		slowCache := strings.Contains(container.Message, "timed out") || strings.Contains(container.Message, "failed to sync")
		if slices.Contains([]string{"CreateContainerConfigError", "InvalidImageName", "ErrImageNeverPull"}, container.Reason) && !slowCache {
			return container.String()
		}
	}
	return ""
}

// collect refines the Job's verdict with the trailer. The Job's status stays the evidence: a trailer can explain
// a failure, but never turn one into success.
func (r *run) collect(ctx context.Context, j *jobRun, e *ending) {
	job, complete := e.seen[0], e.reason == step.ReasonConditionMet
	report, started, err := r.readReport(ctx, job, complete)
	if _, interrupted := errors.AsType[*resource.Interrupted](err); interrupted {
		stopped := r.failure(ctx, err)
		e.reason, e.signal, e.summary = stopped.reason, stopped.signal, stopped.summary
		return
	}
	e.details = nil
	switch why := job.Annotation(calledOffKey); {
	case err != nil && why != "":
		e.reason, e.summary, e.culprits = step.ReasonCommandNotRun, why, nil
	case err != nil && complete:
		e.reason, e.summary = step.ReasonOutputFailed, fmt.Sprintf("%s is complete, but the command's output is lost: %s", job.Ref, err)
	case err != nil && !started:
		e.reason, e.summary = step.ReasonCommandNotRun, "the command could not run: "+e.summary
	case err != nil:
		e.details = []string{"the command's output is lost: " + err.Error()}
	case report.NotRun != "":
		e.reason, e.summary, e.culprits = step.ReasonCommandNotRun, fmt.Sprintf("%s: the command could not run: %s", job.Ref, report.NotRun), nil
	default:
		j.report = &report
		r.describeCommand(job, report, e)
	}
}

func (r *run) describeCommand(job resource.Object, report shim.Report, e *ending) {
	exited := fmt.Sprintf("%s: the command exited with code %d", job.Ref, report.Code)
	if report.Script != "" && report.Exit != 0 {
		exited += " in " + report.Script
	}
	if job.Outcome == step.OutcomeAdopted {
		exited += "; the Job was adopted, so that is the result of an earlier step"
	}
	switch {
	case report.Exit != 0:
		e.reason, e.summary, e.culprits, e.details = step.ReasonCommandFailed, exited, nil, r.quote(report.Stderr, report.Stdout)
		if report.Stopped {
			e.reason, e.summary = step.ReasonWorkloadFailed, exited+", after it was told to stop"
		}
	case e.reason == step.ReasonConditionMet:
		e.reason, e.summary = step.ReasonCompleted, exited
	default:
		e.summary = exited + ", but the Job failed"
	}
	if streams := jobs.Overflow(report); streams != "" {
		note := fmt.Sprintf("only the last %d bytes (outputLimit) are kept of %s: stdout had %d bytes, and stderr %d",
			r.job.OutputLimit, streams, report.StdoutSize, report.StderrSize)
		r.log.Warnf("%s: %s", job.Ref, note)
		e.details = append(e.details, note)
	}
}

// quote shows the end of the first stream that is not empty.
func (r *run) quote(streams ...[]byte) []string {
	if r.job.HasSecretScript() {
		return []string{"its output is withheld here, because it may quote a script from a Secret"}
	}
	if i := slices.IndexFunc(streams, func(stream []byte) bool { return len(stream) > 0 }); i >= 0 {
		return tail.Quote(r.log.Clean(string(streams[i])))
	}
	return nil
}

// readReport reads the trailer of the last pod that ended as the Job did, or else of a failed Job's last. started
// is false only if it is certain that the main container never ran.
func (r *run) readReport(ctx context.Context, job resource.Object, complete bool) (report shim.Report, started bool, err error) {
	pods, err := r.client.PodsOf(ctx, job)
	if err == nil && len(pods) == 0 {
		err = errors.New("the Job's pod is gone")
	}
	if err != nil {
		return report, true, err
	}
	var last resource.Object
	var main resource.Container
	for _, pod := range pods {
		container := containerOf(pod, r.job.Main)
		usable := container.Terminated && container.Reason != "StartError" && (!complete || container.ExitCode == 0)
		newer := pod.Get("metadata.creationTimestamp").Str >= last.Get("metadata.creationTimestamp").Str
		if failed, lastFailed := container.ExitCode != 0, main.ExitCode != 0; usable && (failed && !lastFailed || failed == lastFailed && newer) {
			last, main = pod, container
		}
		started = started || container.HasRun && container.Reason != "StartError"
	}
	if last.JSON == "" {
		return report, started, errors.New("the main container did not run to an end")
	}
	log, err := r.client.LogTail(ctx, last.Ref, r.job.Main, shim.TrailerLines, shim.TrailerBytes)
	if err == nil {
		report, err = shim.ReadTrailer(log, jobs.NonceOf(last))
	}
	if err == nil && report.Exit != main.ExitCode {
		err = fmt.Errorf("the log's trailer is not the shim's: the container exited with code %d", main.ExitCode)
	}
	return report, true, err
}

func containerOf(pod resource.Object, name string) resource.Container {
	for _, container := range resource.Containers(pod) {
		if container.Name == name {
			return container
		}
	}
	return resource.Container{}
}
