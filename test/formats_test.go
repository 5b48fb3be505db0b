package test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/kubestep/kubestep/internal/shim"
	"github.com/kubestep/kubestep/step"
)

// The files in testdata/formats-N were written by a release, and never change. A new format gets a new folder.
func (e *env) frozen(name string) (path, content string) {
	path, err := filepath.Abs(filepath.Join("testdata", name))
	e.must(err)
	data, err := os.ReadFile(path)
	e.must(err)
	return path, strings.TrimSuffix(string(data), "\n")
}

func TestFrozenStepsKeepTheirIdentityAndName(t *testing.T) {
	e := newEnv(t)
	_, identities := e.frozen("formats-1/identities.json")
	for _, file := range []string{"step.yaml", "job.yaml"} {
		path, _ := e.frozen("formats-1/" + file)
		result := e.start("", "run", path, "--dry-run=client").exits(0).result
		want := gjson.Get(identities, gjson.Escape(file))
		e.equal("the identity and the name", result.Identity+" "+result.Objects[0].Name, want.Get("identity").Str+" "+want.Get("name").Str)
	}
}

func TestFrozenResultIsReplayedIntoTheSameAnnotations(t *testing.T) {
	e := newEnv(t).idlePod("step")
	path, _ := e.frozen("formats-1/step.yaml")
	_, result := e.frozen("formats-1/result.json")
	e.write("out/result.json", result)
	e.exec("", kubestep, "await", "out").exits(0)
	e.equal("the result", e.start("", "run", path, "--outputs-dir", "out").logs("has run already").exits(0).stdout.String(), result+"\n")
	for _, name := range []string{"outputs", "result"} {
		_, want := e.frozen("formats-1/annotation-" + name + ".json")
		e.equal("the annotation "+name, annotation(e.get("pods", "step"), "kubestep.io/"+name), want)
	}

	var marked step.OutputValues
	_, text := e.frozen("formats-1/marked-outputs.json")
	e.must(json.Unmarshal([]byte(text), &marked))
	e.equal("marked outputs", marked.Parameters, []step.OutputValue{{Name: "stdout", Value: "\xff\x00"}, {Name: "stderr", Value: "a", Secret: true}})
}

func TestFrozenRevisionsAreCarriedForwardWhole(t *testing.T) {
	e := newEnv(t)
	_, revisions := e.frozen("formats-1/annotation-revisions.json")
	e.post("widgets", widget("name: w, annotations: {kubestep.io/revisions: '"+revisions+"'}"))
	e.act("create", widget("name: w"), "--if-exists", "recreate").exits(0)
	e.contains("the annotation", annotation(e.get("widgets", "w"), "kubestep.io/revisions"), strings.TrimSuffix(revisions, "}")+`,"3":{"status":"unfinished"`)
}

// A result is repeated only for the same identity and checksHash, so this freezes those too.
func TestFrozenResultsAreRepeatedWhole(t *testing.T) {
	e := newEnv(t)
	for _, name := range []string{
		"formats-1/command", "formats-2/release", "formats-2/wait", "formats-2/restart", "formats-2/cronjob", "formats-2/job", "formats-2/called-off",
	} {
		path, _ := e.frozen(name + ".yaml")
		_, result := e.frozen(name + "-result.json")
		e.write(name+"/result.json", result)
		repeat := e.start("", "run", path, "--outputs-dir", name).logs("has run already").exits(int(gjson.Get(result, "exitCode").Int()))
		e.equal("the result of "+name, repeat.stdout.String(), result+"\n")
	}
}

func TestFrozenTrailersAreRead(t *testing.T) {
	e := newEnv(t)
	for name, files := range map[string][]shim.File{
		"formats-1/command": nil,
		"formats-2/job":     {{Path: "/etc/hostname", Content: []byte("job-dtbhf-bmxm4\n")}, {Path: "/missing", Missing: true}},
	} {
		_, log := e.frozen(name + "-log.txt")
		_, result := e.frozen(name + "-result.json")
		report, err := shim.ReadTrailer(log, gjson.Get(result, "identity").Str)
		e.must(err)
		e.equal("the trailer of "+name, report, shim.Report{
			Stdout: []byte(`["frozen"]`), Stderr: []byte("no newline"), StdoutSize: 10, StderrSize: 10, Files: files,
		})
	}
}

func TestFrozenRulesAreReadWhole(t *testing.T) {
	e := newEnv(t)
	path, rules := e.frozen("formats-2/rules.yaml")
	printed := e.exec("", kubestep, "kinds", "Widget", "--rules", path, "-o", "json").exits(0).stdout.String()
	e.equal("the entry", e.toJSON(printed), e.toJSON(strings.Replace(rules, "finished: true", `finished: "true"`, 1)))
	e.post("widgets", "{apiVersion: test.kubestep.io/v1, kind: Widget, metadata: {name: w}, spec: {size: 2, colour: red}}")
	e.start("", "wait", "widget/w", "--rules", path).exits(1, "spec.size is 2", "red")
}

func TestFrozenChecksumSaysWhoseTheOutputsFileIs(t *testing.T) {
	e := newEnv(t)
	_, text := e.frozen("formats-2/outputs.env")
	_, checksum := e.frozen("formats-2/outputs-checksum.txt")
	e.write("outputs.env", text+"\n")
	args := []string{"--output-param=other={.metadata.name}", "--outputs-file=outputs.env", "--outputs-format=dotenv"}
	e.act("create", widget("name: w"), args...).exits(5, "left as it is")
	e.write(".outputs.env.kubestep", checksum+"\n")
	e.act("create", widget("name: w"), args...).exits(0)
	e.equal("the file", e.read("outputs.env"), "other=w\n")
}
