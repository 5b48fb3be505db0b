package resource

import (
	"context"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/kubestep/kubestep/step"
)

const lastAppliedKey = "kubectl.kubernetes.io/last-applied-configuration"

// keepLastApplied writes the annotation byte for byte as kubectl does, if it is wanted or already there.
func keepLastApplied(doc *unstructured.Unstructured, wanted bool) {
	if _, present, _ := unstructured.NestedFieldNoCopy(doc.Object, "metadata", "annotations", lastAppliedKey); !present && !wanted {
		return
	}
	annotate(doc, lastAppliedKey, "") // makes the map, which kubectl records even when it is empty
	unstructured.RemoveNestedField(doc.Object, "metadata", "annotations", lastAppliedKey)
	annotate(doc, lastAppliedKey, string(encode(doc.Object))+"\n")
}

// apply is the client-side three-way merge of the last applied manifest, this one, and the live object.
func (c *Client) apply(ctx context.Context, a *Action, t Target) (Object, error) {
	keepLastApplied(t.doc, true)
	var wait backoff
	for range maxRaces {
		live, err := c.Read(ctx, t.Ref)
		if isNotFound(err) {
			live, err = c.createOnce(ctx, a, t.Ref, withoutNulls(t.doc))
			if live.Outcome != "" {
				return live, err
			}
		}
		if err != nil {
			return Object{}, err
		}
		if live.JSON == "" {
			continue
		}
		if live.Deleting() {
			c.log.Warnf("%s is being deleted, and what is applied to it will go with it", live.Ref)
		}
		object, err := c.merge(ctx, a, t, live)
		switch {
		case err == nil && a.owns(live):
			return object.as(step.OutcomeReattached), nil
		case a.Force && Code(err) == http.StatusUnprocessableEntity:
			return c.recreate(ctx, a, live, withoutNulls(t.doc))
		case isNotFound(err), hasReason(err, "Conflict") && t.doc.GetResourceVersion() == "":
			wait.pause(ctx, nil) // if ctx ends, the next request says so
		default:
			return object, err
		}
	}
	return Object{}, lostRaces("apply", t.Ref)
}

func (c *Client) merge(ctx context.Context, a *Action, t Target, live Object) (Object, error) {
	original, modified, current := []byte(live.Annotation(lastAppliedKey)), encode(t.doc.Object), []byte(live.JSON)
	if a.AddsOwner {
		modified = encode(withOtherOwners(t.doc, live, string(original)).Object)
	}
	r := a.write("patch", t.Ref, nil)
	r.contentType = mergePatchType
	var err error
	// If even a merge patch, which compares lists whole, is empty, the schema is not needed.
	if r.body, err = jsonmergepatch.CreateThreeWayJSONMergePatch(original, modified, current); err == nil && string(r.body) != "{}" {
		schema, strategic, schemaErr := c.patchSchema(ctx, t.Kind)
		if schemaErr != nil {
			return Object{}, schemaErr
		}
		if strategic {
			r.contentType = strategicPatchType
			r.body, err = strategicpatch.CreateThreeWayMergePatch(original, modified, current, schema, a.Overwrite)
		}
	}
	switch {
	case err != nil:
		return Object{}, t.errorf("cannot merge the manifest into %s: %w", t.Ref, t.Kind.withhold(err))
	case string(r.body) == "{}":
		return live.as(step.OutcomeUnchanged), nil
	case a.IsClientDryRun():
		object, err := c.patchLocally(ctx, live, r)
		return object.as(step.OutcomeConfigured), err
	}
	object, err := c.send(ctx, r)
	if err != nil {
		return Object{}, err
	}
	return changed(live, object, a), nil
}

// withOtherOwners adds the owners that no manifest gave the object. A custom resource's patch replaces the list whole.
func withOtherOwners(doc *unstructured.Unstructured, live Object, lastApplied string) *unstructured.Unstructured {
	const path = "metadata.ownerReferences"
	ours := gjson.GetBytes(encode(doc.Object), path)
	applied := append(texts(ours.Get("#.uid")), texts(gjson.Get(lastApplied, path+".#.uid"))...)
	var owners []any
	for _, owner := range live.Get(path).Array() {
		if !slices.Contains(applied, owner.Get("uid").Str) {
			owners = append(owners, owner.Value())
		}
	}
	for _, owner := range ours.Array() {
		owners = append(owners, owner.Value())
	}
	doc = doc.DeepCopy()
	SetEntry(doc.Object, "ownerReferences", owners, "metadata")
	return doc
}

func changed(before, after Object, a *Action) Object {
	if after.Version == before.Version && !a.IsDryRun() {
		return after.as(step.OutcomeUnchanged)
	}
	return after.as(step.OutcomeConfigured)
}

// withoutNulls drops the nulls that mean "remove this" in a patch, and would mean "" in a create.
func withoutNulls(doc *unstructured.Unstructured) *unstructured.Unstructured {
	var prune func(value any)
	prune = func(value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, entry := range value {
				if prune(entry); entry == nil {
					delete(value, key)
				}
			}
		case []any:
			for _, item := range value {
				prune(item)
			}
		}
	}
	doc = doc.DeepCopy()
	prune(doc.Object)
	return doc
}

func conflictHint(err error) error {
	if !hasReason(err, "Conflict") || !isAmbiguous(err) {
		return err
	}
	return hinted(err, "an earlier try got no reply, and may be the change that is in the way")
}
