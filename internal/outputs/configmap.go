package outputs

import (
	"context"
	"fmt"
	"net/http"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/kubestep/kubestep/internal/resource"
	"github.com/kubestep/kubestep/step"
)

// ConfigMap writes one key per output, and the verdict as an annotation. That annotation is also how it knows a
// ConfigMap that it may overwrite.
type ConfigMap struct {
	Audience
	Client *resource.Client
	Ref    resource.Ref
}

// configMap serves as the object and as a merge patch, in which a nil value removes a key.
type configMap struct {
	Metadata struct {
		Name            string            `json:"name"`
		ResourceVersion string            `json:"resourceVersion,omitempty"`
		Annotations     map[string]string `json:"annotations"`
	} `json:"metadata"`
	Data       map[string]*string `json:"data"`
	BinaryData map[string][]byte  `json:"binaryData"`
}

// Publish leaves no key of an earlier result behind.
func (c ConfigMap) Publish(ctx context.Context, result step.Result) error {
	const limit, maxRaces = 1 << 20, 5
	parameters := c.Visible(result.Outputs.Parameters, c.Ref.String())
	body, size := configMap{Data: map[string]*string{}, BinaryData: map[string][]byte{}}, 0
	body.Metadata.Name, body.Metadata.Annotations = c.Ref.Name, map[string]string{ResultKey: verdictJSON(result)}
	for _, parameter := range parameters {
		if size += len(parameter.Value); utf8.ValidString(parameter.Value) {
			body.Data[parameter.Name] = &parameter.Value
		} else {
			body.BinaryData[parameter.Name] = []byte(parameter.Value)
		}
	}
	if size > limit {
		return &TooLargeError{Sink: c.Ref.String(), Size: size, Limit: limit, Parameters: parameters}
	}
	err := c.Client.Post(ctx, c.Ref, body)
	for race := 0; resource.Code(err) == http.StatusConflict && race < maxRaces; race++ {
		var existing resource.Object
		if existing, err = c.Client.Read(ctx, c.Ref); err != nil {
			break
		}
		if !existing.Get("metadata.annotations." + gjson.Escape(ResultKey)).Exists() {
			return fmt.Errorf("%s exists and does not hold a kubestep result, so it was left as it is", c.Ref)
		}
		body.Metadata.ResourceVersion = existing.Version
		removeOthers(body.Data, existing.Get("data"))
		removeOthers(body.BinaryData, existing.Get("binaryData"))
		err = c.Client.Merge(ctx, c.Ref, body)
	}
	return err
}

func removeOthers[V *string | []byte](patch map[string]V, existing gjson.Result) {
	for key := range existing.Map() {
		if _, kept := patch[key]; !kept {
			patch[key] = nil
		}
	}
}
