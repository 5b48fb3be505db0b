package resource

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubestep/kubestep/internal/condition"
	"github.com/kubestep/kubestep/step"
)

// IdentityKey is the annotation by which a step knows its own objects, and the label of a job step's pods.
const IdentityKey = "kubestep.io/identity"

// maxRaces bounds the loops that start again when someone else changes the object in between.
const maxRaces = 10

// RefFor is the object that create makes, when strangers hold the first few names that it would derive.
//
// A derived name has the length and the alphabet of the server's own. Objects in clusters depend on it: changing
// it would make restarted steps start their work again.
func (t Target) RefFor(identity string, taken int) Ref {
	const alphabet, suffixLength, maxLength = "bcdfghjklmnpqrstvwxz2456789", 5, 63
	if t.Name != "" {
		return t.Ref
	}
	prefix := t.doc.GetGenerateName()
	name := []byte(prefix[:min(len(prefix), maxLength-suffixLength)])
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d/%d", identity, t.index, taken))
	for _, b := range sum[:suffixLength] {
		name = append(name, alphabet[int(b)%len(alphabet)])
	}
	return Ref{Kind: t.Kind, Namespace: t.Namespace, Name: string(name)}
}

func (a *Action) owns(o Object) bool { return o.Annotation(IdentityKey) == a.Identity }

// post creates the object with the step's mark on it. If it cannot tell what came of that, it returns the
// object's name with OutcomeUnknown beside the error.
func (c *Client) post(ctx context.Context, a *Action, ref Ref, doc *unstructured.Unstructured) (Object, error) {
	doc = doc.DeepCopy()
	doc.SetName(ref.Name)
	doc.SetResourceVersion("")
	annotate(doc, IdentityKey, a.Identity)
	if a.IsClientDryRun() {
		return c.imagined(ref.Kind, doc).as(step.OutcomeCreated), nil
	}
	object, err := c.send(ctx, a.write("create", ref, encode(doc.Object)))
	switch {
	case err == nil:
		return object.as(step.OutcomeCreated), nil
	case isAmbiguous(err):
		return Object{Ref: ref, Outcome: step.OutcomeUnknown}, err
	}
	return Object{}, err
}

// createOnce returns the new object, or with no outcome, the one that holds the name. Both are empty if the
// holder vanished in between.
func (c *Client) createOnce(ctx context.Context, a *Action, ref Ref, doc *unstructured.Unstructured) (Object, error) {
	object, err := c.post(ctx, a, ref, doc)
	taken := hasReason(err, "AlreadyExists")
	if !taken && !isForbidden(err) { // with a full quota, a name that exists gives 403
		return object, err
	}
	holder, readErr := c.Read(ctx, ref)
	switch {
	case readErr == nil && a.owns(holder) && isAmbiguous(err):
		return holder.as(step.OutcomeCreated), nil
	case readErr == nil && (taken || a.owns(holder) || a.IfExists != step.IfExistsFail):
		return holder, nil
	case taken && isNotFound(readErr) && isAmbiguous(err):
		return Object{}, hinted(err, "it may have been this step's own and is gone now, so it was not created again")
	case taken && isNotFound(readErr):
		return Object{}, nil
	case taken:
		return object, fmt.Errorf("%s exists, and the step cannot tell whether it made it: %w", ref, readErr)
	}
	return object, err
}

func (c *Client) create(ctx context.Context, a *Action, t Target) (Object, error) {
	if isReview(t.doc) {
		answer, err := c.send(ctx, a.write("create", t.Ref, encode(t.doc.Object)))
		return answer.as(step.OutcomeFound), err
	}
	keepLastApplied(t.doc, a.SaveConfig)
	ref, taken := t.Ref, 0
	for range maxRaces {
		ref = t.RefFor(a.Identity, taken)
		holder, err := c.createOnce(ctx, a, ref, t.doc)
		own := a.owns(holder)
		switch {
		case err != nil || holder.Outcome != "":
			return holder, err
		case holder.JSON == "":
			continue
		case !own && t.Name == "":
			taken++
			continue
		case !own && a.IfExists == step.IfExistsFail:
			return Object{}, &Error{
				Code: http.StatusConflict, request: request{verb: "create", ref: ref},
				message: "it exists, and this step did not create it", hint: "set ifExists to adopt, recreate or recreateIfFailed",
			}
		case a.IfExists == step.IfExistsRecreate && !own, a.IfExists == step.IfExistsRecreateIfFailed && a.HasFailed(holder):
			doc := t.doc.DeepCopy()
			annotate(doc, revisionsKey, string(encode(c.nextRevisions(holder))))
			return c.recreate(ctx, a, holder, doc)
		case holder.Deleting() && !condition.Finished(holder.JSON) && !a.IsDryRun():
			// Attaching to work that is being torn down could only end in "deleted".
			if _, err := c.AwaitGone(ctx, holder); err != nil {
				return Object{}, err
			}
		case own:
			return holder.as(step.OutcomeReattached), nil
		default:
			return holder.as(step.OutcomeAdopted), nil
		}
	}
	return Object{}, lostRaces("create", ref)
}

func lostRaces(verb string, ref Ref) error {
	return &Error{Code: http.StatusConflict, request: request{verb: verb, ref: ref}, message: "someone else keeps changing it"}
}

// FindOwn returns the object at ref if the step with this identity created it.
func (c *Client) FindOwn(ctx context.Context, identity string, ref Ref) (object Object, found bool, err error) {
	object, err = c.Read(ctx, ref)
	if isNotFound(err) {
		return Object{}, false, nil
	}
	return object, err == nil && object.Annotation(IdentityKey) == identity, err
}
