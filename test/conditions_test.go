package test

import (
	"strings"
	"testing"

	"github.com/kubestep/kubestep/step"
)

func TestConditionPicksAnEntryByTypeInAnyOrder(t *testing.T) {
	e := newEnv(t)
	for name, conditions := range map[string]string{
		"first": `[{type: Done, status: "True"}, {type: Queued, status: "True"}]`,
		"last":  `[{type: Queued, status: "True"}, {type: Done, status: "True"}]`,
	} {
		p := e.act("create", widget("name: "+name), "--success", `status.conditions.#(type=="Done").status == True && condition(Done)`).logs("waiting for")
		e.setStatus(name, `{conditions: [{type: Queued, status: "True"}]}`)
		e.setStatus(name, "{conditions: "+conditions+"}")
		p.exits(0, "condition(Done) (saw Done=True)").because(step.ReasonConditionMet)
	}
}

func TestQuotedValueIsOneLiteral(t *testing.T) {
	e := newEnv(t)
	p := e.act("create", widget("name: w"), "--success", `status.note == "disk full, retry later"`, "--output-param", "note=.status.note")
	p.logs("waiting for")
	e.setStatus("w", "{note: disk full}")
	e.setStatus("w", `{note: "disk full, retry later"}`)
	p.exits(0).gives("note", "disk full, retry later")
}

func TestCommaMeansOrInAFailureCondition(t *testing.T) {
	e := newEnv(t)
	e.post("widgets", widget("name: w"))
	e.setStatus("w", "{stage: end, ok: true}")
	get := func(failure string) *process {
		return e.start("", "get", "widget/w", "--success", "status.ok", "--failure", failure)
	}
	get("status.stage==end,status.ok==false").exits(1, `status.stage==end (saw "end")`).because(step.ReasonFailureConditionMet)
	get("status.stage==end && status.ok==false").exits(0)
}

func TestFailureConditionAloneIsCheckedOnce(t *testing.T) {
	newEnv(t).act("create", widget("name: w"), "--failure", "status.phase == Failed").logs("checked once").exits(0)
}

func TestJQConditionWaitsThroughMissingFields(t *testing.T) {
	e := newEnv(t)
	p := e.act("create", widget("name: w"), "--success", "jq: [.status.parts[]] | add == 3").logs("cannot iterate over: null")
	e.setStatus("w", "{parts: [1, 2]}")
	p.exits(0)
}

func TestFailedJobEndsTheWaitWithItsReason(t *testing.T) {
	e := podEnv(t)
	e.act("create", shellJob("name: migrate", "backoffLimit: 0", "echo boom; exit 7"), "--success", "ready()", "--timeout", "30m").
		exits(1, "BackoffLimitExceeded", "container main exited with code 7", "| boom", "left behind: Job "+e.ns+"/migrate").
		because(step.ReasonWorkloadFailed)
}

func TestJobIsJudgedByItsEndAndNotByItsPods(t *testing.T) {
	e := podEnv(t)
	// Only the second pod sees the ConfigMap's new value.
	e.post("configmaps", configMap("name: verdict", `code: "1"`))
	manifest := strings.Replace(shellJob("name: flaky", "backoffLimit: 2", "echo try with $code; exit $code"), "name: main,", "name: main, envFrom: [{configMapRef: {name: verdict}}],", 1)
	p := e.act("create", manifest, "--success", "ready()", "--logs", "--output-param", "pods={.status.failed}/{.status.succeeded}").logs("try with 1")
	e.patch("configmaps", "verdict", `data: {code: "0"}`)
	p.exits(0).gives("pods", "1/1")
	e.contains("the log", p.stderr.String(), "try with 0")
}

func TestRunningJobIsNotReady(t *testing.T) {
	e := podEnv(t)
	p := e.act("create", shellJob("name: etl", "backoffLimit: 0", "sleep 1000"), "--success", "ready()").logs("1 active")
	e.eventually("a running pod", func() bool { return e.get("jobs", "etl").Get("status.ready").Int() == 1 })
	e.delete("jobs", "etl")
	p.exits(1, "deleted during the wait")
}

func TestStaleStatusGivesNoVerdict(t *testing.T) {
	e := newEnv(t)
	e.post("widgets", widget("name: cache"))
	e.setStatus("cache", `{observedGeneration: 1, conditions: [{type: Ready, status: "True"}]}`)
	p := e.start("", "patch", "widget", "cache", "-p", "{spec: {size: 2}}", "--success", "condition(Ready)", "--output-param", "seen=.status.observedGeneration")
	p.logs("the status is stale: it describes generation 1, not 2")

	e.start("", "get", "widget", "cache", "--success", "ready()", "--timeout", "1s").exits(4, "the status is stale", "staleStatus: trust")
	e.start("", "get", "widget", "cache", "--success", "ready()", "--stale-status", "trust").exits(0)
	e.start("", "get", "widget", "cache", "--wait-for-creation").exits(0)

	e.setStatus("cache", "{observedGeneration: 2}")
	p.exits(0).gives("seen", "2")
}

func TestKindWithoutAStatusSubresourceIsNeverStale(t *testing.T) {
	e := newEnv(t)
	e.post("moose", "{apiVersion: test.kubestep.io/v1, kind: Moose, metadata: {name: m}}")
	e.patch("moose", "m", "status: {observedGeneration: 1, phase: Done}")
	e.start("", "get", "moose", "m", "--success", "status.phase == Done", "--output-param", "g=.metadata.generation").exits(0).gives("g", "2")
}

func TestNewCustomResourceIsNotReady(t *testing.T) {
	e := newEnv(t)
	p := e.act("create", widget("name: farm"), "--success", "ready()", "--output-param", "why=.status.conditions[0].reason")
	p.logs("no Ready, Available, Succeeded, Complete, Failed or Stalled condition")
	e.setStatus("farm", `{conditions: [{type: Ready, status: "False", reason: Growing}]}`)
	p.logs("Ready=False: Growing")
	e.setStatus("farm", `{conditions: [{type: Ready, status: "True", reason: Grown}]}`)
	p.exits(0).gives("why", "Grown")
}

func TestEveryAwaitedObjectMustMeetTheConditionAtOnce(t *testing.T) {
	e := newEnv(t)
	two := func(a, b string) *process {
		return e.act("create", widget("name: "+a)+"\n---\n"+widget("name: "+b), "--success", "status.up == true", "--failure", "status.broken",
			"--output-param", "up={.items[*].status.up}", "--output-param", "n={.items[*].status.count}").logs(b + ": waiting")
	}
	p := two("a", "b")
	e.setStatus("a", "{up: true, count: 1}")
	e.setStatus("a", "{up: false, count: 2}")
	p.logs("(saw false)")
	e.setStatus("b", "{up: true, count: 1}")
	e.setStatus("a", "{up: true, count: 3}")
	p.exits(0, "all 2 objects").gives("up", "true true", "n", "3 1")

	p = two("c", "d")
	e.setStatus("d", "{broken: true}")
	p.exits(1, "Widget "+e.ns+"/d")

	// One that was ready and then went away is not ready; one that had finished stays finished.
	p = two("e", "f")
	e.setStatus("e", "{up: true}")
	e.delete("widgets", "e")
	p.exits(1, "/e: it was deleted")
	p = two("g", "h")
	e.setStatus("g", "{up: true, phase: Succeeded}")
	e.delete("widgets", "g")
	e.setStatus("h", "{up: true}")
	p.exits(0)
}

func TestCommandLineConditionReplacesTheStepsButNotItself(t *testing.T) {
	e := newEnv(t)
	e.post("widgets", widget("name: w"))
	for _, own := range []string{"--success, spec.none", "--success=spec.none"} {
		e.step("{resource: {action: get, flags: [widget, "+own+", w]}}", "--success", "spec.size").exits(0)
	}
	e.start("", "get", "widget/w", "--failure", "spec.size", "--failure", "spec.none").exits(5, "given twice")
}

func TestWaitForCreationDoesNotExcuseAnObjectThatIsNotAwaited(t *testing.T) {
	e := newEnv(t)
	e.post("widgets", widget("name: w"))
	e.start("", "get", "widget/w", "secret/never", "--wait-for-creation", "--wait-on", "widget").exits(1, "never does not exist")
}
