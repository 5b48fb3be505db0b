package executor

import (
	"context"
	"time"

	"github.com/kubestep/kubestep/internal/condition"
	"github.com/kubestep/kubestep/internal/resource"
	"github.com/kubestep/kubestep/step"
)

// entry is the latest version of one awaited object, and what it means.
type entry struct {
	resource.Object
	verdict condition.Verdict
	// oldFailure is the condition of a Deployment whose last rollout had failed before this step changed it.
	oldFailure string
	lines      int
	logged     time.Time
}

// apply judges one version. The final state of a deleted object is judged before the deletion is.
func (w *waiter) apply(query resource.Query, change resource.Change) {
	e := w.byUID[change.UID]
	// A pod that is told to stop often exits with 0, and then has the phase of one that did its work. Only one that
	// was seen to end before its deletion is known to have ended by itself.
	cutShort := isPod(change.Object) && change.Deleting() && condition.Finished(change.JSON) &&
		(e == nil && !w.rules.Empty() || e != nil && !condition.Finished(e.JSON))
	if e == nil {
		if w.leaving[change.UID] || (query.Name == "" || w.spec.WaitForCreation) && isLeaving(change.Object) {
			w.leaving[change.UID] = true
			return
		}
		e = w.admit(query, change.Object)
	}
	before := e.verdict
	change.Outcome = e.Outcome
	verdict, err := w.rules.Judge(change.JSON, change.Kind.HasStatus())
	if verdict.Reason == step.ReasonWorkloadFailed && e.oldFailure != "" && e.oldFailure == failedRollout(change.Object) {
		verdict.State, verdict.Summary = condition.Waiting, "waiting for the new rollout; the status still shows the failure of the last one"
	}
	e.Object, e.verdict = change.Object, verdict
	if before.State == condition.Met {
		w.met--
	}
	if verdict.State == condition.Met {
		w.met++
	}
	if change.Gone || cutShort {
		w.noteVanished(change.UID)
	}
	// Having been ready is not enough for an object that went away while the step waited for others.
	lasting := verdict.State == condition.Met && (before.State != condition.Met || condition.Finished(change.JSON))
	switch {
	case err != nil:
		w.decide(end(step.ReasonConditionError, "%s: %s", e.Ref, err))
	case verdict.State == condition.Failed && !cutShort:
		w.decide(e.ending(verdict.Reason, verdict.Summary))
	case change.Gone && !lasting && query.Name == "":
		w.decide(e.ending(step.ReasonDeleted, "it was deleted, or stopped matching the selector, during the wait"))
	case change.Gone && !lasting, cutShort:
		w.decide(e.ending(step.ReasonDeleted, "it was deleted during the wait"))
	case verdict.Summary != before.Summary:
		w.report(e)
	}
}

func isPod(o resource.Object) bool { return o.Kind.APIVersion == "v1" && o.Kind.Name == "Pod" }

// isLeaving reports an object that was on its way out before the step saw it, like the old pod of a rollout.
// One that has failed still counts, unless it is a server that was stopped.
func isLeaving(o resource.Object) bool {
	stopped := isPod(o) && (o.Get("status.phase").Str == "Succeeded" || o.Get("spec.restartPolicy").Str == "Always")
	return o.Deleting() && (!condition.Finished(o.JSON) || stopped)
}

func failedRollout(o resource.Object) string {
	return o.Get(`status.conditions.#(reason=="ProgressDeadlineExceeded")`).Raw
}

func (w *waiter) admit(query resource.Query, object resource.Object) *entry {
	if object.Outcome == "" {
		object.Outcome = step.OutcomeFound
		w.appeared(object)
	}
	e := &entry{Object: object}
	w.entries, w.byUID[object.UID] = append(w.entries, e), e
	if w.observing {
		w.startObserver(object)
	}
	// The controller raises observedGeneration first, and clears the old failure only when the rollout moves. If it
	// never does, the failure counts again after the Deployment's own deadline.
	if object.Kind.Name == "Deployment" && object.Get("status.observedGeneration").Int() < object.Get("metadata.generation").Int() {
		e.oldFailure = failedRollout(object)
	}
	if e.oldFailure != "" {
		expiry := time.AfterFunc(time.Duration(object.Get("spec.progressDeadlineSeconds").Int())*time.Second, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			if e.oldFailure = ""; w.ctx.Err() == nil {
				w.apply(query, resource.Change{Object: e.Object})
			}
		})
		context.AfterFunc(w.ctx, func() { expiry.Stop() })
	}
	return e
}

func (e *entry) ending(reason step.Reason, why string) *ending {
	return &ending{reason: reason, summary: e.String() + ": " + why, details: e.verdict.Details, culprits: []resource.Object{e.Object}}
}

// report logs a change, but only now and then for an object that never stops changing.
func (w *waiter) report(e *entry) {
	const freeLines, thenEvery = 30, 5 * time.Second
	line := e.String() + ": " + e.verdict.Summary
	if !w.silent && (e.verdict.State != condition.Met || len(w.entries) > 1) {
		w.progress(w.met, len(w.entries)+w.missing, line)
	}
	if e.verdict.State == condition.Met && (e.lines == 0 || len(w.entries) == 1) {
		return // the result says it
	}
	if e.lines++; e.lines <= freeLines || time.Since(e.logged) > thenEvery {
		e.logged = time.Now()
		w.log.Infof("%s", line)
	}
}
