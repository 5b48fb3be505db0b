package test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubestep/kubestep/step"
	"github.com/kubestep/kubestep/test/internal/cluster"
)

// runExample runs a copy of examples/NAME/step.yaml under the Role beside it.
func (e *env) runExample(name, account string, args ...string) *process {
	files, err := os.ReadDir(filepath.Join("..", "examples", name))
	e.must(err)
	for _, file := range files {
		e.write(filepath.Join(name, file.Name()), e.example(filepath.Join(name, file.Name())))
	}
	e.apply(e.example(name + "/rbac.yaml"))
	return e.as(account).start("", append([]string{"run", name + "/step.yaml"}, args...)...)
}

func TestEveryExampleIsRunByATest(t *testing.T) {
	sources, _ := filepath.Glob("*_test.go") // the pattern is valid
	var all strings.Builder
	for _, source := range sources {
		text, _ := os.ReadFile(source) // a file that cannot be read names no example
		all.Write(text)
	}
	examples, _ := filepath.Glob("../examples/*/*.yaml")
	for _, path := range examples {
		folder := filepath.Base(filepath.Dir(path))
		if !strings.Contains(all.String(), `"`+folder+"/"+filepath.Base(path)+`"`) && !strings.Contains(all.String(), `runExample("`+folder+`"`) &&
			!strings.Contains(all.String(), `"../examples/`+folder+`"`) {
			t.Errorf("no test runs %s", path)
		}
	}
}

func TestConfigMapExample(t *testing.T) {
	newEnv(t).runExample("configmap", "greeting", "--input", "who=you").exits(0).gives("loud", "HELLO, YOU")
}

func TestMigrationExample(t *testing.T) {
	e := podEnv(t)
	p := e.runExample("migration", "migrate").exits(0).logs("applied 3 migrations")
	p.gives("job", p.result.Objects[0].Name)
	e.equal("Jobs after the cleanup", e.names("jobs"), []string(nil))
}

func TestRolloutExample(t *testing.T) {
	e := podEnv(t)
	e.runExample("rollout", "rollout").exits(0).gives("ready", "2", "revision", "1")
	e.runExample("rollout", "rollout", "--input", "replicas=1").exits(0).gives("ready", "1").did(step.OutcomeConfigured)
	e.runExample("rollout", "rollout", "--input", "image=localhost:1/missing:1", "--timeout", "3s").exits(4, "ready() is false")
}

func TestSparkExample(t *testing.T) {
	e := newEnv(t)
	for _, outcome := range []step.Outcome{step.OutcomeCreated, step.OutcomeRecreated} {
		p := e.runExample("spark", "daily-report").logs("waiting for status")
		e.patch("sparkapplications", "daily-report/status", "status: {sparkApplicationId: app-1, applicationState: {state: COMPLETED}}")
		p.exits(0).did(outcome).gives("application", "app-1", "error", "none")
	}
	p := e.runExample("spark", "daily-report").logs("waiting for status")
	e.patch("sparkapplications", "daily-report/status", "status: {applicationState: {state: FAILED, errorMessage: driver lost}}")
	p.exits(1, "FAILED: driver lost").gives("error", "driver lost")
}

func TestVolumeClaimExample(t *testing.T) {
	e := newEnv(t)
	e.do(http.MethodPost, cluster.Path("persistentvolumes", "", ""),
		"{metadata: {name: "+e.ns+"}, spec: {storageClassName: "+e.ns+", accessModes: [ReadWriteOnce], capacity: {storage: 2Gi}, hostPath: {path: /unused}}}")
	defer e.do(http.MethodDelete, cluster.Path("persistentvolumes", "", e.ns), "")
	e.runExample("volume-claim", "scratch", "--input", "class="+e.ns).exits(0).gives("size", "2Gi", "claim", e.only("persistentvolumeclaims"))
}

func TestCommandExample(t *testing.T) {
	e := podEnv(t)
	e.runExample("command", "count-words").exits(0).gives("stdout", "2\n")
	e.equal("the copy", e.read("command/out/distinct.txt"), "apple\npear\n")
}
