package resource

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/kubestep/kubestep/step"
)

// Query chooses one object by name, or a collection by selectors.
type Query struct {
	Ref
	Selector, FieldSelector string
	Subresource             string
}

func (q Query) String() string {
	if selectors := strings.Trim(q.Selector+","+q.FieldSelector, ","); selectors != "" {
		return q.Ref.String() + " with " + selectors
	}
	return q.Ref.String()
}

// request is a get for a name and a list for a collection.
func (q Query) request() request {
	r := request{verb: "get", ref: q.Ref, subresource: q.Subresource, query: url.Values{}}
	if q.Name == "" {
		r.verb = "list"
	}
	for name, selector := range map[string]string{"labelSelector": q.Selector, "fieldSelector": q.FieldSelector} {
		if selector != "" {
			r.query.Set(name, selector)
		}
	}
	return r
}

// snapshot reads the reply to q.request().
func (c *Client) snapshot(q Query, body string) Snapshot {
	if q.Name != "" {
		return single(q, c.object(q.Kind, body))
	}
	list := Snapshot{Query: q, Version: gjson.Get(body, "metadata.resourceVersion").Str}
	for _, item := range gjson.Get(body, "items").Array() {
		json := item.Raw
		if !item.Get("kind").Exists() { // items of built-in kinds come without their type
			json = fmt.Sprintf(`{"apiVersion":%q,"kind":%q,%s`, q.Kind.APIVersion, q.Kind.Name, json[1:])
		}
		list.Objects = append(list.Objects, c.object(q.Kind, json))
	}
	return list
}

// Read returns one object.
func (c *Client) Read(ctx context.Context, ref Ref) (Object, error) {
	if err := checkSegment(ref.Name); err != nil {
		return Object{}, err
	}
	return c.send(ctx, request{verb: "get", ref: ref})
}

// List returns what the query chooses. A missing name is an error.
func (c *Client) List(ctx context.Context, q Query) (Snapshot, error) {
	answer, err := c.do(ctx, q.request())
	if err != nil {
		return Snapshot{}, err
	}
	return c.snapshot(q, answer.body), nil
}

func (c *Client) get(ctx context.Context, a *Action, t Target) (Snapshot, error) {
	t.Subresource = a.Subresource
	found, err := c.List(ctx, t.Query)
	if isNotFound(err) && !t.IsCollection() {
		if !a.AllowAbsent && a.Verb == step.Get {
			return Snapshot{}, hinted(err, "check the name and the namespace; if it comes later, set waitForCreation (--wait-for-creation)")
		}
		return single(t.Query, Object{Ref: t.Ref, Outcome: step.OutcomeAbsent}), nil
	}
	for i := range found.Objects {
		found.Objects[i].Outcome = step.OutcomeFound
	}
	return found, err
}
