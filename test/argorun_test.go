package test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"
)

// argoRun is a workflow of one template, under Argo's controller or under a test that does what that would.
type argoRun interface {
	// retries follows a failure of the step.
	retries()
	// losesItsPod deletes the step's pod or the agent's, and returns when the next has re-attached.
	losesItsPod()
	// losesItsPodInSight is the same, but the controller sees the pod fail, and so ends the attempt.
	losesItsPodInSight()
	shutsDown(strategy string)
	isDeleted()
	ends(phase string)
}

// underBothControllers runs a case and its twin, which needs no Argo, in namespaces that admit only restricted pods.
// The accounts are the examples'.
func underBothControllers(t *testing.T, name string, test func(e *env, submit func(workflow string) argoRun)) {
	t.Run("real/"+name, func(t *testing.T) {
		e := engineEnv(t, "argo").forArgoExamples()
		test(e, func(workflow string) argoRun { return &realRun{e, e.submit(workflow)} })
	})
	t.Run("played/"+name, func(t *testing.T) {
		e := podEnv(t).forArgoExamples()
		test(e, e.play)
	})
}

func (e *env) forArgoExamples() *env {
	e.restricted().apply(e.example("argo/rbac.yaml"))
	e.installPlugin()
	return e
}

type realRun struct {
	*env
	name string
}

func (r *realRun) retries() {}

// executor waits for a running pod whose kubestep has logged the text.
func (r *realRun) executor(text string) (name string) {
	r.Helper()
	r.eventually("a pod of the workflow that logs "+text, func() bool {
		workflow := r.get("workflows", r.name)
		if workflow.Get("status.finishedAt").Str != "" {
			r.Fatalf("the workflow has ended: %s", workflow.Get("status.nodes.@values.#.[displayName,phase,message]"))
		}
		for _, pod := range r.get("pods", "?labelSelector=workflows.argoproj.io/workflow&fieldSelector=status.phase=Running").Get("items").Array() {
			name = pod.Get("metadata.name").Str
			if !pod.Get("metadata.deletionTimestamp").Exists() && strings.Contains(r.podLog(name, "main")+r.podLog(name, "kubestep-executor-plugin"), text) {
				return true
			}
		}
		return false
	})
	return name
}

func (r *realRun) losesItsPod() {
	r.delete("pods", r.executor("waiting for"))
	r.executor("reattached")
}

func (r *realRun) losesItsPodInSight() {
	ended := func() int64 {
		return r.get("workflows", r.name).Get(`status.nodes.@values.#(phase=="Error")#|#`).Int()
	}
	pod, before := r.executor("waiting for"), ended()
	r.patch("pods", pod, "metadata: {finalizers: [example.org/keep]}")
	r.delete("pods", pod)
	r.finishedPod(pod)
	// As if the agent had not reported yet. Its last report would win over its failure.
	r.kubectl("", "patch", "workflowtaskset", r.name, "--subresource=status", "--type=merge", "--patch", `{"status": {"nodes": null}}`)
	r.eventually("the attempt's end", func() bool { return ended() > before })
	r.patch("pods", pod, "metadata: {finalizers: null}")
	r.executor("reattached")
}

func (r *realRun) shutsDown(strategy string) {
	r.executor("waiting for")
	r.patch("workflows", r.name, "spec: {shutdown: "+strategy+"}")
}

func (r *realRun) isDeleted() {
	r.executor("waiting for")
	r.delete("workflows", r.name)
}

func (r *realRun) ends(phase string) { r.finishedWorkflow(r.name, phase) }

// playedRun is what the drop-in's and the plugin's have in common.
type playedRun struct {
	*env
	template gjson.Result
	attempt  int
}

func (e *env) play(workflow string) argoRun {
	spec := gjson.Get(e.toJSON(images(workflow)), "spec")
	e.workflowUID()
	e.patch("workflows", "wf", `{"spec": `+spec.Raw+`}`)
	played := playedRun{env: e, template: spec.Get("templates.0")}
	if played.template.Get("plugin").Exists() {
		run := &playedAgent{playedRun: played}
		run.start()
		return run
	}
	run := &playedPods{playedRun: played}
	run.start()
	return run
}

func (r *playedRun) filledIn() string {
	return strings.NewReplacer("{{node.name}}", "wf", "{{retries}}", fmt.Sprint(r.attempt)).Replace(r.template.Raw)
}

// wasAllowedEverything reads the debug log of a process that has ended.
func (p *process) wasAllowedEverything() {
	p.Helper()
	p.contains("the log", p.stderr.String(), "200 OK")
	p.lacks("the log", p.stderr.String(), "403 Forbidden")
}

type playedPods struct {
	playedRun
	pod     string
	process *process
}

// start makes a pod that is never scheduled, for the process to take as its own.
func (r *playedPods) start() {
	r.pod = fmt.Sprint("attempt-", r.attempt)
	pod := r.post("pods", fmt.Sprintf(`{metadata: {name: %s, annotations: {workflows.argoproj.io/node-name: "wf(%d)"}}, spec: {schedulingGates: [{name: idle}],
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}},
  containers: [{name: c, image: none, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}}`, r.pod, r.attempt))
	vars := append(r.argoVars(), "ARGO_POD_NAME="+r.pod, "ARGO_POD_UID="+pod.Get("metadata.uid").Str, "ARGO_NODE_ID="+r.pod, "ARGO_TEMPLATE="+r.filledIn())
	r.process = r.as("workflow").with(vars...).exec("", kubestep, "resource", r.template.Get("resource.action").Str, "--loglevel=debug")
}

func (r *playedPods) retries() {
	r.ends("Failed")
	r.attempt++
	r.start()
}

func (r *playedPods) losesItsPod() {
	r.process.logs("waiting for")
	r.patch("pods", r.pod, "metadata: {finalizers: [example.org/keep]}") // as the grace period would
	defer r.patch("pods", r.pod, "metadata: {finalizers: null}")
	r.delete("pods", r.pod)
	r.process.signal(syscall.SIGTERM)
	r.retries()
	r.process.logs("reattached")
}

func (r *playedPods) losesItsPodInSight() { r.losesItsPod() }

func (r *playedPods) shutsDown(strategy string) {
	r.process.logs("waiting for")
	r.patch("workflows", "wf", "spec: {shutdown: "+strategy+"}")
	r.process.signal(syscall.SIGTERM)
}

func (r *playedPods) isDeleted() {
	r.process.logs("waiting for")
	r.delete("workflows", "wf")
	r.process.signal(syscall.SIGTERM)
}

func (r *playedPods) ends(phase string) {
	r.process.exits(map[string]int{"Succeeded": 0, "Failed": 64}[phase]).wasAllowedEverything()
}

type playedAgent struct {
	playedRun
	agent *agent
}

func (r *playedAgent) start() {
	r.agent = r.as("kubestep-executor-plugin").plugin("--loglevel=debug")
	r.phase()
}

func (r *playedAgent) phase() string {
	request := fmt.Sprintf(`{"workflow": {"metadata": {"name": "wf", "namespace": %q, "uid": %q}}, "template": %s}`, r.ns, r.agent.workflow, r.filledIn())
	_, reply := r.agent.send("the-token", request)
	return reply.Get("node.phase").Str
}

func (r *playedAgent) answers(phase string) {
	r.eventually("a final answer", func() bool { return r.phase() != "Running" })
	r.equal("the step's phase", r.phase(), phase)
}

func (r *playedAgent) stop() {
	r.agent.logs("waiting for").signal(syscall.SIGTERM).exits(0).wasAllowedEverything()
}

func (r *playedAgent) retries() {
	r.answers("Failed")
	r.attempt++
	r.phase()
}

func (r *playedAgent) losesItsPod() {
	r.stop()
	r.start()
	r.agent.logs("reattached")
}

func (r *playedAgent) losesItsPodInSight() {
	r.attempt++
	r.losesItsPod()
}

func (r *playedAgent) shutsDown(strategy string) {
	r.patch("workflows", "wf", "spec: {shutdown: "+strategy+"}")
	r.stop()
}

func (r *playedAgent) isDeleted() {
	r.delete("workflows", "wf")
	r.stop()
}

func (r *playedAgent) ends(phase string) {
	if r.agent.isRunning() {
		r.answers(phase)
		r.stop()
	}
}
