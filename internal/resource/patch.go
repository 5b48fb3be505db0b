package resource

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/kubestep/kubestep/step"
)

const (
	strategicPatchType = "application/strategic-merge-patch+json"
	mergePatchType     = "application/merge-patch+json"
	jsonPatchType      = "application/json-patch+json"
	applyPatchType     = "application/apply-patch+yaml"
)

// findPatch separates the patch from its target. The patch is -p, --patch-file, or a manifest beside a named
// target. Otherwise each document is both its own target and its own patch, as in Argo.
func (a *Action) findPatch(reader *Reader) error {
	var bodies []Document
	var err error
	switch {
	case a.Patch != "" && a.PatchFile != "":
		return errors.New("--patch and --patch-file are both set; keep one")
	case a.Patch != "":
		filled := Reader{Log: reader.Log} // flags have had their inputs
		bodies, err = filled.Text("--patch", []byte(a.Patch), 0)
	case a.PatchFile != "":
		bodies, err = reader.File(a.PatchFile, false)
	case len(a.words) > 0:
		bodies, a.Docs = a.Docs, nil
	case len(a.Docs) > 0 && a.Docs[0].Object().GetKind() != "" && a.Strategy != step.JSONPatch:
		return nil
	}
	switch {
	case err != nil:
		return err
	case len(a.words) == 0 && (len(a.Docs) == 0 || len(bodies) == 0):
		return errors.New("patch needs a target: name it, as in flags: [configmap, settings], " +
			"or give a merge or strategic patch an apiVersion, a kind and a metadata.name")
	case len(bodies) != 1:
		return fmt.Errorf("patch needs one patch, from the manifest, -p or --patch-file; got %d", len(bodies))
	}
	a.Body = &bodies[0]
	return a.checkPatchShape()
}

func (a *Action) checkPatchShape() error {
	operations, isList := a.Body.Value.([]any)
	switch {
	case isList && a.Strategy != step.JSONPatch:
		return fmt.Errorf("%s: the patch is a list, so it needs mergeStrategy: json (--type=json)", a.Body.Place)
	case !isList && a.Strategy == step.JSONPatch:
		return fmt.Errorf(`%s: a JSON patch is a list of operations, such as [{op: add, path: /data/k, value: v}]`, a.Body.Place)
	case !isList && a.Body.Object().Object == nil:
		return fmt.Errorf("%s: the patch must be a mapping", a.Body.Place)
	}
	for i, item := range operations {
		operation, _ := item.(map[string]any)
		name, _ := operation["op"].(string)
		path, hasPath := operation["path"].(string)
		if !slices.Contains([]string{"add", "remove", "replace", "move", "copy", "test"}, name) {
			return fmt.Errorf("%s: operation %d needs an op: add, remove, replace, move, copy or test", a.Body.Place, i+1)
		}
		if !hasPath || path != "" && path[0] != '/' {
			return fmt.Errorf("%s: operation %d needs a path that starts with /", a.Body.Place, i+1)
		}
	}
	return nil
}

func (a *Action) patchFor(t Target) any {
	if a.Body != nil {
		return a.Body.Value
	}
	return t.doc.Object
}

// checkPatch refuses to guess for a kind without strategic merge: a merge patch in its place would drop every
// list item that the patch does not repeat.
func (c *Client) checkPatch(ctx context.Context, a *Action, t Target) error {
	if t.Kind.isSecret() {
		c.log.LearnSecret(string(encode(a.patchFor(t))))
	}
	list := firstList(a.patchFor(t), "")
	if a.Strategy != "" || list == "" || !strings.Contains(t.Kind.group(), ".") {
		return nil
	}
	if _, strategic, err := c.patchSchema(ctx, t.Kind); strategic || err != nil {
		return err
	}
	return t.errorf("%s has no strategic merge, and the patch holds the list or directive %s; set mergeStrategy (--type) to "+
		"merge to replace a list whole, or to json to change single items", t.Kind.Name, list[1:])
}

// firstList also finds directives such as $patch, which a merge patch would store as data.
func firstList(value any, path string) (first string) {
	switch value := value.(type) {
	case []any:
		return path
	case map[string]any:
		for key, entry := range value {
			found := firstList(entry, path+"."+key)
			if key == "$patch" {
				found = path + "." + key
			}
			if found != "" && (first == "" || found < first) {
				first = found
			}
		}
	}
	return first
}

func (c *Client) patch(ctx context.Context, a *Action, t Target) (Object, error) {
	if a.AddsOwner {
		live, err := c.Read(ctx, t.Ref)
		if err != nil {
			return Object{}, err
		}
		t.doc = withOtherOwners(t.doc, live, "")
	}
	r := a.write("patch", t.Ref, encode(a.patchFor(t)))
	switch a.Strategy {
	case step.JSONPatch:
		r.contentType, r.once = jsonPatchType, true
	case step.MergePatch:
		r.contentType = mergePatchType
	default:
		r.contentType = strategicPatchType
	}
	send := c.send
	if a.IsClientDryRun() {
		send = func(ctx context.Context, r request) (Object, error) {
			live, err := c.send(ctx, request{verb: "get", ref: r.ref, subresource: r.subresource})
			if err != nil {
				return live, err
			}
			return c.patchLocally(ctx, live, r)
		}
	}
	object, err := send(ctx, r)
	if Code(err) == http.StatusUnsupportedMediaType {
		if a.Strategy != "" {
			return Object{}, hinted(err, "custom resources have no strategic merge; set mergeStrategy (--type) to merge or json")
		}
		r.contentType = mergePatchType // checkPatch made sure that it means the same
		object, err = send(ctx, r)
	}
	return object.as(step.OutcomePatched), conflictHint(err)
}

// patchLocally shows what the request would make of live.
func (c *Client) patchLocally(ctx context.Context, live Object, r request) (Object, error) {
	schema, strategic, err := c.patchSchema(ctx, live.Kind)
	if err != nil {
		return Object{}, err
	}
	patched := []byte(live.JSON)
	switch {
	case r.contentType == jsonPatchType:
		var operations jsonpatch.Patch
		if operations, err = jsonpatch.DecodePatch(r.body); err == nil {
			patched, err = operations.Apply(patched)
		}
	case r.contentType == strategicPatchType && strategic:
		patched, err = strategicpatch.StrategicMergePatchUsingLookupPatchMeta(patched, r.body, schema)
	default:
		patched, err = jsonpatch.MergePatch(patched, r.body)
	}
	if err != nil {
		return Object{}, fmt.Errorf("the patch does not fit %s: %w", live.Ref, live.Kind.withhold(err))
	}
	return c.object(live.Kind, string(patched)), nil
}
