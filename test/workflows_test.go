package test

import (
	"testing"

	"github.com/tidwall/gjson"
)

const widgetWorkflow = `apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: widgets}
spec:
  arguments:
    parameters: [{name: colour, value: red}]
  templates:
  - name: make
    inputs:
      parameters: [{name: name}, {name: size, default: 3}]
    resource:
      action: create
      setOwnerReference: true
      successCondition: status.phase == Done
      failureCondition: status.phase == Failed
      manifest: |
        apiVersion: test.kubestep.io/v1
        kind: Widget
        metadata:
          name: {{inputs.parameters.name}}
          labels: {colour: {{workflow.parameters.colour}}, run: {{workflow.name}}}
        spec:
          size: {{inputs.parameters.size}}
    outputs:
      parameters: [{name: size, valueFrom: {jsonPath: "{.spec.size}"}}]
  - name: note
    plugin:
      kubestep:
        resource:
          stepId: "{{node.name}}"
          action: create
          setOwnerReference: true
          manifest: {apiVersion: v1, kind: ConfigMap, metadata: {generateName: note-}, data: {at: "{{workflow.namespace}}"}}
    outputs:
      parameters: [{name: at, valueFrom: {jqFilter: .data.at}}]
`

func TestRunOfATemplateActsWaitsAndGivesOutputs(t *testing.T) {
	e := newEnv(t)
	p := e.step(widgetWorkflow, "--template", "make", "--input", "name=w", "--parameter", "colour=blue", "--variable", "workflow.name=try")
	e.setStatus(e.only("widgets"), "{phase: Done}")
	p.exits(0).gives("size", "3").logs("setOwnerReference is left out")
	e.equal("the Widget", e.get("widgets", "w").Get("[metadata.labels,metadata.ownerReferences,spec.size]").Raw, `[{"colour":"blue","run":"try"},3]`)
}

func TestRunOfAPluginStepIsNewWorkEachTime(t *testing.T) {
	e := newEnv(t)
	for range 2 {
		e.step(widgetWorkflow, "--template", "note", "-n", e.ns).exits(0).gives("at", e.ns)
	}
	e.equal("ConfigMaps", len(e.names("configmaps")), 2)
}

func TestRunOfAWorkflowSaysWhatItNeedsAndChangesNothing(t *testing.T) {
	e := newEnv(t)
	file := e.write("wf.yaml", widgetWorkflow)
	e.start("", "run", file).exits(5, "--template NAME", "make, note")
	e.step(widgetWorkflow).exits(5, "--template NAME", "make, note")
	e.start("", "run", file, "--template", "makes").exits(5, "make, note", `did you mean "make"`)
	e.start("", "run", file, "--template", "make").exits(5, "wf.yaml: line 20", "--input name=VALUE", "line 21", "--variable workflow.name=VALUE")
	e.start("", "run", file, "--template", "make", "--parameter", "color=red").exits(5, `did you mean "colour"`)
	e.step("resource: {action: get, flags: [pods]}", "--parameter", "a=b").exits(5, "a step file takes --input")
	e.equal("Widgets", e.names("widgets"), []string(nil))
}

func TestCheckReportsOnEveryFileOfAFolder(t *testing.T) {
	e := newEnv(t)
	e.write("empty/notes.txt", "")
	e.exec("", kubestep, "check", "-o", "json", "empty").exits(0, "nothing to check")
	e.write("all/a.yaml", "- name: a\n  resource:\n\taction: get")
	e.write("all/b.yaml", "- name: b\n  resource:\n    action: gte")
	e.write("all/c/wf.yaml", widgetWorkflow)
	report := gjson.Parse(e.exec("", kubestep, "check", "-o", "json", "all").exits(5, "3 steps in 3 files: 2 valid, 1 refused").stdout.String())
	e.equal("the steps", report.Get("steps.#.[file,line,template,form,valid,error.line]|@ugly").Raw,
		`[["all/b.yaml",1,"b","dropIn",false,3],["all/c/wf.yaml",8,"make","dropIn",true],["all/c/wf.yaml",26,"note","plugin",true]]`)
	e.equal("the unread file", report.Get("unread.#.[file,skipped]|@ugly").Raw, `[["all/a.yaml",false]]`)

	p := e.exec(widgetWorkflow, kubestep, "check", "-", "--template", "note").exits(0)
	e.equal("the text", p.stdout.String(), "standard input:26: template note: valid\nchecked 1 step in 1 file: 1 valid, 0 refused, 0 warnings\n")
	e.exec("{kind: Widget, spec: {size: 4}, status: {phase: Done}}", kubestep, "check", "-o", "json", "all/c/wf.yaml", "--template", "make", "--object", "-").
		exits(0, "the success condition held").gives("size", "4")
}

func TestCheckOfOneStepFileGivesAResult(t *testing.T) {
	e := newEnv(t)
	const valid = "{name: a, resource: {action: get, flags: [pods]}}"
	e.equal("the text", e.exec(valid, kubestep, "check", "-").exits(0).stdout.String(), "the step is valid\n")
	e.lacks("the JSON", e.exec("", kubestep, "check", "-o", "json", e.write("a.yaml", valid)).exits(0, "the step is valid").stdout.String(), "steps")
	e.exec("", kubestep, "check", "-o", "json", "--inline", "{inputs: {parameters: [{name: i}]}, resource: {action: get, flags: [pods]}}").exits(5, "--input i=VALUE")
	e.exec(configMap("name: a", ""), kubestep, "check", "-o", "json", "-").exits(5, "this is a Kubernetes manifest")
}

func TestCheckPassesTheExamplesWithoutAWarning(t *testing.T) {
	e := newEnv(t)
	for _, name := range []string{"argo/dag.yaml", "argo/child-workflow.yaml", "argo-plugin/dag.yaml"} {
		e.exec(e.example(name), kubestep, "check", "-o", "json", "-").exits(0, "0 refused, 0 warnings")
	}
}
