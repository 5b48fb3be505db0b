package test

import (
	"testing"

	"github.com/tidwall/gjson"

	"github.com/kubestep/kubestep/step"
)

// inFrozenNamespace moves to the namespace that is part of the frozen steps' identities. It is emptied and not deleted,
// so that the next run need not wait for its name.
func (e *env) inFrozenNamespace(name string) *env {
	moved := *e
	moved.ns = name
	moved.apply("{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}")
	empty := func() { moved.kubectl("", "delete", "widgets,deployments,cronjobs,jobs,pods", "--all") }
	empty()
	e.Cleanup(empty)
	return &moved
}

// restore puts a frozen object back, and returns its name.
func (e *env) restore(file string) string {
	_, object := e.frozen(file)
	e.kubectl(object, "create", "-f", "-")
	return gjson.Get(object, "metadata.name").Str
}

func (e *env) runFrozen(file string, args ...string) *process {
	path, _ := e.frozen(file)
	return e.start("", append([]string{"run", path}, args...)...)
}

func TestFrozenObjectsOfTheFirstReleaseAreFoundAgain(t *testing.T) {
	e := podEnv(t).inFrozenNamespace("formats")
	name := e.restore("formats-1/step-object.json")
	e.runFrozen("formats-1/step.yaml").exits(0).did(step.OutcomeReattached).gives("name", name)
	name = e.restore("formats-1/command-object.json")
	e.runFrozen("formats-1/command.yaml").exits(0).did(step.OutcomeReattached).gives("stdout", `["frozen"]`)
	e.equal("the Jobs", e.names("jobs"), []string{name})
}

func TestFrozenAnnotationsOfTheSecondReleaseKeepTheirMeaning(t *testing.T) {
	e := newEnv(t).inFrozenNamespace("formats-2")
	e.restore("formats-2/restart-object.json")
	e.runFrozen("formats-2/restart.yaml").exits(0).did(step.OutcomeUnchanged)

	e.restore("formats-2/cronjob-source.json")
	name := e.restore("formats-2/cronjob-object.json")
	frozen := e.get("jobs", name).Get("metadata.annotations").Raw
	e.runFrozen("formats-2/cronjob.yaml").exits(0).did(step.OutcomeReattached)
	e.delete("jobs", name)
	e.with("POD_NAME=step", "POD_NAMESPACE="+e.ns).runFrozen("formats-2/cronjob.yaml", "--annotation-key=").exits(0).did(step.OutcomeCreated)
	e.equal("the annotations of a new Job", e.get("jobs", name).Get("metadata.annotations").Raw, frozen)

	_, job := e.frozen("formats-2/job-object.json")
	e.post("jobs", e.edited(job, `"suspend": false`, `"suspend": true`))
	e.runFrozen("formats-2/job.yaml").exits(1, "lost its pod job-dtbhf-bmxm4").did(step.OutcomeReattached)

	name = e.restore("formats-2/called-off-object.json")
	e.runFrozen("formats-2/called-off.yaml").exits(4, "timed out after 3s").did(step.OutcomeReattached)
	e.patch("jobs", name, `metadata: {annotations: {kubestep.io/command-succeeded: "true"}}`)
	again := e.runFrozen("formats-2/called-off.yaml", "--if-exists=recreateIfFailed", "--timeout=30s")
	again.wait()
	again.did(step.OutcomeReattached)
}
