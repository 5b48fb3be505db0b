package test

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/kubestep/kubestep/step"
	"github.com/kubestep/kubestep/test/internal/proxy"
)

func TestOutputsReachEverySinkWhenTheStepFails(t *testing.T) {
	e := newEnv(t).idlePod("step")
	e.write("termination-log", "")
	p := e.act("create", widget("name: w"), "--success", "status.phase == DONE", "--failure", "status.phase == FAILED",
		"--output-param", "name=.metadata.name", "--output-param", "why=jq:.status.message", "--annotation-key", "example.org/out",
		"--outputs-dir", "out", "--result-file", "result.json", "--result-configmap", "out", "--termination-log", "termination-log").logs("waiting")
	e.setStatus("w", "{phase: FAILED, message: out of disk}")
	p.exits(1, "status: FAILED: out of disk").gives("name", "w", "why", "out of disk")

	pod := e.get("pods", "step")
	e.equal("the annotation", annotation(pod, "example.org/out"), `{"parameters":[{"name":"name","value":"w"},{"name":"why","value":"out of disk"}]}`)
	e.equal("the verdict", gjson.Get(annotation(pod, "kubestep.io/result"), "[phase,reason]").Raw, `["Failed","FailureConditionMet"]`)
	e.equal("the file", e.read("out/why"), "out of disk")
	e.equal("result.json", e.read("out/result.json"), p.stdout.String())
	e.equal("the result file", e.read("result.json"), p.stdout.String())
	e.equal("the ConfigMap", e.get("configmaps", "out").Get("data").Raw, `{"name":"w","why":"out of disk"}`)
	e.equal("the termination log", e.read("termination-log"), p.result.Message)
}

func TestJQOutputsAreExact(t *testing.T) {
	e := newEnv(t)
	e.act("create", configMap("name: cm-7", `json: '{"a": [1, "<"]}'`), "--outputs-dir", "out", "--output-param", "name=jq:.metadata.name",
		"--output-param", "object=jq:.data.json | fromjson", "--output-param", "fields=jq:.metadata.managedFields").
		exits(0).gives("name", "cm-7", "object", `{"a":[1,"\u003c"]}`, "fields", "null").logs(`the output "fields" found no value`)
	e.equal("the file", e.read("out/name"), "cm-7")
	e.start("", "get", "cm", "cm-7", "--output-param", "bad=jq:.metadata.name + 1").exits(3, `output "bad"`, "cannot add").because(step.ReasonOutputFailed)
}

func TestOutputsComeFromTheSnapshotOfTheVerdict(t *testing.T) {
	e, requests := newEnv(t).through(nil)
	p := e.act("create", widget("name: w"), "--success", "status.count == 5",
		"--output-param", "a=.status.count", "--output-param", "b=jq:.status.count", "--output-param", "c={.status}").logs("waiting")
	for count := range 10 {
		e.setStatus("w", fmt.Sprintf("{count: %d}", count))
	}
	p.exits(0).gives("a", "5", "b", "5", "c", `{"count":5}`)
	e.equal("reads of the object", requests.Count(func(r proxy.Request) bool { return strings.HasSuffix(r.URL.Path, "/widgets/w") }), 0)
}

func TestLargeOutputIsNeverCut(t *testing.T) {
	e := newEnv(t)
	e.post("configmaps", configMap("name: big", "small: "+strings.Repeat("s", 6000)+", large: "+strings.Repeat("l", 200<<10)))
	get := func(e *env, args ...string) *process {
		return e.start("", append([]string{"get", "cm", "big"}, args...)...)
	}

	get(e, "--output-param", "object=jq:.", "--outputs-dir", "out").exits(0)
	e.equal("the size in the file", len(gjson.Get(e.read("out/object"), "data.large").Str), 200<<10)

	get(e, "--output-param", "six=.data.small", "--tekton-result-file", "tekton").exits(3, `"six", with 6000 bytes`, "limit is 4096")
	get(e, "--output-param", "huge=jq:.data.large * 6", "--result-configmap", "out").exits(3, `"huge", with 1228800 bytes`, "limit is 1048576")

	// The annotation cannot take the outputs, but it takes the verdict, and the other sinks take both.
	get(e.idlePod("step"), "--output-param", "twice=jq:.data.large * 2", "--result-configmap", "out", "--outputs-dir", "out").
		exits(3, `"twice", with 409600 bytes`, "limit is 262144").because(step.ReasonPublishFailed)
	e.contains("the pod's verdict", annotation(e.get("pods", "step"), "kubestep.io/result"), "PublishFailed")
	e.contains("the ConfigMap's verdict", annotation(e.get("configmaps", "out"), "kubestep.io/result"), "PublishFailed")
	e.equal("the size in the file", len(e.read("out/twice")), 400<<10)
	if _, err := os.Stat(filepath.Join(e.dir, "out", "object")); err == nil {
		t.Error("an output of the earlier result is still in the folder")
	}
}

func TestResultThatCannotBeSavedIsAnError(t *testing.T) {
	e := newEnv(t).idlePod("step")
	e.post("configmaps", configMap("name: strangers", "mine: x"))
	e.write("a-file", "")
	get := func(e *env, args ...string) *process {
		return e.start("", append([]string{"get", "cm", "strangers", "--output-param", "v=.data.mine"}, args...)...)
	}
	e.act("create", widget("name: w"), "--outputs-dir", "a-file/out", "--hold").exits(5, "the outputs folder cannot be written")
	e.equal("Widgets", e.names("widgets"), []string(nil))
	get(e, "--result-file", "a-file/out").exits(3, "could not write").because(step.ReasonPublishFailed)
	e.contains("the verdict in the sink that worked", annotation(e.get("pods", "step"), "kubestep.io/result"), `"phase":"Error"`)

	get(e, "--result-configmap", "strangers", "--outputs-dir", "out").exits(3, "left as it is")
	e.equal("the stranger's data", e.get("configmaps", "strangers").Get("data").Raw, `{"mine":"x"}`)
	e.equal("the file", e.read("out/v"), "x")

	get(e.limitedTo(rule("", "configmaps", "get"))).exits(3, `resources: ["pods"], verbs: ["patch"]`)

	get(e, "--result-configmap", "ours", "--output-param", "old=.kind").exits(0)
	get(e, "--result-configmap", "ours").exits(0)
	e.equal("the data after a second step", e.get("configmaps", "ours").Get("data").Raw, `{"v":"x"}`)
}

func TestOutputValuesStayOutOfTheLog(t *testing.T) {
	e := newEnv(t)
	p := e.exec(configMap("name: c", "k: the-value"), kubestep, "create", "-f", "-", "--output-param", "k=.data.k", "--log-format", "json").exits(0)
	e.contains("standard output", p.stdout.String(), "Succeeded: ConfigMap "+e.ns+"/c created\n", "outputs: k ")
	e.lacks("the output", p.stdout.String()+p.stderr.String(), "the-value")
	e.equal("the JSON log", gjson.Get(p.stderr.String(), "msg").Str, "ConfigMap "+e.ns+"/c created")
}

func TestSecretValuesAppearNowhere(t *testing.T) {
	const canary = "canary-123-and-a-long-tail-that-jq-would-cut"
	encoded := base64.StdEncoding.EncodeToString([]byte(canary))
	e := newEnv(t).idlePod("step")
	secret := func(name, fields string) string {
		return "{apiVersion: v1, kind: Secret, metadata: {name: " + name + "}, " + fields + "}"
	}
	check := func(code int, stdin string, args ...string) *process {
		t.Helper()
		p := e.start(stdin, append(args, "--loglevel", "debug", "--result-configmap", "out")...).exits(code)
		seen := p.stdout.String() + p.stderr.String() + e.get("pods", "step").Raw + e.get("configmaps", "out").Raw
		e.lacks(fmt.Sprint(args), seen, canary[:10], encoded[:12])
		return p
	}
	p := check(0, secret("s", "stringData: {k: "+canary+"}"), "apply", "-f", "-", "--outputs-dir", "out", "--output-param", "name=.metadata.name",
		"--output-param", "raw=.data.k", "--output-param", "plain=jq:.data.k | @base64d", "--output-param", "all={}",
		"--output-param", "copy=jq:.metadata.annotations", "--output-param", "keys=jq:.data | keys")
	p.gives("name", "s", "keys", `["k"]`).logs(`"plain" depends on a Secret`)
	e.equal("the file", e.read("out/plain"), canary)

	check(3, "", "patch", "secret", "s", "--type", "merge", "-p", `{"data": {"other": 5}}`).exits(3, "withheld")
	check(3, "", "patch", "secret", "s", "--type", "json", "-p", `[{"op": "add", "path": "/type", "value": {}}]`)
	check(3, secret("t", "data: {k: "+canary+"}"), "create", "-f", "-").exits(3, "illegal base64")
	check(3, secret("s", "stringData: {k: other}, type: changed"), "apply", "-f", "-").exits(3, "type")
	check(3, "", "get", "secret", "s", "--output-param", "n=jq:.data.k | @base64d | tonumber")
	check(3, "", "get", "secrets", "--output-param", "n=jq:.items[0].data.k | error")
	check(3, "", "get", "secret", "s", "--output-param", "n={.data.k[0]}")
	check(4, "", "get", "secret", "s", "--success", "data.k == other, data == x, metadata.annotations == x", "--timeout", "1s")
	check(4, "", "get", "secret", "s", "--success", "jq: .data.k | @base64d | error", "--timeout", "1s")
	check(1, "", "get", "secret", "s", "--success", "type", "--failure", "data.k == "+`"`+encoded+`"`)
	check(5, "apiVersion: v1\nkind: Secret\nstringData:\n  k: *"+canary, "create", "-f", "-").exits(5, "line 4")
	check(0, "", "delete", "secret", "s", "--output-param", "raw=.data.k", "--dry-run=server")

	e.start("", "get", "secret", "s", "--output-param", "plain=jq:.data.k | @base64d", "--publish-secrets").exits(0).gives("plain", canary)
	e.contains("the annotation", annotation(e.get("pods", "step"), "kubestep.io/outputs"), canary)
}

func TestDryRunKeepsAnEarlierResultEvenIfItIsInvalid(t *testing.T) {
	e := newEnv(t)
	e.act("create", widget("name: w"), "--outputs-dir", "out").exits(0)
	saved := e.read("out/result.json")
	e.act("create", widget("name: x"), "--outputs-dir", "out", "--dry-run").exits(0)
	e.act("create", widget("name: x"), "--typo", "--outputs-dir", "out", "--dry-run").exits(5)
	e.step("{resource: {typo: 1}}", "--outputs-dir", "out", "--dry-run").exits(5)
	e.equal("result.json", e.read("out/result.json"), saved)
}

func TestHeldDryRunAnswersAwaitAndIsNotReplayed(t *testing.T) {
	e := newEnv(t)
	e.act("create", widget("name: w"), "--step-id=a", "--outputs-dir", "out", "--dry-run", "--hold").logs("holding")
	e.exec("", kubestep, "await", "out").exits(0)
	e.act("create", widget("name: w"), "--step-id=a", "--outputs-dir", "out").exits(0).did(step.OutcomeCreated)
	e.equal("Widgets", e.names("widgets"), []string{"w"})
}

func TestLongSecretIsNotLeakedByACutMessage(t *testing.T) {
	e := podEnv(t)
	token := strings.Repeat(random(), 80)
	p := e.act("create", "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: '"+token+`'}}
---
{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {restartPolicy: Never, containers: [{name: c, image: "busybox:1.37",
  command: [sh, -c, 'echo token $K > /dev/termination-log; exit 1'], env: [{name: K, valueFrom: {secretKeyRef: {name: s, key: k}}}]}]}}`,
		"--success", "status.phase == Succeeded", "--failure", "status.phase == Failed", "--wait-on", "pod").exits(1, "token [redacted]")
	e.lacks("the output", p.stdout.String()+p.stderr.String(), token[:8])
}
