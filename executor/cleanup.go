package executor

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubestep/kubestep/step"
)

func isOwn(object step.Object) bool {
	return slices.Contains([]step.Outcome{step.OutcomeCreated, step.OutcomeRecreated, step.OutcomeReattached}, object.Outcome)
}

func (r *run) cleansUp(ctx context.Context, result step.Result) bool {
	wanted := step.CleanupOnFailure
	if result.Phase == step.PhaseSucceeded {
		wanted = step.CleanupOnSuccess
	}
	detached := r.detached(ctx) && result.Reason == step.ReasonCancelled
	return (r.options.Cleanup == wanted || r.options.Cleanup == step.CleanupAlways) && !detached && !r.kubectl.IsDryRun()
}

// cleanUp works from the result, so that a replayed result is cleaned up too. It goes backwards, so that a custom
// resource goes before its CRD. The result is published by now, so a failure can only be a warning.
func (r *run) cleanUp(ctx context.Context, result step.Result) {
	for _, object := range slices.Backward(result.Objects) {
		if !isOwn(object) && object.Outcome != step.OutcomeUnknown {
			continue
		}
		if err := r.client.Discard(ctx, r.identity, object); err != nil {
			r.log.Warnf("cleanup left %s behind: %s", object, err)
			continue
		}
		r.log.Infof("%s: cleaned up", object)
	}
}

// leftBehind names what a failed step made and will not remove.
func (r *run) leftBehind(ctx context.Context, e ending) string {
	if r.kubectl.IsDryRun() || r.cleansUp(ctx, step.Result{Phase: step.PhaseFailed, Reason: e.reason}) {
		return ""
	}
	var names []string
	for _, object := range r.touched {
		if object.Outcome == step.OutcomeUnknown {
			names = append(names, "perhaps "+object.String())
		} else if isOwn(object.Summary()) && !r.vanished[object.UID] {
			names = append(names, object.String())
		}
	}
	if len(names) == 0 {
		return ""
	}
	policy := step.CleanupOnFailure
	if r.options.Cleanup != step.CleanupNever {
		policy = step.CleanupAlways
	}
	return fmt.Sprintf("left behind: %s (cleanup: %s would remove it)", someOf(names), policy)
}
