package executor

import (
	"context"
	"fmt"
	"net/http"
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
	return shim.Marker
}

func (r *run) runJobs(ctx context.Context) ending {
	all, err := r.resolveJobs(ctx)
	if err != nil {
		return r.failure(ctx, err)
	}
	halted, err := r.failedEarlier(ctx, all)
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
		mayStart := failed == 0 && !halted && !j.aim.Earlier
		mu.Unlock()
		running.Go(func() {
			defer func() { <-slots }()
			// After a failure no Job is started, but one that an earlier run started is still awaited.
			if !mayStart {
				_, started, err := r.client.FindOwn(ctx, r.identity, j.target.RefFor(r.identity, 0))
				if err != nil {
					j.outcome = new(r.failure(ctx, err))
				} else if !started {
					return
				}
			}
			if j.outcome == nil {
				j.outcome = new(r.runJob(ctx, j))
			}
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
		all[0].outcome.given = r.job.Outputs(*all[0].report)
	}
	return *all[0].outcome
}

// failedEarlier reports that a restarted fan-out already has a failure, after which no Job may start.
func (r *run) failedEarlier(ctx context.Context, all []*jobRun) (bool, error) {
	if len(all) == 1 || r.options.StepID+r.config.Pod.UID == "" {
		return false, nil
	}
	for _, j := range all {
		if j.action.IfExists == step.IfExistsRecreateIfFailed {
			continue
		}
		job, found, err := r.client.FindOwn(ctx, r.identity, j.target.RefFor(r.identity, 0))
		if err != nil && resource.Code(err) != http.StatusForbidden || found && r.hasFailed(job) {
			return true, err
		}
	}
	return false, nil
}

// mergeJobs gives the verdict of a fan-out: that of its first failure, if there is one.
func (r *run) mergeJobs(ctx context.Context, all []*jobRun) ending {
	merged := ending{reason: step.ReasonCompleted, asList: true}
	reports := map[string]shim.Report{}
	var failed, skipped []string
	total := len(all)
	for _, j := range all {
		if j.outcome == nil && j.aim.Earlier {
			total--
			continue
		}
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
	merged.summary = fmt.Sprintf("%d/%d Jobs succeeded", total-len(failed)-len(skipped), total)
	if failed != nil {
		merged.summary += "; failed for " + someOf(failed)
	}
	if skipped != nil {
		merged.summary += "; not started for " + someOf(skipped)
	}
	if (skipped != nil || ctx.Err() != nil && total < len(all)) && failed == nil {
		stopped := interruption(ctx, "starting Jobs: "+merged.summary)
		merged.reason, merged.signal, merged.summary = stopped.reason, stopped.signal, stopped.summary
	}
	if total == 0 && ctx.Err() == nil {
		return *end(step.ReasonNoMatch, "forEachPod: no running pod matches %s", r.job.ForEachPod)
	}
	merged.given = r.job.OutputsByPod(reports)
	return merged
}
