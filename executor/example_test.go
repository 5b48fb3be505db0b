package executor_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/kubestep/kubestep/executor"
	"github.com/kubestep/kubestep/job"
	"github.com/kubestep/kubestep/step"
)

// A step can be read from a file, or built in Go. This one needs a cluster in the kubeconfig.
func ExampleExecutor_Run() {
	rollout := step.Step{
		Resource: &step.Resource{
			Action:           step.Get,
			Flags:            []string{"deployment", "web"},
			SuccessCondition: "ready()",
			Options:          step.Options{Timeout: step.Duration(5 * time.Minute)},
		},
		Outputs: step.Outputs{Parameters: []step.Output{{Name: "ready", ValueFrom: &step.ValueFrom{JSONPath: ".status.readyReplicas"}}}},
	}
	result := executor.New(executor.Config{}).Run(context.Background(), rollout)
	if err := result.Err(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Output("ready"))
}

func ExampleExecutor_RunSession() {
	tests := step.Step{Job: &step.Job{Image: "golang:1.26", Command: []string{"go", "test", "-C", "/src", "-coverprofile=/tmp/cover", "./..."}}}
	runner := executor.New(executor.Config{ShimImage: "localhost/kubestep:dev"})
	result := runner.RunSession(context.Background(), tests, job.Hooks{Main: func(ctx context.Context, session *job.Session) error {
		if err := session.CopyIn(ctx, ".", "/src"); err != nil {
			return err
		}
		if _, err := session.Release(ctx); err != nil {
			return err
		}
		return session.CopyOut(ctx, "/tmp/cover", "cover.out")
	}})
	fmt.Println(result.Phase)
}

func ExampleExecutor_Preview() {
	s, err := step.Parse([]byte(`
resource:
  action: get
  flags: [job, migrate]
  successCondition: status.succeeded > 0
outputs:
  parameters: [{name: pods, valueFrom: {jqFilter: .status.succeeded + .status.failed}}]
`), nil)
	if err != nil {
		log.Fatal(err)
	}
	saved := `{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, status: {succeeded: 1, failed: 2}}`
	result := executor.New(executor.Config{}).Preview(s, []byte(saved))
	fmt.Println(result.Phase, result.Outputs.Parameters[0].Value)
	fmt.Println(result.Message)
	// Output:
	// Succeeded 3
	// Job migrate: the success condition held: status.succeeded > 0 (saw 1)
	//   success term status.succeeded > 0 is true: saw 1
}
