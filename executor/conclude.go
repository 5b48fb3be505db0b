package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/kubestep/kubestep/internal/condition"
	"github.com/kubestep/kubestep/internal/resource"
	"github.com/kubestep/kubestep/step"
)

// ending is how the work ended, before it is explained and turned into a Result.
type ending struct {
	reason  step.Reason
	summary string
	details []string
	signal  syscall.Signal
	// culprits are the objects to ask the cluster about.
	culprits []resource.Object
	// seen is the one snapshot that outputs are taken from; asList wraps it in a List.
	seen   []resource.Object
	asList bool
	// given are outputs that do not come from the snapshot.
	given []step.OutputValue
}

// Error lets an ending travel as an error, or as the cause of a cancelled context.
func (e *ending) Error() string { return e.summary }

func end(reason step.Reason, format string, args ...any) *ending {
	return &ending{reason: reason, summary: fmt.Sprintf(format, args...)}
}

func (e *ending) succeeded() bool {
	phase, _ := e.phase()
	return phase == step.PhaseSucceeded
}

// phase is the one table from reasons to phases and exit codes. 2 is left to Go's panics.
func (e *ending) phase() (step.Phase, int) {
	switch e.reason {
	case step.ReasonConditionMet, step.ReasonCompleted, step.ReasonDryRun:
		return step.PhaseSucceeded, 0
	case step.ReasonWaiting:
		return step.PhaseRunning, 0
	case step.ReasonFailureConditionMet, step.ReasonWorkloadFailed, step.ReasonCommandFailed, step.ReasonHookFailed,
		step.ReasonDeleted, step.ReasonNoMatch:
		return step.PhaseFailed, 1
	case step.ReasonTimeout:
		return step.PhaseFailed, 4
	case step.ReasonCancelled:
		return step.PhaseFailed, 128 + int(e.signal)
	case step.ReasonInvalid:
		return step.PhaseError, 5
	default:
		return step.PhaseError, 3
	}
}

type timeoutError step.Duration

func (t timeoutError) Error() string { return "timed out after " + time.Duration(t).String() }

// failure turns an error into an ending.
func (r *run) failure(ctx context.Context, err error) ending {
	if known, ok := errors.AsType[*ending](err); ok {
		return *known
	}
	if interrupted, ok := errors.AsType[*resource.Interrupted](err); ok {
		return interruption(ctx, interrupted.While)
	}
	refusal, fromCluster := errors.AsType[*resource.Error](err)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case fromCluster && refusal.Unreachable():
		return *end(step.ReasonUnreachable, "%s", err)
	case fromCluster && refusal.LacksPermission() && r.action != nil:
		refused := end(step.ReasonRefused, "%s", err)
		refused.details = []string{r.needs()}
		return *refused
	case fromCluster || r.acted:
		return *end(step.ReasonRefused, "%s", err)
	}
	return *end(step.ReasonInvalid, "%s", err)
}

// interruption is the ending of work whose context has ended.
func interruption(ctx context.Context, while string) ending {
	cause := context.Cause(ctx)
	if known, ok := errors.AsType[*ending](cause); ok {
		return *known
	}
	if _, ours := errors.AsType[timeoutError](cause); ours {
		return *end(step.ReasonTimeout, "%s while %s", cause, while)
	}
	if cause == nil || errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return *end(step.ReasonTimeout, "the deadline passed while %s", while)
	}
	cancelled := ending{reason: step.ReasonCancelled, signal: syscall.SIGINT, summary: "cancelled while " + while}
	if signalled, ok := errors.AsType[SignalError](cause); ok {
		cancelled.signal, cancelled.summary = signalled.Signal, fmt.Sprintf("cancelled by %s while %s", signalled, while)
	}
	return cancelled
}

func (r *run) conclude(ctx context.Context, e ending) step.Result {
	r.settle()
	if e.reason != step.ReasonInvalid {
		r.extract(&e)
	}
	if !e.succeeded() {
		r.explain(&e)
		if left := r.leftBehind(ctx, e); left != "" {
			e.details = append(e.details, left)
		}
	}
	return r.result(e)
}

// settle finds out what came of creates whose reply never arrived, so that cleanup does not miss them.
func (r *run) settle() {
	ctx, stop := context.WithTimeout(r.windDown, 5*time.Second)
	defer stop()
	var settled []resource.Object
	for _, object := range r.touched {
		if object.Outcome == step.OutcomeUnknown {
			own, found, err := r.client.FindOwn(ctx, r.identity, object.Ref)
			if found {
				object.UID, object.Outcome = own.UID, step.OutcomeCreated
			} else if err == nil {
				continue
			}
		}
		settled = append(settled, object)
	}
	r.touched = settled
}

// extract also runs for a failed step, where an output that cannot be taken is only a warning.
func (r *run) extract(e *ending) {
	var objects []string
	for _, object := range e.seen {
		if object.JSON != "" {
			objects = append(objects, object.JSON)
		}
	}
	parameters, err := r.outputs.Extract(objects, e.asList)
	if len(objects) == 0 && !e.succeeded() { // an empty value would look like a fact about an object
		parameters = slices.DeleteFunc(parameters, func(p step.OutputValue) bool { return p.Value == "" })
	}
	e.given = append(e.given, parameters...)
	switch {
	case err == nil:
	case e.succeeded():
		e.reason, e.summary, e.details = step.ReasonOutputFailed, err.Error(), []string{"before that: " + e.summary}
	default:
		r.log.Warnf("%s", err)
	}
}

// explain adds the object's own account and the cluster's. A cancelled step has no time for requests.
func (r *run) explain(e *ending) {
	const most = 3
	ctx, stop := context.WithTimeout(r.windDown, 5*time.Second)
	defer stop()
	for _, culprit := range e.culprits[:min(len(e.culprits), most)] {
		lines := condition.OwnAccount(culprit.JSON)
		if e.reason != step.ReasonCancelled && r.client != nil {
			lines = append(lines, r.client.Diagnose(ctx, culprit, r.marker(), r.job != nil && r.job.HasSecretScript())...)
		}
		if len(e.culprits) > 1 && len(lines) > 0 {
			e.details = append(e.details, culprit.String()+":")
		}
		e.details = append(e.details, lines...)
	}
}

func (r *run) result(e ending) step.Result {
	result := step.Result{Reason: e.reason, Outputs: step.OutputValues{Parameters: e.given}}
	result.Phase, result.ExitCode = e.phase()
	message := strings.Join(append([]string{e.summary}, e.details...), "\n")
	result.Message = r.log.Clean(strings.ReplaceAll(message, "\n", "\n  "))
	if e.reason != step.ReasonInvalid {
		result.Identity, result.ChecksHash = r.identity, r.checks
	}
	for _, object := range r.touched {
		result.Objects = append(result.Objects, object.Summary())
	}
	return result
}

// someOf lists the first few names.
func someOf(names []string) string {
	const most = 5
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
