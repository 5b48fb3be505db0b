package outputs

import (
	"context"
	"strings"

	"github.com/kubestep/kubestep/internal/resource"
	"github.com/kubestep/kubestep/step"
)

// DefaultAnnotationKey is the pod annotation that holds the outputs.
const DefaultAnnotationKey = "kubestep.io/outputs"

// Annotation writes the outputs and the verdict to a pod, in one request.
type Annotation struct {
	Audience
	Client *resource.Client
	Pod    resource.Ref
	Key    string
}

// Publish needs only the permission to patch the pod.
func (a Annotation) Publish(ctx context.Context, result step.Result) error {
	const limit = 256 << 10 // for all annotations of an object, keys included
	parameters := a.Visible(result.Outputs.Parameters, "the pod's annotation")
	annotations := map[string]string{a.Key: JSON(step.OutputValues{Parameters: parameters}, ""), ResultKey: verdictJSON(result)}
	tooLarge := &TooLargeError{Sink: "the pod's annotations", Limit: limit, Parameters: parameters}
	for key, value := range annotations {
		tooLarge.Size += len(key) + len(value)
	}
	if tooLarge.Size > limit {
		return tooLarge
	}
	err := a.Client.Merge(ctx, a.Pod, map[string]map[string]map[string]string{"metadata": {"annotations": annotations}})
	if err != nil && strings.Contains(err.Error(), "metadata.annotations: Too long") {
		tooLarge.Sink += " beside those that it has"
		return tooLarge
	}
	return err
}
