package resource

import (
	"path"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/kubestep/kubestep/step"
)

// Kind is what discovery says about a kind in one API version.
type Kind struct {
	APIVersion, Name, Plural string
	Namespaced               bool
	Subresources             []string
	shortNames, categories   []string
}

// The kinds that kubestep itself uses, which need no discovery.
var (
	Pods       = Kind{APIVersion: "v1", Name: "Pod", Plural: "pods", Namespaced: true, Subresources: []string{"status"}}
	ConfigMaps = Kind{APIVersion: "v1", Name: "ConfigMap", Plural: "configmaps", Namespaced: true}
	Services   = Kind{APIVersion: "v1", Name: "Service", Plural: "services", Namespaced: true}
	events     = Kind{APIVersion: "v1", Name: "Event", Plural: "events", Namespaced: true}
)

func (k Kind) group() string {
	group, _, grouped := strings.Cut(k.APIVersion, "/")
	if !grouped {
		return ""
	}
	return group
}

func (k Kind) isSecret() bool { return k.APIVersion == "v1" && k.Plural == "secrets" }

// HasStatus reports whether the kind has a status subresource.
func (k Kind) HasStatus() bool { return slices.Contains(k.Subresources, "status") }

// Answers reports whether word names the kind as kubectl takes it: the kind, its plural or a short name, with or
// without ".group" or ".version.group".
func (k Kind) Answers(word string) bool {
	name, _, _ := strings.Cut(word, ".")
	return k.inGroupOf(word) && slices.Contains(k.shortNames, strings.ToLower(name)) || k.isCalled(word)
}

func (k Kind) isCalled(word string) bool {
	name, _, _ := strings.Cut(word, ".")
	return k.inGroupOf(word) && (strings.EqualFold(name, k.Name) || strings.EqualFold(name, k.Plural))
}

// inGroupOf also takes the first labels of a group, as kubectl does: workflows.argoproj.
func (k Kind) inGroupOf(word string) bool {
	_, suffix, _ := strings.Cut(strings.ToLower(word), ".")
	suffix = strings.TrimPrefix(suffix+".", path.Base(k.APIVersion)+".")
	return strings.Trim(suffix, ".") == "" || strings.HasPrefix(k.group()+".", suffix)
}

func apiPath(apiVersion string) string {
	if strings.Contains(apiVersion, "/") {
		return "/apis/" + apiVersion
	}
	return "/api/" + apiVersion
}

// Ref names an object, or all objects of a kind if Name is empty.
type Ref struct {
	Kind            Kind
	Namespace, Name string
}

func (r Ref) String() string {
	switch {
	case r.Name != "":
		return step.Object{Kind: r.Kind.Name, Namespace: r.Namespace, Name: r.Name}.String()
	case r.Namespace != "":
		return r.Kind.Plural + " in " + r.Namespace
	}
	return r.Kind.Plural
}

func (r Ref) collection() Ref { return Ref{Kind: r.Kind, Namespace: r.Namespace} }

func (r Ref) path() string {
	parts := []string{apiPath(r.Kind.APIVersion)}
	if r.Namespace != "" {
		parts = append(parts, "namespaces", r.Namespace)
	}
	return strings.TrimSuffix(strings.Join(append(parts, r.Kind.Plural, r.Name), "/"), "/")
}

// Object is one version of an object.
type Object struct {
	Ref
	UID, Version string
	// JSON is the server's own text, or empty for an object that was never seen.
	JSON    string
	Outcome step.Outcome
}

// object is the one place where the server's JSON becomes an Object, so no Secret passes unlearned.
func (c *Client) object(kind Kind, json string) Object {
	if kind.isSecret() {
		c.log.LearnSecret(json)
	}
	metadata := gjson.Get(json, "metadata")
	field := func(name string) string { return strings.Clone(metadata.Get(name).Str) }
	return Object{
		Ref: Ref{Kind: kind, Namespace: field("namespace"), Name: field("name")},
		UID: field("uid"), Version: field("resourceVersion"), JSON: json,
	}
}

// Get reads a gjson path.
func (o Object) Get(path string) gjson.Result { return gjson.Get(o.JSON, path) }

// Deleting reports that the object has been told to go.
func (o Object) Deleting() bool { return o.Get("metadata.deletionTimestamp").Str != "" }

// Annotation is empty if the object lacks it.
func (o Object) Annotation(key string) string {
	return o.Get("metadata.annotations." + gjson.Escape(key)).Str
}

func (o Object) as(outcome step.Outcome) Object {
	o.Outcome = outcome
	return o
}

// Summary is the object's entry in a result.
func (o Object) Summary() step.Object {
	return step.Object{
		APIVersion: o.Kind.APIVersion, Kind: o.Kind.Name, Namespace: o.Namespace, Name: o.Name, UID: o.UID, Outcome: o.Outcome,
	}
}
