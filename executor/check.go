package executor

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/kubestep/kubestep/internal/condition"
	"github.com/kubestep/kubestep/internal/outputs"
	"github.com/kubestep/kubestep/internal/resource"
	"github.com/kubestep/kubestep/step"
)

// Check parses the step's flags, manifests, conditions and outputs as Run would, and needs no cluster. What only
// a cluster can know, such as whether a kind exists, is left to Run.
func (e *Executor) Check(s step.Step) error {
	r := e.newRun()
	if err := r.checkOffline(s); err != nil {
		return errors.New(r.log.Clean(err.Error()))
	}
	return nil
}

func (r *run) checkOffline(s step.Step) error {
	resolved, err := r.applyFlags(s)
	if err != nil {
		return err
	}
	return r.check(context.Background(), s, resolved)
}

// Preview returns the result that the step would give if it saw the saved objects, in YAML or JSON. The phase is
// Running if they give no verdict yet, and the message explains each term. It needs no cluster and publishes nothing.
func (e *Executor) Preview(s step.Step, saved []byte) step.Result {
	r := e.newRun()
	r.windDown = context.Background()
	var docs []resource.Document
	err := r.checkOffline(s)
	if err == nil {
		docs, err = (&resource.Reader{Log: r.log}).Text("the saved object", saved, 0)
	}
	many := r.action != nil && r.action.ChoosesMany()
	if err == nil && len(docs) == 0 && (!many || len(bytes.TrimSpace(saved)) == 0) {
		err = errors.New("the saved object is empty")
	}
	if err != nil {
		return r.result(*end(step.ReasonInvalid, "%s", err))
	}
	verdict := r.judgeSaved(docs)
	verdict.asList = len(verdict.seen) > 1 || many
	r.extract(&verdict)
	return r.result(verdict)
}

func (r *run) judgeSaved(docs []resource.Document) ending {
	switch {
	case len(docs) > 0:
	case r.rules.Empty():
		return *end(step.ReasonCompleted, "the saved list is empty, and the step has no condition")
	default:
		return *end(step.ReasonNoMatch, "there is nothing to judge: the saved list is empty")
	}
	overall := *end(step.ReasonNoMatch, "waitOn: %s is none of the saved objects; without a cluster, a kind is known only by its full name", r.spec.WaitOn)
	var worst condition.State
	for _, doc := range docs {
		if doc.Object().GetKind() == "" {
			return *end(step.ReasonInvalid, "%s: not a Kubernetes object", doc.Place)
		}
		target := resource.Saved(doc)
		if len(docs) > 1 && r.spec.WaitOn != "" && !target.Matches(r.spec.WaitOn) {
			continue
		}
		object := resource.Object{Ref: target.Ref, JSON: outputs.JSON(doc.Value, "")}
		verdict, err := r.rules.Judge(object.JSON, true)
		if err != nil {
			return *end(step.ReasonConditionError, "%s: %s", object.Ref, err)
		}
		if r.rules.Empty() {
			verdict.Reason, verdict.Summary = step.ReasonCompleted, "the step has no condition"
		}
		if overall.seen == nil || worst != condition.Failed && verdict.State != condition.Met {
			worst, overall.reason, overall.summary = verdict.State, verdict.Reason, fmt.Sprintf("%s: %s", object.Ref, verdict.Summary)
		}
		if len(docs) > 1 {
			overall.details = append(overall.details, object.String()+":")
		}
		overall.details, overall.seen = append(overall.details, verdict.Details...), append(overall.seen, object)
	}
	return overall
}
