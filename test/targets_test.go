package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/kubestep/kubestep/step"
	"github.com/kubestep/kubestep/test/internal/cluster"
	"github.com/kubestep/kubestep/test/internal/proxy"
)

func TestPluralComesFromDiscovery(t *testing.T) {
	e := newEnv(t)
	p := e.act("create", "{apiVersion: test.kubestep.io/v1, kind: Moose, metadata: {name: m}}", "--success", "status.phase == Done").logs("waiting")
	e.patch("moose", "m", "status: {phase: Done}")
	p.exits(0)
}

func TestKubectlsWordsNameTheSameObject(t *testing.T) {
	e := newEnv(t)
	e.post("widgets", widget("name: a"))
	e.post("widgets", widget("name: b"))
	for words, want := range map[string]string{
		"wg a": "a", "Widget/a": "a", "widgets.test.kubestep.io a": "a", "widget.v1.test.kubestep.io/a": "a", "widget.test a": "a",
		"widget a b": "a b", "wg/b wg/a": "b a", "widgets": "a b", "wg,moose --all": "a b",
		"wg -A --field-selector metadata.namespace=" + e.ns: "a b",
	} {
		args := append(strings.Fields("get "+words), "--output-param", `n=jq:[(.items // [.])[].metadata.name] | join(" ")`)
		e.start("", args...).exits(0).gives("n", want)
	}
	e.start("", "get", "widgit", "a").exits(5, `no kind called "widgit"; did you mean "widget"?`)
	e.start("", "get", "widget", "c").exits(3, `"c" not found`, "waitForCreation")
	e.start("", "get", "widget", "c", "--ignore-not-found", "--output-param", "n=.metadata.name").exits(0).gives("n", "").did(step.OutcomeAbsent)
	e.start("", "get", "widget", "c", "--ignore-not-found", "--success", "!status").exits(1).because(step.ReasonNoMatch)
}

func TestClusterScopedKind(t *testing.T) {
	e := newEnv(t)
	manifest := "{apiVersion: v1, kind: Namespace, metadata: {name: " + e.ns + "-a}}"
	e.act("apply", manifest, "--success", "status.phase==Active").exits(0).did(step.OutcomeCreated)
	e.act("delete", manifest, "--wait=false").exits(0).did(step.OutcomeDeleted)
}

func TestEveryCallGoesToTheManifestsNamespace(t *testing.T) {
	e, shop := newEnv(t), serialEnv(t)
	shop.post("widgets", widget("name: web"))
	e, requests := e.through(nil)
	p := e.act("get", widget("name: web, namespace: "+shop.ns), "--success", "status.phase == Done", "--output-param", "ns=.metadata.namespace").logs("waiting")
	shop.setStatus("web", "{phase: Done}")
	p.exits(0).gives("ns", shop.ns)
	e.equal("requests to the step's own namespace", requests.Count(func(r proxy.Request) bool { return strings.Contains(r.URL.Path, e.ns) }), 0)
	e.act("get", widget("name: web, namespace: "+shop.ns), "-n", e.ns).exits(5, "--namespace says "+e.ns)
}

func TestSelectorGivesAList(t *testing.T) {
	e := newEnv(t)
	get := func(args ...string) *process {
		return e.start("", append([]string{"get", "widgets", "-l", "tier=api", "--output-param", "names={.items[*].metadata.name}"}, args...)...)
	}
	get().exits(0).gives("names", "")
	get("--success", "!status").exits(1, "found no widgets").because(step.ReasonNoMatch)

	p := get("--success", "status.phase == Done", "--wait-for-creation").logs("to appear")
	e.post("widgets", widget("name: other"))
	e.post("widgets", widget("name: a, labels: {tier: api}"))
	e.post("widgets", widget("name: b, labels: {tier: api}"))
	e.setStatus("a", "{phase: Done}")
	e.setStatus("b", "{phase: Done}")
	p.exits(0).gives("names", "a b")
	e.delete("widgets", "b")
	get().exits(0).gives("names", "a")
}

func TestDeleteBySelectorRemovesOnlyMatches(t *testing.T) {
	e := newEnv(t)
	for _, metadata := range []string{`name: a, labels: {tmp: "yes"}`, `name: b, labels: {tmp: "yes"}`, "name: keep"} {
		e.post("configmaps", configMap(metadata, "k: v"))
	}
	e.step(`{resource: {action: delete, flags: [configmap, --selector, tmp=yes]}, outputs: {parameters: [{name: k, valueFrom: {jsonPath: "{.items[*].data.k}"}}]}}`).
		exits(0).did(step.OutcomeDeleted, step.OutcomeDeleted).gives("k", "v v")
	e.equal("what is left", e.names("configmaps"), []string{"keep"})
	e.start("", "delete", "cm", "a").exits(0).did(step.OutcomeAbsent)
	e.start("", "delete", "cm", "a", "--ignore-not-found=false").exits(3, "does not exist")
	e.limitedTo(rule("", "configmaps", "delete")).start("", "delete", "cm", "keep").exits(0).did(step.OutcomeDeleted)
}

func TestConnectionFlagsGovernActionWaitAndOutputs(t *testing.T) {
	e := newEnv(t)
	home, unused := e.through(nil)
	second, used := e.through(nil)
	p := home.step(fmt.Sprintf(`{resource: {action: create, manifest: %s, successCondition: status.phase == Done, flags: [--kubeconfig, %q]}}`,
		widget("name: w"), second.kubeconfig), "--output-param", "p=.status.phase", "--result-configmap", "out").logs("waiting")
	e.eventually("a watch", func() bool { return used.Count(proxy.Request.IsWatch) > 0 })
	e.setStatus("w", "{phase: Done}")
	p.exits(0).gives("p", "Done")
	e.equal("requests to the default server", len(unused.Seen()), 0)
	e.start("", "get", "widget", "w", "--as", "nobody").exits(3, `User "nobody" cannot get`)
}

func TestSeveralDocuments(t *testing.T) {
	e := newEnv(t)
	manifest := configMap("name: settings", "") + "\n---\n" + widget("generateName: w-")
	e.act("create", manifest, "--success", "status.phase == Done").exits(5, "several kinds (ConfigMap, Widget)", "waitOn")
	e.act("create", manifest, "--success", "status.phase == Done", "--wait-on", "job").exits(5, "none of the step's objects")
	e.equal("ConfigMaps after a refusal", e.names("configmaps"), []string(nil))

	p := e.act("create", manifest, "--success", "status.phase == Done", "--wait-on", "wg", "--output-param", "kind=.kind").logs("waiting")
	e.setStatus(e.only("widgets"), "{phase: Done}")
	p.exits(0).did(step.OutcomeCreated, step.OutcomeCreated).gives("kind", "Widget")

	twins := configMap("generateName: twin-", "")
	e.act("create", "{apiVersion: v1, kind: List, items: ["+twins+", "+twins+"]}", "--success", "ready()").exits(0).did(step.OutcomeCreated, step.OutcomeCreated)
}

func TestCRDIsEstablishedBeforeItsFirstUse(t *testing.T) {
	e := newEnv(t)
	group := e.ns + ".kubestep.io"
	manifest := cluster.CRD(group, "v1", "Goose", "geese", true) + "---\n{apiVersion: " + group + "/v1, kind: Goose, metadata: {name: g}}"
	e.act("apply", manifest, "--cleanup", "always").exits(0).did(step.OutcomeCreated, step.OutcomeCreated)
}

func TestManifestsFromFilesAndFolders(t *testing.T) {
	e := newEnv(t)
	large := strings.Repeat("x", 300<<10)
	e.write("steps/large.yaml", configMap("name: '{{inputs.parameters.name}}'", "text: "+large))
	file := e.write("steps/step.yaml", "{inputs: {parameters: [{name: name}]}, resource: {action: create, manifestFrom: {file: large.yaml}}}")
	e.start("", "run", file, "--input", "name=from-file").exits(0)
	e.act("create", configMap("name: from-stdin", "text: "+large)).exits(0)
	for _, name := range []string{"from-file", "from-stdin"} {
		e.equal("the size", len(e.get("configmaps", name).Get("data.text").Str), len(large))
	}
	e.write("all/b.yml", configMap("name: b", ""))
	e.write("all/a.json", `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}`)
	e.write("all/notes.txt", "not a manifest")
	e.write("all/deeper/c.yaml", configMap("name: c", ""))
	e.start("", "apply", "-f", "all", "--output-param", "n={.items[*].metadata.name}").exits(0).gives("n", "a b")
	e.start("", "apply", "-f", "all", "-R").exits(0).did(step.OutcomeUnchanged, step.OutcomeUnchanged, step.OutcomeCreated)
}

func TestInputsArriveIntact(t *testing.T) {
	e := newEnv(t)
	const text = `
inputs: {parameters: [{name: v}, {name: n, value: 3}]}
resource:
  action: create
  manifest: |
    apiVersion: test.kubestep.io/v1
    kind: Widget
    metadata: {generateName: w-}
    spec:
      bare: {{inputs.parameters.v}}
      inside: "<{{ inputs.parameters.v }}>"
      count: {{inputs.parameters.n}}
      text: "{{inputs.parameters.n}}"
  successCondition: spec.bare == {{inputs.parameters.v}}, spec.inside == "<{{inputs.parameters.v}}>"
  timeout: "{{inputs.parameters.n}}m"
outputs:
  parameters:
  - {name: bare, valueFrom: {jsonPath: .spec.bare}}
  - {name: types, valueFrom: {jqFilter: "[.spec.count, .spec.text, .spec.bare == {{inputs.parameters.v}}]"}}
`
	for _, value := range []string{`say "hi"`, "a: b\n---\nc: [d", `it's \n, (x) || y`, "{{inputs.parameters.n}}", "no", "007", ""} {
		e.step(text, "--input", "v="+value).exits(0).gives("bare", value, "types", `[3,"3",true]`)
	}
}

func TestPatchOfACustomResourceWithNoStrategy(t *testing.T) {
	e := newEnv(t)
	e.post("widgets", widget("name: w1"))
	patch := func(body string, args ...string) *process {
		return e.start("", append([]string{"patch", "widget", "w1", "-p", body, "--output-param", "spec={.spec}"}, args...)...)
	}
	patch("{spec: {colour: red}}").exits(0).gives("spec", `{"colour":"red","size":1}`)
	patch("{spec: {parts: [a]}}").exits(5, "holds the list or directive spec.parts", "merge to replace a list whole")
	patch(`{spec: {$patch: replace}}`).exits(5, "spec.$patch")
	patch("{spec: {size: 2}}", "--type", "strategic").exits(3, "set mergeStrategy")
	patch("{spec: {parts: [a]}}", "--type", "merge", "--dry-run").exits(0).gives("spec", `{"colour":"red","parts":["a"],"size":1}`)
	e.equal("the spec", e.get("widgets", "w1").Get("spec").Raw, `{"colour":"red","size":1}`)
}

func TestOneWayToNameAPatchsTarget(t *testing.T) {
	e := newEnv(t)
	e.post("configmaps", configMap("name: settings", "a: x"))
	for strategy, body := range map[string]string{
		"strategic": "data: {strategic: x}", "merge": "data: {merge: x}", "json": "- {op: add, path: /data/json, value: x}",
	} {
		e.step(fmt.Sprintf("{resource: {action: patch, mergeStrategy: %s, flags: [configmap/settings], manifest: %q}}", strategy, body)).exits(0)
	}
	e.step("{resource: {action: patch, manifest: " + configMap("name: settings", "whole: x") + "}}").exits(0).did(step.OutcomePatched)
	e.equal("the keys", e.get("configmaps", "settings").Get("data|@keys").Raw, `["a","json","merge","strategic","whole"]`)

	e.post("rolebindings", "{metadata: {name: viewers}, roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: Group, name: a}]}")
	e.step(`{resource: {action: patch, mergeStrategy: json, flags: [rolebinding, viewers], manifest: [{op: add, path: /subjects/-, value: {kind: Group, name: b}}]}}`,
		"--output-param", "names={.subjects[*].name}").exits(0).gives("names", "a b")
}

func TestScalePatchWaitsOnTheObject(t *testing.T) {
	e := newEnv(t)
	e.post("deployments", deployment("", "", `{name: web, image: "a:1"}`))
	e.start("", "patch", "deploy", "it", "--subresource", "scale", "--type", "merge", "-p", "{spec: {replicas: 2}}",
		"--success", "status.observedGeneration == 2", "--output-param", "kind=.kind").exits(0).gives("kind", "Deployment")
	e.start("", "get", "deploy", "it", "--subresource", "scale", "--output-param", "o={.kind} {.spec.replicas}").exits(0).gives("o", "Scale 2")
}

func TestForceKeepsTheOldObjectIfTheNewOneIsInvalid(t *testing.T) {
	e := newEnv(t)
	uid := e.post("configmaps", configMap("name: it", "a: b")).Get("metadata.uid").Str
	for _, verb := range []string{"apply", "replace"} {
		e.act(verb, configMap("name: it", `"not a key": b`), "--force").exits(3, "left as it is")
	}
	e.equal("the UID", e.get("configmaps", "it").Get("metadata.uid").Str, uid)
}

func TestDryRunSkipsWaitSinksAndCleanup(t *testing.T) {
	e, requests := newEnv(t).idlePod("step").through(nil)
	for _, mode := range []string{"client", "server"} {
		e.act("create", widget("name: w"), "--dry-run="+mode, "--success", "status.never", "--cleanup", "always", "--result-configmap", "out",
			"--output-param", "size=.spec.size").exits(0).because(step.ReasonDryRun).gives("size", "1")
	}
	e.equal("writes", requests.Count(proxy.Request.IsWrite), 0)
}

func TestRefusedPermissionPrintsTheRule(t *testing.T) {
	e := newEnv(t)
	e.limitedTo().act("create", widget("name: w")).
		exits(3, "add this rule to a Role in "+e.ns+`: {apiGroups: ["test.kubestep.io"], resources: ["widgets"], verbs: ["create"]}`).because(step.ReasonRefused)
	e.limitedTo().act("create", widget("name: w"), done, "--cleanup", "always").exits(3, "[widgets], verbs: [create, get, delete]", "[widgets], verbs: [watch]")
	e.limitedTo(rule("", "configmaps", "patch")).act("apply", configMap("name: c", ""), "--server-side").exits(3, `verbs: ["create"]`)
	e.limitedTo().start("", "get", "namespace", e.ns+"-other").exits(3, `resources: ["namespaces"], verbs: ["get"]`)
}

func TestBadStepChangesNothing(t *testing.T) {
	e, requests := newEnv(t).idlePod("step").through(nil)
	good := configMap("name: good", "")
	create := func(fields string) string { return "resource:\n  action: create\n  manifest: " + good + "\n" + fields }
	documents := func(second string) string {
		return "resource:\n  action: create\n  manifest: |\n    " + good + "\n    ---\n    " + second
	}
	for text, says := range map[string]string{
		create("  sucessCondition: a"):                       `line 4: resource: unknown field "sucessCondition"; did you mean "successCondition"?`,
		create("timeout: 1m"):                                `line 4: the step: unknown field "timeout"; it belongs under resource or under job`,
		create("  successCondition: a == b c"):               "successCondition: position 8:",
		create("  failureCondition: status.list[0] > 1"):     "position 12: conditions use gjson paths, not JSONPath; write status.list.0",
		create("  flags: [--applyset]"):                      "unknown flag --applyset",
		create("  flags: [--server-side]"):                   "--server-side does not apply to create",
		create("  flags: [-f, 'https://example.org/a']"):     "not URLs",
		create("  flags: ['--output-param=a=jq:.a | (']"):    `output "a": jqFilter: position 7`,
		create("  flags: ['--output-param=a={.a}{.b[}']"):    `output "a": jsonPath: position 5`,
		create("  flags: ['--output-param=result.json=.a']"): "is not result.json",
		documents("{apiVersion: v1, metadata: {name: b}}"):   "manifest: line 6: kind is missing",
		documents(good): "line 6: ConfigMap " + e.ns + "/good is in the manifest twice",
		documents(widget("name: w")[:len(widget("name: w"))-1] + ", successCondition: a}"): "line 6: successCondition is inside the manifest",
		documents("{apiVersion: v1, kind: Job, metadata: {name: b}}"):                      "no kind Job in v1; it has one in batch/v1",
		"{resource: {action: get, flags: [cm, a, --success, status.a, ==, b]}}":            "put a whole condition in quotes",
		documents("a: b: c"): "manifest: line 6: mapping values are not allowed",
		documents("{apiVersion: v1, kind: Configmap, metadata: {name: b}}"):        `line 6: the cluster has no kind Configmap in v1; did you mean "ConfigMap"?`,
		documents("{apiVersion: v1, kind: ConfigMap, metadata: {name: ../b}}"):     `metadata.name "../b" is not valid`,
		documents(configMap("name: b, labels: {replicas: 3}", "")):                 "the value of replicas must be text",
		"{resource: {action: delete, flags: [configmap]}}":                         "delete needs a name, a selector or --all",
		"{resource: {action: delete, flags: [configmap, -l, '']}}":                 "delete needs a name, a selector or --all",
		"{resource: {action: delete, flags: [cm, a], successCondition: status.a}}": "delete takes no conditions",
		"{resource: {action: patch, manifest: 'data: {a: b}'}}":                    "patch needs a target",
	} {
		e.step(text, "--result-configmap", "out").exits(5, says).because(step.ReasonInvalid)
	}
	e.start("", "create", "--no-such-flag", "--outputs-dir", "out").exits(5, "unknown flag --no-such-flag")
	e.contains("result.json", e.read("out/result.json"), `"exitCode": 5`)
	e.equal("writes", requests.Count(func(r proxy.Request) bool { return r.Method != http.MethodGet }), 0)
}

func TestCommandLineFlagsNeverBecomeWordsOrValues(t *testing.T) {
	e := newEnv(t)
	e.post("configmaps", configMap("name: c", ""))
	e.step("{resource: {action: delete, flags: [--, cm, c]}}", "--dry-run=server").exits(0).because(step.ReasonDryRun)
	e.step("{resource: {action: patch, manifest: 'data: {a: b}', flags: [cm, c, --field-manager]}}", "--dry-run=server").exits(5, "needs an argument")
	e.equal("the ConfigMap", e.get("configmaps", "c").Get("[metadata.name,data]").Raw, `["c"]`)
}

func TestReviewNeedsNoName(t *testing.T) {
	newEnv(t).limitedTo().act("create", "{apiVersion: authorization.k8s.io/v1, kind: SelfSubjectAccessReview, spec: {resourceAttributes: {verb: get, resource: secrets}}}",
		"--output-param", "allowed=.status.allowed", "--cleanup", "always").exits(0).gives("allowed", "false")
}
