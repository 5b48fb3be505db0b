package resource

import (
	"context"
	"errors"
	"strings"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubestep/kubestep/step"
)

// inBackground also removes dependents; a plain DELETE of a Job would orphan its pods.
func inBackground() metav1.DeleteOptions {
	return metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
}

func (a *Action) deleteOptions() metav1.DeleteOptions {
	options := inBackground()
	switch a.Cascade {
	case "foreground":
		options.PropagationPolicy = new(metav1.DeletePropagationForeground)
	case "orphan", "false":
		options.PropagationPolicy = new(metav1.DeletePropagationOrphan)
	}
	switch force := a.Force && a.Verb == step.Delete; {
	case a.Now, a.GracePeriod == 0 && !force:
		options.GracePeriodSeconds = new(int64(1))
	case a.GracePeriod >= 0 || force:
		options.GracePeriodSeconds = new(int64(max(a.GracePeriod, 0)))
	}
	if a.IsDryRun() {
		options.DryRun = []string{metav1.DryRunAll}
	}
	return options
}

// delete does not wait, so that all objects of a step can go at the same time; see AwaitGone.
func (c *Client) delete(ctx context.Context, a *Action, t Target) (Snapshot, error) {
	doomed := single(t.Query, Object{Ref: t.Ref})
	if t.IsCollection() || a.NeedsObject || a.IsClientDryRun() {
		var err error
		if doomed, err = c.get(ctx, a, t); err != nil {
			return Snapshot{}, err
		}
	}
	for i, object := range doomed.Objects {
		var err error
		switch {
		case object.Outcome == step.OutcomeAbsent:
		case a.IsClientDryRun():
			object.Outcome = step.OutcomeDeleted
		default:
			object, err = c.remove(ctx, object, a.deleteOptions())
		}
		if err == nil && object.Outcome == step.OutcomeAbsent && !a.IgnoreNotFound && !t.IsCollection() {
			err = &Error{Code: 404, request: request{verb: "delete", ref: t.Ref}, message: "it does not exist"}
		}
		if err != nil {
			doomed.Objects = doomed.Objects[:i]
			return doomed, err
		}
		doomed.Objects[i] = object
	}
	return doomed, nil
}

// remove deletes the object, and no later one of the same name if its UID is known. The result has a Version
// only if the object may still be there.
func (c *Client) remove(ctx context.Context, object Object, options metav1.DeleteOptions) (Object, error) {
	if object.UID != "" {
		options.Preconditions = &metav1.Preconditions{UID: new(types.UID(object.UID))}
	}
	object.Version = ""
	answer, err := c.do(ctx, request{verb: "delete", ref: object.Ref, body: encode(options)})
	switch {
	case isNotFound(err) || hasReason(err, "Conflict") && strings.Contains(err.Error(), "UID"):
		if !isAmbiguous(err) {
			return object.as(step.OutcomeAbsent), nil
		}
	case err != nil:
		return object, err
	case gjson.Get(answer.body, "kind").Str == "Status":
		object.UID = gjson.Get(answer.body, "details.uid").Str
	default:
		if object = c.object(object.Kind, answer.body); !object.Deleting() {
			object.Version = ""
		}
	}
	return object.as(step.OutcomeDeleted), nil
}

// Discard deletes an object that the step created, with its dependents, and does not wait. If the create's reply
// never came, the identity stands in for the UID.
func (c *Client) Discard(ctx context.Context, identity string, made step.Object) error {
	kind, err := c.KindOf(ctx, made.APIVersion, made.Kind)
	if _, gone := errors.AsType[*unknownKindError](err); gone {
		return nil
	}
	object, own := Object{Ref: Ref{Kind: kind, Namespace: made.Namespace, Name: made.Name}, UID: made.UID}, made.UID != ""
	if err == nil && !own {
		object, own, err = c.FindOwn(ctx, identity, object.Ref)
	}
	if err == nil && own {
		_, err = c.remove(ctx, object, inBackground())
	}
	return err
}

// AwaitGone waits until a deleted object's UID is gone, and returns its last state.
func (c *Client) AwaitGone(ctx context.Context, object Object) (Object, error) {
	if object.Version == "" {
		return object, nil
	}
	holdup := ""
	err := c.Follow(ctx, single(Query{Ref: object.Ref}, object), 0, func(changes []Change) bool {
		if len(changes) > 0 {
			object = changes[0].as(object.Outcome)
			if changes[0].Gone {
				return true
			}
		}
		if now := holdupOf(object); now != holdup {
			holdup = now
			c.log.Infof("%s: waiting until it is gone%s", object.Ref, holdup)
		}
		return false
	})
	if interrupted, ok := errors.AsType[*Interrupted](err); ok {
		interrupted.While = "waiting until " + object.String() + " is gone" + holdupOf(object)
	}
	return object, err
}

func holdupOf(object Object) string {
	finalizers := texts(object.Get("[metadata.finalizers,spec.finalizers].@flatten"))
	if len(finalizers) == 0 {
		return ""
	}
	return "; finalizers hold it: " + strings.Join(finalizers, ", ")
}
