// Command library creates a Job, waits for it, and writes its outputs to an annotation of the pod POD_NAME.
//
// It uses the kubeconfig, or in a pod the service account. rbac.yaml has all the permissions that it needs.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/kubestep/kubestep/outputs"
	"github.com/kubestep/kubestep/resource"
	"github.com/kubestep/kubestep/step"
)

const manifest = `
apiVersion: batch/v1
kind: Job
metadata: {generateName: report-}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: main
        image: busybox:1.37
        command: [echo, done]
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
`

func main() {
	if err := run(context.Background(), os.Getenv("POD_NAME")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, pod string) error {
	// Find every mistake before the first write.
	if pod == "" {
		return errors.New("set POD_NAME to the pod that gets the outputs")
	}
	objects, manifestErr := resource.Decode([]byte(manifest))
	wanted, outputsErr := outputs.Compile([]step.Output{
		{Name: "job", ValueFrom: &step.ValueFrom{JSONPath: "{.metadata.name}"}},
		{Name: "pods", ValueFrom: &step.ValueFrom{JQFilter: ".status.succeeded"}},
	})
	client, clientErr := resource.NewClient(nil, resource.ClientOptions{})
	if err := errors.Join(manifestErr, outputsErr, clientErr); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	// With the pod's UID as the identity, a restarted container finds its Job and makes no other.
	options := resource.CreateOptions{WriteOptions: resource.WriteOptions{Identity: os.Getenv("POD_UID")}}
	change, err := client.Create(ctx, objects[0], options)
	if err != nil {
		return err
	}
	fmt.Println(change)
	job, err := client.Wait(ctx, change.After, resource.Ready())
	if err != nil {
		return err
	}

	values, err := wanted.Extract(ctx, job)
	if err != nil {
		return err
	}
	result := step.Result{Phase: step.PhaseSucceeded, Reason: step.ReasonConditionMet, Outputs: step.OutputValues{Parameters: values}}
	return outputs.Annotation{Client: client, Pod: pod}.Publish(ctx, result)
}
