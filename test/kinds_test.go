package test

import (
	"net/http"
	"testing"

	"github.com/kubestep/kubestep/step"
)

func TestReadyJudgesAKindOfTheTable(t *testing.T) {
	e := newEnv(t)
	start := func(name string) *process {
		manifest := "{apiVersion: sparkoperator.k8s.io/v1beta2, kind: SparkApplication, metadata: {name: " + name + "}}"
		p := e.act("create", manifest, "--success", "ready()").logs("no status.applicationState.state")
		e.patch("sparkapplications", name+"/status", "status: {applicationState: {state: SUBMISSION_FAILED}}")
		return p.logs("is SUBMISSION_FAILED")
	}
	good, bad := start("good"), start("bad")
	e.patch("sparkapplications", "good/status", "status: {applicationState: {state: COMPLETED}}")
	e.patch("sparkapplications", "bad/status", "status: {applicationState: {state: FAILED, errorMessage: driver lost}}")
	good.exits(0)
	bad.exits(1, "is FAILED: driver lost").because(step.ReasonWorkloadFailed)
}

func TestReadyHeedsContraryEvidence(t *testing.T) {
	e := newEnv(t)
	p := e.act("create", widget("name: w"), "--success", "ready()").logs("waiting")
	e.setStatus("w", `{conditions: [{type: Ready, status: "True"}, {type: Synced, status: "False", message: update denied}]}`)
	p.logs("Ready=True, but Synced=False: update denied")
	e.setStatus("w", `{conditions: [{type: Ready, status: "True"}, {type: Synced, status: "True"}]}`)
	p.exits(0)
}

func TestReadyNamesWhatAClaimWaitsFor(t *testing.T) {
	e := newEnv(t)
	const classes = "/apis/storage.k8s.io/v1/storageclasses"
	for name, c := range map[string]struct{ mode, cause string }{
		e.ns + "-late": {"WaitForFirstConsumer", "waits for its first consumer"},
		e.ns + "-now":  {"Immediate", "waits for the provisioner example.com/absent"},
	} {
		e.do(http.MethodPost, classes, "{metadata: {name: "+name+"}, provisioner: example.com/absent, volumeBindingMode: "+c.mode+"}")
		defer e.do(http.MethodDelete, classes+"/"+name, "")
		e.act("create", "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: "+name+"}, spec: {storageClassName: "+name+
			", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}", "--success", "ready()").logs(c.cause)
	}
}

func TestReadyNamesAPausedDeployment(t *testing.T) {
	newEnv(t).act("create", `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {paused: true, selector: {matchLabels: {app: web}},
		template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: unused}]}}}}`, "--success", "ready()").logs("it is paused")
}
