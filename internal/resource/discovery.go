package resource

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/kubestep/kubestep/internal/document"
)

const (
	// allGroups is the cache key of the list of every group's kinds.
	allGroups  = ""
	aggregated = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList," +
		"application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json"
)

// unknownKindError is a mistake in the step, or a CRD that is not installed.
type unknownKindError struct{ text string }

func (e *unknownKindError) Error() string { return e.text }

// KindOf looks up a manifest's kind, with one request for its group.
func (c *Client) KindOf(ctx context.Context, apiVersion, name string) (Kind, error) {
	matches := func(k Kind) bool { return k.Name == name }
	kinds, err := c.kinds(ctx, apiVersion, matches)
	if err != nil {
		return Kind{}, err
	}
	if i := slices.IndexFunc(kinds, matches); i >= 0 {
		return kinds[i], nil
	}
	advice := "; check the apiVersion, and that its CRD is installed"
	var names []string
	for _, kind := range kinds {
		names = append(names, kind.Name)
	}
	if hint := document.Suggest(name, names); hint != "" {
		advice = hint
	} else if others, _ := c.KindsNamed(ctx, name); len(others) == 1 && others[0].Name == name { // without them, the advice stands
		advice = "; it has one in " + others[0].APIVersion
	}
	return Kind{}, &unknownKindError{fmt.Sprintf("the cluster has no kind %s in %s%s", name, apiVersion, advice)}
}

// KindsNamed looks up one of kubectl's words: a kind, a plural, a short name, or a category of several kinds.
// The core group wins, and then the server's order decides, as in kubectl.
func (c *Client) KindsNamed(ctx context.Context, word string) ([]Kind, error) {
	answers := func(k Kind) bool { return k.Answers(word) }
	inCategory := func(k Kind) bool { return slices.Contains(k.categories, word) }
	var known []Kind
	for _, key := range []string{"v1", allGroups} {
		kinds, err := c.kinds(ctx, key, func(k Kind) bool { return key == "v1" || answers(k) || inCategory(k) })
		if err != nil {
			return nil, err
		}
		for _, matches := range []func(Kind) bool{func(k Kind) bool { return k.isCalled(word) }, answers} {
			if i := slices.IndexFunc(kinds, matches); i >= 0 {
				return kinds[i : i+1], nil
			}
		}
		known = append(known, kinds...)
	}
	var category []Kind
	var names []string
	for _, kind := range known {
		names = append(names, kind.Plural, strings.ToLower(kind.Name))
		otherVersion := func(k Kind) bool { return k.Plural == kind.Plural && k.group() == kind.group() }
		if inCategory(kind) && !slices.ContainsFunc(category, otherVersion) {
			category = append(category, kind)
		}
	}
	if len(category) == 0 {
		return nil, &unknownKindError{fmt.Sprintf("the cluster has no kind called %q%s", word, document.Suggest(word, names))}
	}
	return category, nil
}

// kinds asks the server again unless a cached kind is the wanted one.
func (c *Client) kinds(ctx context.Context, apiVersion string, wanted func(Kind) bool) ([]Kind, error) {
	usable := func(kinds []Kind) bool { return slices.ContainsFunc(kinds, wanted) }
	return c.groupVersions.get(ctx, apiVersion, usable, func() ([]Kind, error) {
		if apiVersion == allGroups {
			return c.fetchAllGroups(ctx)
		}
		return c.fetchGroupVersion(ctx, apiVersion)
	})
}

func (c *Client) fetchGroupVersion(ctx context.Context, apiVersion string) ([]Kind, error) {
	answer, err := c.do(ctx, request{verb: "get", path: apiPath(apiVersion)})
	if isNotFound(err) {
		return nil, nil
	}
	var kinds []Kind
	subresources := map[string][]string{}
	for _, entry := range gjson.Get(answer.body, "resources").Array() {
		plural, subresource, nested := strings.Cut(entry.Get("name").Str, "/")
		if nested {
			subresources[plural] = append(subresources[plural], subresource)
			continue
		}
		kinds = append(kinds, Kind{
			APIVersion: apiVersion, Name: entry.Get("kind").Str, Plural: plural, Namespaced: entry.Get("namespaced").Bool(),
			shortNames: aliases(entry, "singularName"), categories: texts(entry.Get("categories")),
		})
	}
	for i := range kinds {
		kinds[i].Subresources = subresources[kinds[i].Plural]
	}
	return kinds, err
}

func (c *Client) fetchAllGroups(ctx context.Context) ([]Kind, error) {
	answer, err := c.do(ctx, request{verb: "get", path: "/apis", accept: aggregated})
	var kinds []Kind
	for _, group := range gjson.Get(answer.body, "items").Array() {
		for _, version := range group.Get("versions").Array() {
			apiVersion := group.Get("metadata.name").Str + "/" + version.Get("version").Str
			for _, entry := range version.Get("resources").Array() {
				kinds = append(kinds, Kind{
					APIVersion: apiVersion, Name: entry.Get("responseKind.kind").Str, Plural: entry.Get("resource").Str,
					Namespaced: entry.Get("scope").Str == "Namespaced", Subresources: texts(entry.Get("subresources.#.subresource")),
					shortNames: aliases(entry, "singularResource"), categories: texts(entry.Get("categories")),
				})
			}
		}
	}
	// Servers before 1.27, and some proxies, list only the groups. One broken group must not hide the others.
	for _, apiVersion := range texts(gjson.Get(answer.body, "groups.#.preferredVersion.groupVersion")) {
		limited, cancel := context.WithTimeout(ctx, lastDelay)
		some, err := c.fetchGroupVersion(limited, apiVersion)
		if cancel(); ctx.Err() != nil {
			return nil, err
		}
		kinds = append(kinds, some...)
	}
	return kinds, err
}

func aliases(entry gjson.Result, singular string) []string {
	return append(texts(entry.Get("shortNames")), texts(entry.Get(singular))...)
}

func texts(list gjson.Result) []string {
	var all []string
	for _, item := range list.Array() {
		if item.Str != "" {
			all = append(all, item.Str)
		}
	}
	return all
}
