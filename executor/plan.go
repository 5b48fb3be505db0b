package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubestep/kubestep/internal/condition"
	"github.com/kubestep/kubestep/internal/document"
	"github.com/kubestep/kubestep/internal/flags"
	"github.com/kubestep/kubestep/internal/jobs"
	"github.com/kubestep/kubestep/internal/outputs"
	"github.com/kubestep/kubestep/internal/resource"
	"github.com/kubestep/kubestep/step"
)

// plan is a step with everything parsed that can be parsed without a cluster.
type plan struct {
	name     string
	options  step.Options
	kubectl  flags.Kubectl
	rules    condition.Rules
	declared []step.Output
	outputs  outputs.Set

	// A resource step has these two, with its flags applied.
	spec   step.Resource
	action *resource.Action
	// A job step has this.
	job *jobs.Plan
}

// applyFlags comes before the other checks, because the timeout that it finds bounds those.
func (r *run) applyFlags(s step.Step) (flags.Resolved, error) {
	resolved, err := flags.Resolve(s)
	r.name, r.options, r.kubectl = s.Name, resolved.Options, resolved.Kubectl
	return resolved, err
}

func (r *run) check(ctx context.Context, s step.Step, resolved flags.Resolved) error {
	reader := &resource.Reader{Inputs: document.Inputs{}, Log: r.log}
	if r.config.Sandbox == nil {
		reader.ReadFile = func(path string) ([]byte, error) { return document.ReadFile(ctx, path, r.config.Stdin) }
	}
	for _, input := range s.Inputs.Parameters {
		value := cmp.Or(input.Value, input.Default)
		if value == nil {
			return fmt.Errorf("the input %q has no value", input.Name)
		}
		reader.Inputs[input.Name] = *value
	}
	if strings.Contains(r.options.StepID, "{{") {
		return errors.New("stepId holds a placeholder that was not filled in, so every run would be the same step")
	}
	var err error
	if resolved.Job != nil {
		err = r.checkJob(*resolved.Job, reader)
	} else {
		err = r.checkResource(*resolved.Resource, reader)
	}
	if err != nil {
		return err
	}
	if r.config.Sandbox != nil && !reflect.ValueOf(r.kubectl.Connection).IsZero() {
		return errors.New("connection flags, such as --kubeconfig, --server and --as, are refused here")
	}
	return cmp.Or(r.checkOutputs(s.Outputs.Parameters), r.config.checkSinks())
}

func (r *run) checkResource(spec step.Resource, reader *resource.Reader) (err error) {
	r.spec = spec
	if r.action, err = resource.NewAction(&spec, r.kubectl, reader); err != nil {
		return err
	}
	if r.action.HasExports {
		r.log.Warnf("the manifest is an export from a cluster, so its uid, resourceVersion and status are ignored")
	}
	r.rules.TrustStale = spec.StaleStatus == step.StaleTrust
	if r.rules.Success, err = condition.ParseSuccess(spec.SuccessCondition); err != nil {
		return fmt.Errorf("successCondition: %w", err)
	}
	if r.rules.Failure, err = condition.ParseFailure(spec.FailureCondition); err != nil {
		return fmt.Errorf("failureCondition: %w", err)
	}
	if spec.Action == step.Delete && !r.rules.Empty() {
		return errors.New("delete takes no conditions; it waits until the object is gone")
	}
	if spec.SetOwnerReference && r.action.Body != nil {
		return errors.New("setOwnerReference needs the patch as a manifest with a kind and a name, which is also its target")
	}
	r.warnAboutWait()
	if spec.WaitOn == "" {
		return r.checkOneKind(r.action.KindNames())
	}
	if _, name, named := strings.Cut(spec.WaitOn, "/"); named && !r.action.MayName(name) {
		return fmt.Errorf("waitOn: %s is none of the step's objects", spec.WaitOn)
	}
	return nil
}

func (r *run) warnAboutWait() {
	for _, c := range []*condition.Condition{r.rules.Success, r.rules.Failure} {
		if c != nil && len(c.Warnings) > 0 {
			r.log.Warnf("%s", strings.Join(c.Warnings, "; "))
		}
	}
	switch {
	case r.rules.Success != nil:
	case r.rules.Failure != nil:
		r.log.Warnf("a failure condition alone is checked once, on the first status that is not stale; add a success condition to wait")
	case r.options.Logs:
		r.log.Warnf("without a success condition nothing is awaited, so logs shows only what is there now; try ready()")
	}
}

func (r *run) checkOneKind(kinds []string) error {
	if len(kinds) < 2 || r.rules.Success.KnowsEveryKind() && r.rules.Failure == nil {
		return nil
	}
	return fmt.Errorf("the conditions would see several kinds (%s); choose one with waitOn (--wait-on), or use ready() alone",
		strings.Join(kinds, ", "))
}

func (r *run) checkJob(spec step.Job, reader *resource.Reader) (err error) {
	if len(r.kubectl.Args) > 0 {
		return fmt.Errorf("a job step takes no words such as %q in flags; the command goes in command", r.kubectl.Args[0])
	}
	if r.config.Sandbox != nil && len(spec.CopyIn)+len(spec.CopyOut) > 0 {
		return errors.New("copyIn and copyOut are refused: this step may not use files")
	}
	spec.Env = slices.Clone(spec.Env)
	for _, pair := range r.kubectl.Env {
		name, value, paired := strings.Cut(pair, "=")
		if !paired || name == "" {
			return errors.New("--env takes NAME=VALUE")
		}
		spec.Env = slices.DeleteFunc(spec.Env, func(v corev1.EnvVar) bool { return v.Name == name })
		spec.Env = append(spec.Env, corev1.EnvVar{Name: name, Value: value})
	}
	manifest, err := reader.All(spec.Manifest, r.kubectl.Filenames, false)
	if err != nil {
		return err
	}
	r.rules = condition.Rules{Success: condition.Ready()}
	if r.job, err = jobs.New(r.name, spec, manifest, r.hooks); err != nil {
		return err
	}
	return r.jobAction(r.job.Base).Check()
}

// checkOutputs lets --output-param replace a declared output of the same name.
func (r *run) checkOutputs(declared []step.Output) (err error) {
	r.declared = slices.Clone(declared)
	for _, pair := range r.kubectl.OutputParams {
		name, expression, paired := strings.Cut(pair, "=")
		if !paired {
			return fmt.Errorf("--output-param %s: write NAME=JSONPATH or NAME=jq:FILTER", pair)
		}
		from := &step.ValueFrom{JSONPath: expression}
		if filter, isJQ := strings.CutPrefix(expression, "jq:"); isJQ {
			from = &step.ValueFrom{JQFilter: filter}
		}
		r.declared = slices.DeleteFunc(r.declared, func(o step.Output) bool { return o.Name == name })
		r.declared = append(r.declared, step.Output{Name: name, ValueFrom: from})
	}
	for _, output := range r.declared {
		if r.job != nil && slices.Contains([]string{jobs.Stdout, jobs.Stderr, jobs.ExitCode, jobs.Truncated}, output.Name) {
			return fmt.Errorf("output %q: a job step gives this output by itself", output.Name)
		}
	}
	r.outputs, err = outputs.Compile(r.declared, r.log)
	return err
}

func (c Config) checkSinks() error {
	switch {
	case c.AnnotationKey != "" && len(validation.IsQualifiedName(c.AnnotationKey)) > 0:
		return fmt.Errorf("%q is not a valid annotation key", c.AnnotationKey)
	case c.AnnotationKey == outputs.ResultKey:
		return fmt.Errorf("the annotation %s holds the verdict; choose another key for the outputs", c.AnnotationKey)
	case c.ResultConfigMap != "" && len(validation.IsDNS1123Subdomain(c.ResultConfigMap)) > 0:
		return fmt.Errorf("%q is not a valid name for the result ConfigMap", c.ResultConfigMap)
	}
	return nil
}
