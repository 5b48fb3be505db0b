package outputs_test

import (
	"context"
	"fmt"
	"log"

	"github.com/kubestep/kubestep/outputs"
	"github.com/kubestep/kubestep/resource"
	"github.com/kubestep/kubestep/step"
)

func ExampleSet_Extract() {
	set, err := outputs.Compile([]step.Output{
		{Name: "job", ValueFrom: &step.ValueFrom{JSONPath: "{.metadata.name}"}},
		{Name: "pods", ValueFrom: &step.ValueFrom{JQFilter: ".status.succeeded + .status.failed"}},
		{Name: "ended", ValueFrom: &step.ValueFrom{JSONPath: ".status.completionTime", Default: new("not yet")}},
	})
	if err != nil {
		log.Fatal(err)
	}
	objects, err := resource.Decode([]byte(`{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, status: {succeeded: 1, failed: 2}}`))
	if err != nil {
		log.Fatal(err)
	}
	values, err := set.Extract(context.Background(), objects[0])
	if err != nil {
		log.Fatal(err)
	}
	for _, value := range values {
		fmt.Println(value.Name, "=", value.Value)
	}
	// Output:
	// job = migrate
	// pods = 3
	// ended = not yet
}

// printer is a sink that others can read, so it leaves out what depends on a Secret.
type printer struct{}

func (printer) Publish(_ context.Context, result step.Result) error {
	fmt.Println(result.Phase)
	for _, value := range result.Outputs.Parameters {
		if !value.Secret {
			fmt.Println(value.Name, "=", value.Value)
		}
	}
	return nil
}

func ExamplePublish() {
	values := []step.OutputValue{{Name: "user", Value: "app"}, {Name: "password", Value: "hunter2", Secret: true}}
	result := step.Result{Phase: step.PhaseSucceeded, Outputs: step.OutputValues{Parameters: values}}
	if _, err := outputs.Publish(context.Background(), result, printer{}); err != nil {
		log.Fatal(err)
	}
	// Output:
	// Succeeded
	// user = app
}
