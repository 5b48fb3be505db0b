package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/kubestep/kubestep/internal/jobs"
	"github.com/kubestep/kubestep/internal/resource"
	"github.com/kubestep/kubestep/internal/shim"
	"github.com/kubestep/kubestep/step"
)

// jobRun is one Job of a job step.
type jobRun struct {
	aim    jobs.Aim
	action *resource.Action
	target resource.Target
	// outcome is nil for a Job that was never started, and report for one that left no trailer.
	outcome *ending
	report  *shim.Report
}

func (r *run) jobAction(doc resource.Document) *resource.Action {
	return &resource.Action{Verb: step.Create, Kubectl: r.kubectl, Docs: []resource.Document{doc}, IfExists: r.options.IfExists}
}

// marker hides a job step's trailer from people.
func (r *run) marker() string {
	if r.job == nil {
		return ""
	}
	return shim.Marker(jobs.Nonce(r.identity))
}

func (r *run) runJobs(ctx context.Context) ending {
	all, err := r.resolveJobs(ctx)
	if err != nil {
		return r.failure(ctx, err)
	}
	var (
		mu           sync.Mutex
		done, failed int
		running      sync.WaitGroup
	)
	slots := make(chan struct{}, r.job.Parallelism)
	for _, j := range all {
		if slots <- struct{}{}; ctx.Err() != nil && j != all[0] {
			break
		}
		mu.Lock()
		mayStart := failed == 0
		mu.Unlock()
		running.Go(func() {
			defer func() { <-slots }()
			// After a failure no Job is started, but one that an earlier run started is still awaited.
			if !mayStart {
				if _, started, _ := r.client.FindOwn(ctx, r.identity, j.target.RefFor(r.identity, 0)); !started {
					return
				}
			}
			j.outcome = new(r.runJob(ctx, j))
			mu.Lock()
			defer mu.Unlock()
			if done++; !j.outcome.succeeded() {
				failed++
			}
			if j.aim.Pod != "" {
				r.log.Infof("%d/%d: pod %s: %s", done, len(all), j.aim.Pod, j.outcome.summary)
				r.progress(done, len(all), fmt.Sprintf("%d failed", failed))
			}
		})
	}
	running.Wait()
	if r.job.ForEachPod != "" {
		return r.mergeJobs(ctx, all)
	}
	if all[0].report != nil {
		all[0].outcome.given = jobs.Outputs(*all[0].report)
	}
	return *all[0].outcome
}

// resolveJobs builds and checks every Job before the first is created.
func (r *run) resolveJobs(ctx context.Context) ([]*jobRun, error) {
	namespace := r.namespace
	if own := r.job.Base.Object().GetNamespace(); own != "" {
		namespace = own
	}
	pods := resource.Query{Ref: resource.Ref{Kind: resource.Pods, Namespace: namespace}, Selector: r.job.ForEachPod}
	if err := r.confine(pods.Ref); err != nil {
		return nil, err
	}
	image, err := r.shimImage(ctx)
	if err != nil {
		return nil, err
	}
	owner, err := r.owner(ctx)
	if err != nil {
		return nil, err
	}
	aims, err := r.aims(ctx, pods)
	if err != nil {
		return nil, err
	}
	var all []*jobRun
	for _, aim := range aims {
		action := r.jobAction(r.job.Build(r.identity, image, aim))
		targets, err := r.resolve(ctx, action, owner)
		if err != nil {
			return nil, err
		}
		all = append(all, &jobRun{aim: aim, action: action, target: targets[0]})
	}
	return all, nil
}

func (r *run) aims(ctx context.Context, pods resource.Query) ([]jobs.Aim, error) {
	if r.job.ForEachPod == "" {
		// This list is empty. It shows that the step may read pods before a command runs whose result it could not get.
		pods.FieldSelector = "metadata.name=-"
	}
	found, err := r.client.List(ctx, pods)
	switch {
	case err != nil:
		return nil, err
	case r.job.Service != "":
		service := resource.Ref{Kind: resource.Services, Namespace: pods.Namespace, Name: r.job.Service}
		if _, err = r.client.Read(ctx, service); resource.Code(err) == 404 {
			err = end(step.ReasonNoMatch, "%s does not exist", service)
		}
		return []jobs.Aim{{Host: service.Name + "." + service.Namespace + ".svc"}}, err
	case r.job.ForEachPod == "":
		return []jobs.Aim{{}}, nil
	}
	var aims []jobs.Aim
	for _, pod := range found.Objects {
		phase, address := pod.Get("status.phase").Str, pod.Get("status.podIP").Str
		switch {
		case pod.Deleting() || phase == "Succeeded" || phase == "Failed" || jobs.NonceOf(pod) != "":
		case address == "":
			return nil, end(step.ReasonNoMatch, "%s matches %s but has no address yet; wait for it first", pod.Ref, pods.Selector)
		default:
			aims = append(aims, jobs.Aim{Pod: strings.Clone(pod.Name), Host: strings.Clone(address)})
		}
	}
	if len(aims) == 0 {
		return nil, end(step.ReasonNoMatch, "forEachPod: there are no running %s", pods)
	}
	return aims, nil
}

// shimImage falls back to the container of the step's own pod that runs kubestep.
func (r *run) shimImage(ctx context.Context) (string, error) {
	const advice = "a job step needs a kubestep image to copy its shim from; set --shim-image or KUBESTEP_SHIM_IMAGE"
	if r.config.ShimImage != "" {
		return r.config.ShimImage, nil
	}
	if r.config.Pod.Name == "" {
		return "", errors.New(advice + ", or run in a pod that sets POD_NAME")
	}
	pod, err := r.homeClient().Read(ctx, r.podRef())
	if err != nil {
		return "", fmt.Errorf("%s, or let the step read its own pod: %w", advice, err)
	}
	images := pod.Get("spec.[initContainers,containers].@flatten.#.image").Array()
	var named []string
	for _, image := range images {
		if strings.Contains(image.Str, "kubestep") || len(images) == 1 {
			named = append(named, image.Str)
		}
	}
	if slices.Sort(named); len(slices.Compact(named)) != 1 {
		return "", fmt.Errorf("%s; it is not clear which container of %s is kubestep", advice, pod.Ref)
	}
	return named[0], nil
}

// mergeJobs gives the verdict of a fan-out: that of its first failure, if there is one.
func (r *run) mergeJobs(ctx context.Context, all []*jobRun) ending {
	merged := ending{reason: step.ReasonCompleted, asList: true}
	reports := map[string]shim.Report{}
	var failed, skipped []string
	for _, j := range all {
		if j.outcome == nil {
			skipped = append(skipped, j.aim.Pod)
			continue
		}
		if j.report != nil {
			reports[j.aim.Pod] = *j.report
		}
		if merged.seen = append(merged.seen, j.outcome.seen...); j.outcome.succeeded() {
			if failed == nil {
				merged.reason = j.outcome.reason
			}
			continue
		}
		if failed = append(failed, j.aim.Pod); len(failed) == 1 {
			merged.reason, merged.signal, merged.culprits = j.outcome.reason, j.outcome.signal, j.outcome.culprits
			merged.details = append([]string{"pod " + j.aim.Pod + ": " + j.outcome.summary}, j.outcome.details...)
		}
	}
	merged.summary = fmt.Sprintf("%d/%d Jobs succeeded", len(all)-len(failed)-len(skipped), len(all))
	if failed != nil {
		merged.summary += "; failed for " + someOf(failed)
	}
	if skipped != nil {
		merged.summary += "; not started for " + someOf(skipped)
	}
	if skipped != nil && failed == nil {
		stopped := interruption(ctx, "starting Jobs: "+merged.summary)
		merged.reason, merged.signal, merged.summary = stopped.reason, stopped.signal, stopped.summary
	}
	merged.given = jobs.OutputsByPod(reports)
	return merged
}
