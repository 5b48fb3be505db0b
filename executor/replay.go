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
		if old, err := memory.Recall(ctx); err == nil && r.repeats(old) {
			r.log.Infof("this step has run already; repeating its result from %s (remove that to run it again)", memory.Place())
			return old, true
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
	// After a refusal that made nothing, the user has likely fixed the cause. Only a patch can do harm twice.
	triesAgain := r.options.IfExists == step.IfExistsRecreateIfFailed && old.Phase != step.Succeeded ||
		old.Reason == step.ReasonRefused && len(old.Objects) == 0 && r.spec.Action != step.Patch
	return old.Identity == r.identity && old.Checks == r.checks && old.Reason != step.ReasonCancelled && !triesAgain
}
