package resource

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubestep/kubestep/step"
)

// Target is an object to act on, or for get and delete, a collection.
type Target struct {
	Query
	// doc is nil for a target that words name.
	doc   *unstructured.Unstructured
	place string
	// index tells apart documents that share a generateName.
	index int
	// awaitKind says that the kind comes from a CRD in the same manifest.
	awaitKind bool
}

// Saved is the target for an object from a file. Without discovery, its plural is a guess that serves only Matches.
func Saved(doc Document) Target {
	object := doc.Object()
	kind := Kind{APIVersion: object.GetAPIVersion(), Name: object.GetKind(), Plural: object.GetKind() + "s"}
	return Target{Query: Query{Ref: Ref{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}}, doc: object}
}

// IsCollection reports that a selector, or the bare kind, chooses the objects.
func (t Target) IsCollection() bool { return t.doc == nil && t.Name == "" }

func (t Target) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", cmp.Or(t.place, t.String()), fmt.Errorf(format, args...))
}

// Resolve finds the kind and the namespace of every object. It writes nothing, and an error that is neither an
// *Error nor an *Interrupted is a mistake in the step.
func (c *Client) Resolve(ctx context.Context, a *Action, defaultNamespace string) ([]Target, error) {
	namespace := cmp.Or(a.Namespace, defaultNamespace)
	targets, err := c.resolveDocuments(ctx, a, namespace)
	if err != nil {
		return nil, err
	}
	for _, w := range a.words {
		kinds, err := c.KindsNamed(ctx, w.kind)
		if err != nil {
			return nil, err
		}
		for _, kind := range kinds {
			query := Query{Ref: Ref{Kind: kind, Name: w.name}, Selector: a.Selector, FieldSelector: a.FieldSelector}
			if kind.Namespaced && !a.AllNamespaces {
				query.Namespace = namespace
			}
			targets = append(targets, Target{Query: query})
		}
	}
	for _, t := range targets {
		if a.Subresource != "" && !slices.Contains(t.Kind.Subresources, a.Subresource) {
			return nil, t.errorf("%s has no subresource %q", t.Kind.Name, a.Subresource)
		}
		if a.Verb == step.Patch {
			if err := c.checkPatch(ctx, a, t); err != nil {
				return nil, err
			}
		}
	}
	return targets, nil
}

func (c *Client) resolveDocuments(ctx context.Context, a *Action, namespace string) ([]Target, error) {
	var targets []Target
	defined, places := map[[2]string]Kind{}, map[string]string{}
	for i, doc := range a.Docs {
		object := doc.Object()
		t := Target{doc: object, place: doc.Place, index: i}
		if t.Kind, t.awaitKind = defined[[2]string{object.GetAPIVersion(), object.GetKind()}]; !t.awaitKind {
			var err error
			if t.Kind, err = c.KindOf(ctx, object.GetAPIVersion(), object.GetKind()); err != nil {
				return nil, t.errorf("%w", err)
			}
		}
		if t.Name = object.GetName(); t.Kind.Namespaced {
			t.Namespace = cmp.Or(object.GetNamespace(), namespace)
			if a.Namespace != "" && a.Namespace != t.Namespace {
				return nil, t.errorf("the namespace is %s, but --namespace says %s", t.Namespace, a.Namespace)
			}
		}
		if a.Verb != step.Patch {
			object.SetNamespace(t.Namespace)
		}
		// The second would find the first, take it for its own, and be dropped.
		if first, repeated := places[t.path()]; repeated && t.Name != "" && (a.Verb == step.Create || a.Force) {
			return nil, t.errorf("%s is in the manifest twice; the first is at %s", t.Ref, first)
		}
		places[t.path()] = doc.Place
		for _, kind := range kindsDefinedBy(object) {
			defined[[2]string{kind.APIVersion, kind.Name}] = kind
		}
		targets = append(targets, t)
	}
	return targets, nil
}

// kindsDefinedBy reads a CRD as discovery will show it.
func kindsDefinedBy(object *unstructured.Unstructured) []Kind {
	if object.GetKind() != "CustomResourceDefinition" {
		return nil
	}
	spec := gjson.ParseBytes(encode(object.Object["spec"]))
	var kinds []Kind
	for _, version := range spec.Get("versions.#(served==true)#").Array() {
		kinds = append(kinds, Kind{
			APIVersion: spec.Get("group").Str + "/" + version.Get("name").Str,
			Name:       spec.Get("names.kind").Str, Plural: spec.Get("names.plural").Str,
			Namespaced:   spec.Get("scope").Str == "Namespaced",
			Subresources: texts(version.Get("subresources|@keys")), shortNames: aliases(spec.Get("names"), "singular"),
		})
	}
	return kinds
}

// Owner is the object that setOwnerReference points to.
type Owner struct{ APIVersion, Kind, Namespace, Name, UID string }

// SetOwner adds the reference unless it is there. It does not block the owner's deletion, which would need a
// permission on the owner's finalizers.
func (t Target) SetOwner(owner Owner) error {
	if t.doc == nil {
		return t.errorf("setOwnerReference needs the object as a manifest")
	}
	value, _, _ := unstructured.NestedFieldNoCopy(t.doc.Object, "metadata", "ownerReferences")
	references, isList := value.([]any)
	present := slices.Contains(texts(gjson.GetBytes(encode(references), "#.uid")), owner.UID)
	switch {
	case value != nil && !isList:
		return t.errorf("metadata.ownerReferences must be a list")
	case t.Kind.Namespaced && t.Namespace != owner.Namespace:
		return t.errorf("the owner, %s %s/%s, is not in the namespace %s, so the garbage collector would delete this %s at once; "+
			"drop setOwnerReference, and use cleanup", owner.Kind, owner.Namespace, owner.Name, t.Namespace, t.Kind.Name)
	case present:
		return nil
	case !t.Kind.Namespaced:
		return t.errorf("a %s is cluster-scoped, so %s %s cannot own it; drop setOwnerReference, and use cleanup", t.Kind.Name, owner.Kind, owner.Name)
	}
	reference := map[string]any{"apiVersion": owner.APIVersion, "kind": owner.Kind, "name": owner.Name, "uid": owner.UID}
	SetEntry(t.doc.Object, "ownerReferences", append(references, reference), "metadata")
	return nil
}

// Matches reports whether KIND or KIND/NAME means this target. A generateName counts as a name.
func (t Target) Matches(kindAndName string) bool {
	kind, name, named := strings.Cut(kindAndName, "/")
	return t.Kind.Answers(kind) && (!named || t.isNamed(name))
}

func (t Target) isNamed(name string) bool {
	return name == t.Name || t.doc != nil && t.doc.GetGenerateName() != "" &&
		strings.TrimSuffix(t.doc.GetGenerateName(), "-") == strings.TrimSuffix(name, "-")
}
