package executor

import (
	"context"
	"slices"

	"github.com/kubestep/kubestep/internal/outputs"
	"github.com/kubestep/kubestep/step"
)

// replay covers a restart after cleanup, when no object is left to say that the work was done. Any other result
// in the outputs folder is removed, so that `kubestep await` waits for this one.
func (r *run) replay(ctx context.Context) (step.Result, bool) {
	if r.kubectl.IsDryRun() {
		return step.Result{}, false
	}
	for _, sink := range slices.Concat(r.localSinks(), r.config.Sinks) {
		memory, remembers := sink.(outputs.Memory)
		if !remembers {
			continue
		}
		switch old, err := memory.Recall(ctx); {
		case err != nil:
		case r.repeats(old):
			r.log.Infof("this step has run already; repeating its result from %s (remove that to run it again)", memory.Place())
			return old, true
		case old.Identity != "" && old.Identity != r.identity && r.config.Pod.UID != "":
			r.log.Warnf("replacing %s and the outputs beside it, which are another step's; give each step a folder of its own", memory.Place())
		}
	}
	if r.config.OutputsDir != "" {
		if err := outputs.Dir(r.config.OutputsDir).Clear(ctx); err != nil {
			r.log.Warnf("%s", err)
		}
	}
	return step.Result{}, false
}

func (r *run) repeats(old step.Result) bool {
	// If the cluster kept the step from changing anything, the cause may be gone. A patch may have taken effect unseen.
	keptOut := old.Reason == step.ReasonRefused || old.Reason == step.ReasonUnreachable || old.Reason == step.ReasonTimeout && len(old.Objects) == 0
	triesAgain := r.options.IfExists == step.IfExistsRecreateIfFailed && old.Phase != step.PhaseSucceeded ||
		keptOut && !slices.ContainsFunc(old.Objects, wasWritten) && r.spec.Action != step.Patch
	return old.Identity == r.identity && old.ChecksHash == r.checks && old.Reason != step.ReasonCancelled && !triesAgain
}

func wasWritten(object step.Object) bool {
	return object.Outcome != step.OutcomeFound && object.Outcome != step.OutcomeAbsent
}
