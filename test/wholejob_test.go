package test

import (
	"strings"
	"testing"

	"github.com/kubestep/kubestep/step"
)

// jobOf starts a job step with these fields, and a manifest with these in its spec and in its pod's.
func (e *env) jobOf(fields, spec, pod string) *process {
	return e.step("{job: {" + fields + " manifest: {apiVersion: batch/v1, kind: Job, spec: {" + spec + " template: {spec: {terminationGracePeriodSeconds: 1, " + pod + "}}}}}}")
}

func TestSideContainerRunsOnceAndOrphansAreReaped(t *testing.T) {
	e := podEnv(t)
	p := e.jobOf("logs: true,", "", `containers: [
  {name: main, image: "busybox:1.37", command: [sh, -c, "(sleep 0.1 &); sleep 4; while ps -o stat | grep -q Z; do sleep 1; done"]},
  {name: side, image: "busybox:1.37", command: [sh, -c, "echo seeding; exit 1"],
   livenessProbe: {exec: {command: ["false"]}, periodSeconds: 1, failureThreshold: 1}}]`).exits(0)
	e.equal("runs of the side container", strings.Count(strings.Join(p.logOf("side"), " "), "seeding"), 1)
}

func TestSideContainerThatNeverStartsFailsTheStep(t *testing.T) {
	podEnv(t).jobOf("", "", `containers: [{name: main, image: "busybox:1.37", command: ["true"]},
  {name: db, image: "busybox:1.37", command: [postgress], startupProbe: {tcpSocket: {port: 5432}, periodSeconds: 1, failureThreshold: 2}}]`).
		exits(3, "db did not pass its startup probe", "executable file not found").because(step.ReasonCommandNotRun)
}

func TestFailedJobOfSeveralPodsGivesTheFailedPodsOutput(t *testing.T) {
	podEnv(t).jobOf("", "completionMode: Indexed, completions: 2, backoffLimit: 9, backoffLimitPerIndex: 0,",
		`containers: [{name: main, image: "busybox:1.37", command: [sh, -c, 'echo shard $JOB_COMPLETION_INDEX; sleep 1; [ $JOB_COMPLETION_INDEX = 1 ]']}]`).
		exits(1).because(step.ReasonCommandFailed).gives("stdout", "shard 0\n", "exitCode", "1")
}

func TestTerminationMessageQuotesNoSecretScript(t *testing.T) {
	e := podEnv(t)
	e.post("secrets", "{metadata: {name: s}, stringData: {k: canary-123}}")
	run := func(timeout string) *process {
		return e.jobOf("stepId: x, scripts: [{secretKeyRef: {name: s, key: k}}], timeout: "+timeout+",", "backoffLimit: 9,",
			`containers: [{name: main, image: "busybox:1.37", command: [sh], terminationMessagePolicy: FallbackToLogsOnError}]`)
	}
	run("1h").logs("1 failed").kill()
	p := run("5s").exits(4, "exited with code 127")
	e.lacks("the output", p.stdout.String()+p.stderr.String(), "canary", "::kubestep:")
}
