package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/kubestep/kubestep/test/internal/cluster"
	"github.com/kubestep/kubestep/test/internal/proxy"
)

func watchesOf(plural string) func(proxy.Request) bool {
	return func(r proxy.Request) bool { return r.IsWatch() && strings.HasSuffix(r.URL.Path, "/"+plural) }
}

func TestPluginWaitsGetTheirOwnVerdictsWithOrWithoutASharedWatch(t *testing.T) {
	t.Parallel()
	const waits = 24
	for verbs, shared := range map[string]bool{"create, get, list, watch": true, "create, get, watch": false} {
		t.Run(verbs, func(t *testing.T) {
			e := newEnv(t)
			e.workflowUID()
			e, requests := e.limitedTo(rule("test.kubestep.io", "widgets", verbs)).through(nil)
			a := e.plugin()
			name := func(i int) string { return fmt.Sprint("w", i) }
			body := func(i int) string {
				return fmt.Sprintf("{resource: {stepId: s, action: create, successCondition: status.phase == Done, failureCondition: status.phase == Failed, manifest: %s}}", widget("name: "+name(i)))
			}
			for i := range waits {
				e.eventually("a wait", func() bool { return strings.Contains(a.ask(body(i)).Get("node.message").Str, "waiting for") })
			}
			requests.Drop()
			for i := 0; i < waits; i += 3 {
				e.setStatus(name(i), "{phase: Done}")
				e.setStatus(name(i+1), "{phase: Failed}")
				e.delete("widgets", name(i+2))
				e.post("widgets", widget("name: "+name(i+2)))
				e.setStatus(name(i+2), "{phase: Done}")
			}
			for i := 0; i < waits; i += 3 {
				e.equal("the output", a.finish(body(i), "Succeeded").Get("outputs.parameters.0.value").Str, name(i))
				a.finish(body(i+1), "Failed", name(i+1))
				a.finish(body(i+2), "Failed", "deleted")
			}
			watches := requests.Count(watchesOf("widgets"))
			e.equal(fmt.Sprint("whether ", watches, " watches are fewer than the waits"), watches < waits, shared)
		})
	}
}

func TestManyJobsInOnePluginHoldFewWatchesOfPods(t *testing.T) {
	e, requests := newEnv(t).through(nil)
	a := e.plugin()
	body := func(i int) string {
		return fmt.Sprintf("{resource: {stepId: s, action: create, successCondition: ready(), manifest: %s}}", shellJob(fmt.Sprint("name: j", i), "suspend: true", "true"))
	}
	for i := range 40 {
		e.eventually("a wait", func() bool { return a.ask(body(i)).Get("node.message").Str != "" })
	}
	e.eventually("the watches of pods", func() bool { return requests.Count(watchesOf("pods")) >= 20 })
	for i := range 40 {
		e.delete("jobs", fmt.Sprint("j", i))
		a.finish(body(i), "Failed", "deleted")
	}
	e.equal("the watches of pods", requests.Count(watchesOf("pods")) < 40, true)
	e.equal("the watches of Jobs", requests.Count(watchesOf("jobs")) < 20, true)
}

func TestGreedyJQFailsOnlyItsOwnStepInThePlugin(t *testing.T) {
	e := newEnv(t)
	a := e.plugin()
	body := func(name, filter string) string {
		return fmt.Sprintf("{resource: {stepId: s, action: create, successCondition: 'jq: %s', manifest: %s}}", filter, widget("name: "+name))
	}
	modest, greedy := body("modest", `.status.phase == "Done" and ([range(1e5)] | length > 0)`), body("greedy", `"x" * 4e8`)
	a.ask(modest)
	a.ask(greedy)
	e.eventually("both Widgets", func() bool { return len(e.names("widgets")) == 2 })
	e.setStatus("modest", "{phase: Done}")
	a.finish(greedy, "Error", "the limit of")
	a.finish(modest, "Succeeded")
}

func TestConcurrentApplyPutsNamespacesAndCRDsFirstAndWaitsOnAll(t *testing.T) {
	e, requests := newEnv(t).through(nil)
	namespace, group := e.ns+"-new", e.ns+".kubestep.io"
	defer e.kubectl("", "delete", "--wait=false", "crd/things."+group, "namespace/"+namespace)
	documents, names := []string{cluster.CRD(group, "v1", "Thing", "things", false)}, []string{}
	for i := range 30 {
		names = append(names, fmt.Sprint("t", i))
		documents = append(documents, fmt.Sprintf("{apiVersion: %s/v1, kind: Thing, metadata: {name: t%d, namespace: %s}, spec: {done: true}}", group, i, namespace))
	}
	manifest := manifestOf(append(documents, "{apiVersion: v1, kind: Namespace, metadata: {name: "+namespace+"}}")...)
	flags := []string{"--wait-on=Thing", "--success=spec.done == true", "--output-param=names={.items[*].metadata.name}"}
	e.act("apply", manifest, append(flags, "--concurrency=8")...).exits(0).gives("names", strings.Join(names, " "))
	e.equal("the watches", requests.Count(watchesOf("things")), 0)

	writes := requests.Count(proxy.Request.IsWrite)
	e.do(http.MethodPatch, fmt.Sprintf("/apis/%s/v1/namespaces/%s/things/t20", group, namespace), "spec: {done: false}")
	e.act("apply", manifest, flags...).exits(0).logs("t20 configured").logs("t21 unchanged")
	e.equal("the writes of the second apply", requests.Count(proxy.Request.IsWrite)-writes, 1)
}
