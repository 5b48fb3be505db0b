package jobs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/kubestep/kubestep/internal/condition"
	"github.com/kubestep/kubestep/internal/kube"
	"github.com/kubestep/kubestep/internal/manifest"
	"github.com/kubestep/kubestep/internal/pods"
	"github.com/kubestep/kubestep/internal/shim"
	"github.com/kubestep/kubestep/internal/wait"
	"github.com/kubestep/kubestep/internal/watch"
	"github.com/kubestep/kubestep/internal/work"
	"github.com/kubestep/kubestep/resource"
	"github.com/kubestep/kubestep/step"
)

// run is one Job of a job step.
type run struct {
	plan        *Plan
	waiter      work.Waiter
	create      resource.CreateOptions
	restartable bool
	target      Target
	manifest    work.Target

	failedEarlier bool
	// job is the latest version of the Job. It does not exist if that was never started.
	job     kube.Object
	outcome step.Outcome
	// report is nil for a Job that left no trailer.
	report *shim.Report
}

var errJobOver = errors.New("the Job has ended")

func (r *run) findEarlier(ctx context.Context) (kube.Object, error) {
	ref := r.manifest.Ref
	ref.Name = manifest.DeriveName(r.manifest.Doc.Object(), r.create.Identity, 0, 0)
	return work.FindOwn(ctx, r.waiter.Client, r.create.Identity, ref)
}

// start creates the Job or re-attaches to it. Unless it may create one, it starts only if an earlier run has.
func (r *run) start(ctx context.Context, mayCreate bool) error {
	if !mayCreate || r.target.Earlier {
		earlier, err := r.findEarlier(ctx)
		if !earlier.Exists() {
			return err
		}
	}
	change, err := (*resource.Client)(r.waiter.Client).Create(ctx, r.manifest.Manifest(), r.create)
	r.waiter.Ledger.Record(change, r.create.DryRun == "")
	if err != nil {
		return err
	}
	r.job, r.outcome = kube.Object(change.After), change.Outcome
	if r.create.DryRun == "" {
		r.waiter.Client.Log().Infof("%s", change)
	}
	return nil
}

// finish waits for the Job, and reads what its command gave.
func (r *run) finish(ctx context.Context) (wait.Verdict, error) {
	if r.create.DryRun != "" {
		return wait.Verdict{Reason: step.ReasonDryRun, Summary: r.job.String() + " " + string(r.outcome) + " (dry run)"}, nil
	}
	waiting, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	session := newSession(r.plan, r.waiter, giveUp)
	driven := make(chan error, 1)
	go func() { driven <- session.drive(waiting) }()

	verdict, err := r.await(waiting, session)
	if verdict.Reason == step.ReasonCancelled && ctx.Err() == nil { // the step itself gave the wait up
		cause := work.Failure(ctx, context.Cause(waiting), step.ReasonRefused)
		verdict.Reason, verdict.Summary, verdict.Details = cause.Reason, cause.Summary, append(cause.Details, verdict.Details...)
	}
	giveUp(errJobOver)
	sessionErr := <-driven
	switch {
	case err != nil:
		return verdict, err
	case verdict.Reason == step.ReasonCommandNotRun:
		return r.callOff(verdict), nil
	case verdict.Reason != step.ReasonConditionMet && verdict.Reason != step.ReasonWorkloadFailed:
		return verdict, nil
	}
	verdict = r.collect(ctx, verdict)
	sessionErr = cmp.Or(sessionErr, session.missedCopyOut(r.report))
	// A command that was called off, or that ended well, does not explain the failure; the session does.
	if sessionErr != nil && (verdict.Reason != step.ReasonCommandFailed || session.stoppedCommand) {
		verdict = work.Failure(ctx, sessionErr, step.ReasonRefused)
	}
	if pod := session.latest(); r.plan.Finally != nil && verdict.Reason == step.ReasonCommandNotRun && pod.Exists() && !pods.ContainerOf(pod.Object, Finalizer).HasRun {
		verdict.Details = append(verdict.Details, "finally did not run, because the pod ended before its containers started")
	}
	return verdict, nil
}

func (r *run) await(ctx context.Context, session *session) (wait.Verdict, error) {
	waiter := r.waiter
	waiter.Pods.OnError = session.giveUp
	waiter.Pods.OnPod = func(pod watch.Event) {
		if why := r.plan.cannotStart(pod.Object); why != "" {
			session.giveUp(work.Errorf(step.ReasonCommandNotRun, "the command could not run: %s: %s", pod.Object, why))
		}
		session.update(pod)
	}
	// A Job's pod template cannot change, so there is no write that someone could supersede.
	job := kube.NewObject(r.job.Kind(), r.job.JSON())
	goal := wait.Goal{Rules: condition.Rules{Success: condition.Ready()}}
	verdict, seen, err := waiter.Wait(ctx, goal, []wait.Subject{{Snapshot: kube.SnapshotOf(job)}})
	r.job = seen[0]
	return verdict, err
}

// calledOffKey holds the reason on a Job that callOff ended, for a restarted step.
const calledOffKey = "kubestep.io/called-off"

// callOff makes "could not run" stay true. Left alone, the Job would start as soon as someone supplied what is
// missing, and a second try of the step would run the command twice.
func (r *run) callOff(verdict wait.Verdict) wait.Verdict {
	if !work.IsOwn(r.outcome) {
		return verdict
	}
	ctx, client := r.waiter.WindDown, r.waiter.Client
	patch := map[string]any{}
	manifest.SetEntry(patch, "activeDeadlineSeconds", 1, "spec")
	manifest.SetEntry(patch, "uid", r.job.UID(), "metadata")
	manifest.SetEntry(patch, calledOffKey, client.Log().Clean(verdict.Summary), "metadata", "annotations")
	err := client.Merge(ctx, r.job.Ref(), patch)
	if err == nil {
		return verdict
	}
	_, err = (*resource.Client)(client).Delete(ctx, resource.Object(r.job), resource.DeleteOptions{})
	if err == nil {
		r.waiter.Ledger.Judged(wait.Status{Object: r.job, Verdict: condition.Verdict{Reason: verdict.Reason}, Gone: true})
		return verdict
	}
	verdict.Details = append(verdict.Details, "the Job will still start once the cause is fixed; the step may neither patch nor delete it")
	return verdict
}

// cannotStart knows the obstacles to the command that will not pass. A pull that fails may work later, so it is only logged.
func (p *Plan) cannotStart(pod kube.Object) string {
	main, finalizer := pods.ContainerOf(pod, p.Main), pods.ContainerOf(pod, Finalizer)
	if finalizer.Reason == "StartError" {
		return finalizer.String()
	}
	if main.HasRun && (p.Finally == nil || finalizer.HasRun) {
		return ""
	}
	for _, container := range pods.Containers(pod) {
		if container.Restarts > 0 && container.Running && slices.Contains(p.Probed, container.Name) && !main.HasRun {
			return "the side container " + container.Name + " did not pass its startup probe"
		}
		slowCache := strings.Contains(container.Message, "timed out") || strings.Contains(container.Message, "failed to sync")
		if slices.Contains([]string{"CreateContainerConfigError", "InvalidImageName", "ErrImageNeverPull"}, container.Reason) && !slowCache {
			return container.String()
		}
	}
	return ""
}
