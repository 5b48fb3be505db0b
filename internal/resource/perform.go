package resource

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubestep/kubestep/step"
)

// Snapshot is what a Query chose at one moment.
type Snapshot struct {
	Query   Query
	Objects []Object
	// Version is where a watch goes on from. Empty means that it is not known.
	Version string
}

// Perform acts on one target. With an error, the snapshot still holds what was changed, or may have been.
func (c *Client) Perform(ctx context.Context, a *Action, t Target) (Snapshot, error) {
	var object Object
	var err error
	if t.awaitKind && a.Verb != step.Delete && a.Verb != step.Get {
		if a.IsDryRun() {
			return single(t.Query, c.imagined(t.Kind, t.doc).as(step.OutcomeCreated)), nil
		}
		if err := c.awaitKind(ctx, t.Kind); err != nil {
			return Snapshot{}, err
		}
	}
	switch {
	case a.Verb == step.Get:
		return c.get(ctx, a, t)
	case a.Verb == step.Delete:
		return c.delete(ctx, a, t)
	case a.Verb == step.Create:
		object, err = c.create(ctx, a, t)
	case a.Verb == step.Patch:
		object, err = c.patch(ctx, a, t)
	case a.Verb == step.Replace:
		object, err = c.replace(ctx, a, t)
	case a.ServerSide:
		object, err = c.applyOnServer(ctx, a, t)
	default:
		object, err = c.apply(ctx, a, t)
	}
	// A write to scale returns a Scale, but the wait and the outputs are about the object.
	if err == nil && a.Subresource != "" && a.NeedsObject && object.Get("kind").Str != t.Kind.Name {
		var whole Object
		if whole, err = c.Read(ctx, t.Ref); err == nil {
			object = whole.as(object.Outcome)
		}
	}
	if object.Outcome == "" || err != nil && object.Name == "" {
		return Snapshot{}, err
	}
	return single(Query{Ref: object.Ref}, object), err
}

func single(query Query, object Object) Snapshot {
	return Snapshot{Query: query, Objects: []Object{object}, Version: object.Version}
}

// awaitKind waits until a new CRD is established. Discovery shows that without any permission on CRDs.
func (c *Client) awaitKind(ctx context.Context, kind Kind) error {
	var wait backoff
	for began := time.Now(); ; {
		_, err := c.KindOf(ctx, kind.APIVersion, kind.Name)
		if _, unknown := errors.AsType[*unknownKindError](err); !unknown || time.Since(began) > retryWindow {
			return err
		}
		if !wait.pause(ctx, nil) {
			return &Interrupted{While: "waiting for the CRD of " + kind.Name + " to be established"}
		}
	}
}

// imagined stands in for the server's reply in a dry run on the client.
func (c *Client) imagined(kind Kind, doc *unstructured.Unstructured) Object {
	object := c.object(kind, string(encode(doc.Object)))
	object.Name = cmp.Or(object.Name, doc.GetGenerateName())
	return object
}

// write is a request with the options that every write shares. The field managers are kubectl's, because the
// server and kubectl treat those names specially when the two tools take turns.
func (a *Action) write(verb string, ref Ref, body []byte) request {
	manager := "kubectl-" + string(a.Verb)
	switch {
	case a.ServerSide:
		manager = "kubectl"
	case a.Verb == step.Apply:
		manager = "kubectl-client-side-apply"
	}
	query := url.Values{"fieldManager": {cmp.Or(a.FieldManager, manager)}}
	switch {
	case a.Verb == step.Patch: // kubectl patch leaves it to the server
	case a.Validate == "warn":
		query.Set("fieldValidation", "Warn")
	case a.Validate == "ignore" || a.Validate == "false":
		query.Set("fieldValidation", "Ignore")
	default:
		query.Set("fieldValidation", "Strict")
	}
	if a.IsDryRun() {
		query.Set("dryRun", "All")
	}
	return request{verb: verb, ref: ref, subresource: a.Subresource, query: query, body: body}
}

// send makes a request whose reply is an object.
func (c *Client) send(ctx context.Context, r request) (Object, error) {
	answer, err := c.do(ctx, r)
	if err != nil {
		return Object{}, err
	}
	return c.object(r.ref.Kind, answer.body), nil
}

// Post creates one of kubestep's own objects from a value that encodes as JSON.
func (c *Client) Post(ctx context.Context, ref Ref, object any) error {
	_, err := c.do(ctx, request{verb: "create", ref: ref, body: encode(object)})
	return err
}

// Merge sends a merge patch to one of kubestep's own objects.
func (c *Client) Merge(ctx context.Context, ref Ref, patch any) error {
	_, err := c.do(ctx, request{verb: "patch", ref: ref, contentType: mergePatchType, body: encode(patch)})
	return err
}
