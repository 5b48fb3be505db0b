package resource

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

// openAPI is the server's OpenAPI v3 document of one group, indexed but not decoded. Reading merge keys from it
// keeps every API type out of the binary, and stays right on servers that are newer than kubestep.
type openAPI struct {
	schemas   map[string]gjson.Result
	strategic map[string]bool // by kind
	roots     map[string]gjson.Result
}

// patchSchema reports whether the kind takes strategic merge patches, and how its lists merge.
func (c *Client) patchSchema(ctx context.Context, kind Kind) (schemaNode, bool, error) {
	api, err := c.schemas.get(ctx, kind.APIVersion, func(*openAPI) bool { return true }, func() (*openAPI, error) {
		answer, err := c.do(ctx, request{verb: "get", path: "/openapi/v3" + apiPath(kind.APIVersion)})
		// A new CRD's group appears here late. Every group without a dot is built in, and must be there.
		if isNotFound(err) && strings.Contains(kind.group(), ".") {
			err = nil
		}
		return indexOpenAPI(answer.body, path.Base(kind.APIVersion)), err
	})
	if err != nil {
		return schemaNode{}, false, err
	}
	return schemaNode{api, api.roots[kind.Name]}, api.strategic[kind.Name], nil
}

func indexOpenAPI(body, version string) *openAPI {
	const typeKey = "x-kubernetes-group-version-kind"
	api := &openAPI{strategic: map[string]bool{}, roots: map[string]gjson.Result{}}
	gjson.Get(body, "paths").ForEach(func(_, operations gjson.Result) bool {
		if patch := operations.Get("patch"); patch.Get("requestBody.content." + gjson.Escape(strategicPatchType)).Exists() {
			api.strategic[strings.Clone(patch.Get(typeKey+".kind").Str)] = true
		}
		return true
	})
	if len(api.strategic) == 0 {
		return api // custom resources, whose schemas can be many megabytes
	}
	api.schemas = gjson.Get(body, "components.schemas").Map()
	for _, schema := range api.schemas {
		if kind := schema.Get(typeKey + ".0"); kind.Get("version").Str == version {
			api.roots[kind.Get("kind").Str] = schema
		}
	}
	return api
}

// schemaNode answers strategicpatch's questions. A field that the schema lacks merges in the default way.
type schemaNode struct {
	api    *openAPI
	schema gjson.Result
}

func (n schemaNode) Name() string { return fmt.Sprint(n.schema.Get("type")) }

func (n schemaNode) LookupPatchMetadataForStruct(key string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	return n.lookup(key, "@this")
}

func (n schemaNode) LookupPatchMetadataForSlice(key string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	return n.lookup(key, "items")
}

func (n schemaNode) lookup(key, element string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	field := n.schema.Get("properties." + gjson.Escape(key))
	if !field.Exists() {
		field = n.schema.Get("additionalProperties")
	}
	var meta strategicpatch.PatchMeta
	meta.SetPatchMergeKey(field.Get("x-kubernetes-patch-merge-key").Str)
	if strategies := field.Get("x-kubernetes-patch-strategy").Str; strategies != "" {
		meta.SetPatchStrategies(strings.Split(strategies, ","))
	}
	schema := field.Get(element)
	if wrapped := schema.Get("allOf.0"); wrapped.Exists() {
		schema = wrapped
	}
	if reference := schema.Get("$ref").Str; reference != "" {
		schema = n.api.schemas[path.Base(reference)]
	}
	return schemaNode{n.api, schema}, meta, nil
}
