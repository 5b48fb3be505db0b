package test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/kubestep/kubestep/step"
)

// The files in testdata/formats-N were written by a release, and never change. A new format gets a new folder.
func (e *env) frozen(name string) (path, content string) {
	path, err := filepath.Abs(filepath.Join("testdata", "formats-1", name))
	e.must(err)
	data, err := os.ReadFile(path)
	e.must(err)
	return path, strings.TrimSuffix(string(data), "\n")
}

func TestFrozenStepsKeepTheirIdentityAndName(t *testing.T) {
	e := newEnv(t)
	_, identities := e.frozen("identities.json")
	for _, file := range []string{"step.yaml", "job.yaml"} {
		path, _ := e.frozen(file)
		result := e.start("", "run", path, "--dry-run=client").exits(0).result
		want := gjson.Get(identities, gjson.Escape(file))
		e.equal("the identity and the name", result.Identity+" "+result.Objects[0].Name, want.Get("identity").Str+" "+want.Get("name").Str)
	}
}

func TestFrozenResultIsReplayedIntoTheSameAnnotations(t *testing.T) {
	e := newEnv(t).idlePod("step")
	path, _ := e.frozen("step.yaml")
	_, result := e.frozen("result.json")
	e.write("out/result.json", result)
	e.exec("", kubestep, "await", "out").exits(0)
	e.equal("the result", e.start("", "run", path, "--outputs-dir", "out").logs("has run already").exits(0).stdout.String(), result+"\n")
	for _, name := range []string{"outputs", "result"} {
		_, want := e.frozen("annotation-" + name + ".json")
		e.equal("the annotation "+name, annotation(e.get("pods", "step"), "kubestep.io/"+name), want)
	}

	var marked step.OutputValues
	_, text := e.frozen("marked-outputs.json")
	e.must(json.Unmarshal([]byte(text), &marked))
	e.equal("marked outputs", marked.Parameters, []step.OutputValue{{Name: "stdout", Value: "\xff\x00"}, {Name: "stderr", Value: "a", Secret: true}})
}

func TestFrozenRevisionsAreCarriedForwardWhole(t *testing.T) {
	e := newEnv(t)
	_, revisions := e.frozen("annotation-revisions.json")
	e.post("widgets", widget("name: w, annotations: {kubestep.io/revisions: '"+revisions+"'}"))
	e.act("create", widget("name: w"), "--if-exists", "recreate").exits(0)
	e.contains("the annotation", annotation(e.get("widgets", "w"), "kubestep.io/revisions"), strings.TrimSuffix(revisions, "}")+`,"3":{"status":"unfinished"`)
}
