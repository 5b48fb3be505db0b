package test

import (
	"strings"
	"testing"

	"github.com/kubestep/kubestep/step"
)

func TestWaitAgreesWithKubectlWait(t *testing.T) {
	e := newEnv(t)
	for name, ready := range map[string]string{"up": "True", "down": "False"} {
		e.post("widgets", widget("name: "+name+", labels: {state: "+name+"}"))
		e.setStatus(name, `{phase: `+name+`, count: 3, conditions: [{type: Ready, status: "`+ready+`"}]}`)
	}
	e.post("configmaps", configMap("name: c", "k: v"))
	manifest := e.write("up.yaml", "---\n"+widget("name: up"))
	// A line that must fail checks once, so that it costs no time.
	for line, succeeds := range map[string]bool{
		"widget/up --for=condition=Ready":                                               true,
		"wg up --for condition=ready=true --timeout=-1s":                                true,
		"widget/down --for=condition=Ready=false --timeout=0":                           true,
		"widget/down --for=condition=Ready --timeout=0":                                 false,
		"widget/down --for=condition=Ready --timeout=1s":                                false,
		"widget/up --for=condition=Other=False --timeout=0":                             false,
		"widgets -l state=up --for=condition=Ready":                                     true,
		"widgets --field-selector metadata.name=up --for=condition=Ready":               true,
		"widgets -l state=none --for=condition=Ready":                                   false,
		"widgets --all --for=condition=Ready --timeout=0":                               false,
		"widgets --all --for=jsonpath={.status.count}=3":                                true,
		"widgets --for=condition=Ready":                                                 false,
		"-f " + manifest + " --for=jsonpath=.status.phase=up":                           true,
		`widget/up --for=jsonpath={.status.conditions[?(@.type=="Ready")].status}=True`: true,
		"widget/up configmap/c --for=jsonpath={.metadata.uid}":                          true,
		"widget/up --for=jsonpath={.status.absent} --timeout=0":                         false,
		"widget/up --for=jsonpath={.status}=up":                                         false,
		"widget/absent --for=condition=Ready":                                           false,
		"widget/absent --for=delete":                                                    true,
		"widgets -l state=none --for=delete":                                            true,
		"widget/up --for=delete --timeout=0":                                            false,
		"widget/up --for=create":                                                        true,
		"widget/absent --for=create --timeout=1s":                                       false,
		"widget/up --for=ready":                                                         false,
	} {
		args := append([]string{"wait"}, strings.Fields(line)...)
		ours := e.start("", args...)
		_, err := admin.Kubectl("", append([]string{"--namespace", e.ns}, args...)...)
		if code := ours.wait(); (err == nil) != succeeds || (code == 0) != succeeds {
			t.Errorf("wait %s: kubectl gave %v, and kubestep %d: %s", line, err, code, ours.result.Message)
		}
	}
}

func TestWaitFollowsChangesAndStopsAtAFailure(t *testing.T) {
	e := newEnv(t)
	wait := func(args ...string) *process {
		return e.start("", append([]string{"wait", "widget/w", "--timeout=3m"}, args...)...)
	}
	created := wait("--for=create", "--for=jsonpath={.status.phase}=Up").logs("to appear")
	e.post("widgets", widget("name: w"))
	complete, ready, deleted := wait("--for=condition=Complete").logs("waiting"), wait().logs("ready()"), wait("--for=delete").logs("until it is gone")
	e.setStatus("w", `{phase: Up, conditions: [{type: Failed, status: "True", message: out of disk}]}`)
	created.exits(0)
	complete.exits(1, "out of disk").because(step.ReasonWorkloadFailed)
	ready.exits(1, "out of disk")
	wait("--for=condition=Failed").exits(0)
	e.delete("widgets", "w")
	deleted.exits(0)
}
