package step_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubestep/kubestep/step"
)

func TestAWholeNumberMayBeWrittenAsADecimal(t *testing.T) {
	for text, want := range map[string]int{"2": 2, "2.0": 2, "1e3": 1000, "'2.0'": 2, "2.5": 0, "1e30": 0, "NaN": 0, "Inf": 0, "two": 0} {
		s, err := step.Parse([]byte("job: {parallelism: "+text+"}"), nil)
		if want == 0 && (err == nil || !strings.Contains(err.Error(), "is not a whole number")) || want > 0 && (err != nil || s.Job.Parallelism != want) {
			t.Errorf("%s gives %+v, %v", text, s.Job, err)
		}
	}
}

func TestLoadTakesPathsRelativeToTheFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "step.yaml")
	load := func(text string) (step.Step, error) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return step.Load(path, nil)
	}
	s, err := load("job: {copyIn: [{from: in, to: remote}], copyOut: [{from: remote, to: /out}]}")
	if err != nil || s.Job.CopyIn[0] != (step.Copy{From: filepath.Join(dir, "in"), To: "remote"}) || s.Job.CopyOut[0].To != "/out" {
		t.Errorf("got %+v, %v", s.Job, err)
	}
	if _, err := load("{\n// a job\n\"job\": {}}"); err == nil || !strings.HasPrefix(err.Error(), path+": line 2: JSON has no comments") {
		t.Errorf("got %v", err)
	}
}
