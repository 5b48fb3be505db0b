package workflow

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubestep/kubestep/executor"
	"github.com/kubestep/kubestep/step"
)

// resourceFields are those of Argo's ResourceTemplate.
var resourceFields = []string{"action", "manifest", "manifestFrom", "mergeStrategy", "setOwnerReference", "successCondition", "failureCondition", "flags"}

// templateFields are those of Argo's Template that a step file lacks. timeout is left out: at the top of a step
// file it is more likely misplaced.
var templateFields = strings.Fields(`activeDeadlineSeconds affinity annotations archiveLocation automountServiceAccountToken daemon executor
	failFast hostAliases initContainers memoize metadata metrics nodeSelector parallelism podSpecPatch priority priorityClassName
	retryStrategy schedulerName securityContext serviceAccountName sidecars synchronization tolerations volumes`)

func isStepLike(root *yaml.Node) bool {
	has := func(node *yaml.Node, keys ...string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return at(node, key) != nil })
	}
	return at(root, "kind") == nil && (has(at(root, "resource"), resourceFields...) || has(at(root, "job"), "image", "command", "manifest"))
}

// fitsArgo reports that a step uses nothing that only step files have.
func fitsArgo(root *yaml.Node) bool {
	resource := at(root, "resource")
	for _, field := range fields(resource) {
		if _, isOption := optionOf(field.Key.Value); isOption && !slices.Contains(resourceFields, field.Key.Value) {
			return false
		}
	}
	manifest := at(resource, "manifest")
	return resource != nil && at(resource, "manifestFrom", "file") == nil && (manifest == nil || manifest.Kind == yaml.ScalarNode)
}

// needsArgo reports that a step uses something that only Argo's templates have.
func needsArgo(root *yaml.Node) (needs bool) {
	eachText(root, func(text *yaml.Node) {
		for _, found := range placeholders().FindAllString(text.Value, -1) {
			name := nameOf(found)
			fitsStepFile := strings.HasPrefix(name, inputPrefix) || definesWorkflow(text.Value) && belongsToChild(name)
			needs = needs || isArgos(name) && !fitsStepFile
		}
	})
	takesFrom := func(input *yaml.Node) bool { return at(input, "valueFrom") != nil }
	return needs || slices.ContainsFunc(templateFields, func(key string) bool { return at(root, key) != nil }) ||
		at(root, "inputs", "artifacts") != nil || at(root, "outputs", "artifacts") != nil || slices.ContainsFunc(items(at(root, "inputs", "parameters")), takesFrom)
}

// loader reads a step file with values for its inputs.
type loader func(inputs map[string]string) (step.Step, error)

func textLoader(data []byte) loader {
	return func(inputs map[string]string) (step.Step, error) { return step.Parse(data, inputs) }
}

// fileLoader goes back to a file that can be read twice, so that the paths in it are taken relative to it.
func fileLoader(path string, data []byte) loader {
	if !IsRegular(path) {
		return textLoader(data)
	}
	return func(inputs map[string]string) (step.Step, error) {
		s, err := step.Load(path, inputs)
		if err != nil {
			err = errors.New(strings.TrimPrefix(err.Error(), path+": "))
		}
		return s, err
	}
}

func (load loader) isValid() bool {
	s, err := load(nil)
	return err == nil && executor.New(executor.Config{}).Check(s) == nil
}

// checkStepFile tries a few values for the inputs that have none. A mistake counts if all of them give it.
func (t *Template) checkStepFile(values Values) (report Report) {
	given, open := map[string]string{}, map[string]*yaml.Node{}
	for _, input := range items(at(t.node, "inputs", "parameters")) {
		name := textAt(input, "name")
		if value, isGiven := values.Inputs[name]; isGiven {
			given[name] = value
		} else if at(input, "value") == nil && at(input, "default") == nil {
			open[name] = input
		}
	}
	d := &draft{Template: t, root: t.node}
	var refusals []string
	for _, guess := range []string{d.standIn("an input"), "1", "1m", "true"} {
		for name, input := range open {
			if given[name] = guess; len(items(at(input, "enum"))) > 0 {
				given[name] = at(input, "enum").Content[0].Value
			}
		}
		log, warnings := collector()
		s, err := t.load(given)
		if err == nil {
			err = executor.New(executor.Config{Log: log}).Check(s)
		}
		if err == nil {
			report, refusals = Report{Steps: []step.Step{s}, Warnings: d.notes(*warnings)}, nil
			break
		}
		refusals = append(refusals, err.Error())
	}
	switch list := strings.Join(slices.Sorted(maps.Keys(open)), ", "); {
	case len(slices.Compact(refusals)) == 1:
		report.Error = new(d.locate(refusals[0]))
	case len(refusals) > 0:
		report.Unchecked = []Note{{t.Line, "the step, which depends on inputs that have no value (" + list + "); give them with --input"}}
	case len(open) > 0:
		report.Unchecked = []Note{{t.Line, "the values of the inputs " + list + "; give them with --input"}}
	}
	return report
}
