package step_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubestep/kubestep/step"
)

func TestMistakesNameTheLineAndTheLikelyField(t *testing.T) {
	const get = "resource:\n  action: get\n"
	for text, want := range map[string]string{
		"# nothing":                                   "the step is empty",
		"apiVersion: v1\nkind: Pod":                   "line 1: this is a Kubernetes manifest",
		get + "---\n" + get:                           "line 4: a step file holds one document",
		"resource:\n  action: craete":                 `line 2: resource.action: "craete" is not one of create, apply, patch, replace, delete, get; did you mean "create"?`,
		"resource:\n  logs: true":                     `line 2: resource: the field "action" is missing`,
		get + "  success: a":                          `line 3: resource: unknown field "success"; did you mean "successCondition"?`,
		get + "  outputs: {}":                         "it belongs at the top level",
		get + "  action: get":                         `line 3: resource: the field "action" is repeated`,
		get + "  timeout: 30":                         `line 3: resource.timeout: "30" is not a duration`,
		get + "  timeout: -1s":                        "is not a duration",
		get + "  logs: maybe":                         `"maybe" is not true or false`,
		get + "  flags: pod":                          "line 3: resource.flags: must be a list",
		get + "  successCondition: !status.a":         "YAML reads a leading ! as a tag",
		get + "  logs:\u00a0true\n  poll: 1s":         "line 3 has a no-break space",
		"```yaml\n" + get + "```":                     "remove the Markdown fence",
		get + "  successCondition: jq: .a":            `line 3: mapping values are not allowed in this context; check the indentation`,
		get + "  successCondition: ! status.a":        "line 3: resource.successCondition: YAML reads a leading ! as a tag",
		get + "  successCondition:\r\n    ! status.a": "line 4: resource.successCondition: YAML reads a leading !",
		get + "  flags: [é, --success, !status.a ]":   "line 3: resource.flags[2]: YAML reads a leading !",
		get + "  successCondition: !\n    status.a":   "YAML reads a leading !",
		get + "  successCondition: !\tstatus.a":       "YAML reads a leading !",
		get + "  flags: [é, --success, ! status.a]":   "line 3: resource.flags[2]: YAML reads a leading !",
		"inputs: {parameters: [{name: name, value: a}]}\n" + get + "  flags: [cm, '{{inputs.parameters.naame}}']": `line 4: resource.flags[1]: the input "naame" is not declared under inputs.parameters; did you mean "name"?`,
		get + "  stepId: '{{inputs.parameters.run}}'":                                                             `line 3: resource.stepId: the input "run" is not declared`,
		get + "  logs: true\n  poll: 1s\n timeout: 1s\nname: a":                                                   "line 5: did not find expected key; check the indentation",
		get + "  successCondition: {.a} == b\nname: a":                                                            "line 3: did not find expected key",
		get + "  manifest:\n  kind: Pod":                                                                          `an object goes under "manifest:"`,
		get + "\tlogs: true":                                                                                      "line 2:",
		get + "outputs:\n  parameters:\n  - name: a\n    jsonPath: b":                                             "line 6: outputs.parameters[0]: unknown field \"jsonPath\"; it belongs under outputs.parameters.valueFrom",
		get + "outputs: {parameters: [{name: a, valueFrom: {jsonPath: {.a}}}]}":                                   "must be a single value; quote text that starts with {",
		"job:\n  env: [{name: a, valueFrom: {secretKeyRef: {name: a, kye: b}}}]":                                  `line 2: job.env[0].valueFrom.secretKeyRef: unknown field "kye"; did you mean "key"?`,
		"job:\n  command: [a, null]":                                                                              "line 2: job.command[1]: is empty or null",
		"job:\n  resources: {limits: {cpu: lots}}":                                                                "line 2: job.resources.limits.cpu:",
		"inputs: {parameters: [{name: a}]}\n" + get:                                                               `the input "a" has no value`,
		"inputs: {parameters: [{name: a, value: c, enum: [b]}]}\n" + get:                                          `the input "a" must be one of b`,
		`{"resource": {` + "\n" + `"action": "get",` + "\n" + `"waitfor": true}}`:                                 `line 3: resource: unknown field "waitfor"`,
	} {
		if _, err := step.Parse([]byte(text), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
	_, err := step.Parse([]byte("inputs: {parameters: [{name: image, value: a}]}"), map[string]string{"imgae": "b"})
	if err == nil || !strings.Contains(err.Error(), `did you mean "image"?`) {
		t.Errorf("a misspelt input gives %v", err)
	}
}

func TestBangInACommentOrInTextIsNoTag(t *testing.T) {
	s, err := step.Parse([]byte("# failureCondition: ! status.x\nresource: {action: get, successCondition: '! a', stepId: a ! b}"), nil)
	if err != nil || s.Resource.SuccessCondition+s.Resource.StepID != "! aa ! b" {
		t.Errorf("got %+v, %v", s.Resource, err)
	}
}

func TestValueNeverChangesTheStructureAroundIt(t *testing.T) {
	for _, c := range []struct{ field, template, value, want string }{
		{"successCondition", "a == @", "Done", "a == Done"},
		{"successCondition", "a == @", "x || b", `a == "x || b"`},
		{"successCondition", "a == @", "", `a == ""`},
		{"successCondition", `a == "<@>"`, `"\`, `a == "<\"\\>"`},
		{"successCondition", `a.#(b=="@")`, `")`, `a.#(b=="\")")`},
		{"successCondition", "a == x@", "y,b", "error: not one word"},
		{"successCondition", "jq: .a == @", "1 or true", `jq: .a == "1 or true"`},
		{"successCondition", "jq: .a > @", "2.5", "jq: .a > 2.5"},
		{"successCondition", `jq: "\(@)@"`, `\(env)`, `jq: "\("\\(env)")\\(env)"`},
		{"flags", "@", "--all", "error: would become a flag"},
		{"flags", "--@", "all", "error: not part of its name"},
		{"flags", "--namespace=@", "--all", "--namespace=--all"},
		{"flags", "--selector=app=@", "a,b!=c", "error: not one word"},
		{"flags", "--selector=@", "a=b,c=d", "--selector=a=b,c=d"},
		{"flags", "--success=a == @", "x y", `--success=a == "x y"`},
		{"flags", `-p={"a":"@","b":@}`, `","x":"`, `-p={"a":"\",\"x\":\"","b":"\",\"x\":\""}`},
		{"flags", "-p=data: {image: repo/app:@, tag: @}", "v2", `-p=data: {image: repo/app:v2, tag: "v2"}`},
		{"flags", "-p=a: hello, @", "x y", "error: not one word"},
		{"flags", "-p=a: @\nb: [1, @]", "x y", "-p=a: \"x y\"\nb: [1, \"x y\"]"},
		{"flags", "-p=a: @-b", "x, y: z", "error: not one word"},
		{"successCondition", "@", "a == b", "error: cannot be a whole condition"},
		{"stepId", "@-@", "{{inputs.parameters.v}}", "{{inputs.parameters.v}}-{{inputs.parameters.v}}"},
		{"manifest", "@", "kind: Pod", "kind: Pod"},
	} {
		value := fmt.Sprintf("%q", strings.ReplaceAll(c.template, "@", "{{inputs.parameters.v}}"))
		if c.field == "flags" {
			value = "[" + value + "]"
		}
		text := "{inputs: {parameters: [{name: v}]}, resource: {action: get, " + c.field + ": " + value + "}}"
		s, err := step.Parse([]byte(text), map[string]string{"v": c.value})
		if want, refused := strings.CutPrefix(c.want, "error: "); refused || err != nil {
			if err == nil || !refused || !strings.Contains(err.Error(), want) {
				t.Errorf("%+v: got the error %v", c, err)
			}
			continue
		}
		if r := s.Resource; r.SuccessCondition+strings.Join(r.Flags, " ")+r.StepID+r.Manifest.Text != c.want {
			t.Errorf("%+v: got %+v", c, r)
		}
	}
}

func TestStepAndResultSurviveJSON(t *testing.T) {
	s, err := step.Parse([]byte(`{job: {image: a, command: [b, no, 1.10], timeout: 90s, manifest: "kind: Job", resources: {limits: {cpu: 100m}}}}`), nil)
	if err != nil {
		t.Fatal(err)
	}
	encoded, _ := json.Marshal(s)
	again, err := step.Parse(encoded, nil)
	if diff := cmp.Diff(s, again); err != nil || diff != "" || strings.Join(s.Job.Command, " ") != "b no 1.10" {
		t.Errorf("%s: %v %s", encoded, err, diff)
	}

	var fromObject step.Step
	if err := json.Unmarshal([]byte(`{"job": {"manifest": {"kind": "Job"}}}`), &fromObject); err != nil || fromObject.Job.Manifest.Text != `{"kind": "Job"}` {
		t.Errorf("a manifest as an object gives %+v, %v", fromObject.Job, err)
	}

	result := step.Result{Outputs: step.OutputValues{Parameters: []step.OutputValue{{Name: "a", Value: "\xff\x00", Secret: true}, {Name: "b", Value: "é"}}}}
	var decoded step.Result
	encoded, _ = json.Marshal(result)
	if err := json.Unmarshal(encoded, &decoded); err != nil || !cmp.Equal(result, decoded) {
		t.Errorf("%s: %v %+v", encoded, err, decoded)
	}
}
