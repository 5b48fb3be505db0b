package outputs

import (
	"context"
	"encoding/json"
	"path/filepath"

	"github.com/kubestep/kubestep/step"
)

// Tekton writes outputs as results, and refuses what Tekton would refuse with a less helpful message.
type Tekton struct {
	Audience
	// File gets all outputs as one JSON object, for a Task whose result names are fixed.
	File string
	// Dir gets one file per output, for a Task that declares each as a result.
	Dir   string
	Limit int
}

// Publish counts bytes as Tekton's termination message holds them: JSON inside JSON, beside entries of its own.
func (t Tekton) Publish(_ context.Context, result step.Result) error {
	const tektonsOwn, perEntry = 150, len(`{"key":"","value":,"type":1},`)
	parameters := t.Visible(result.Outputs.Parameters, "Tekton's results")
	files, all := map[string]string{}, map[string]string{}
	for _, parameter := range parameters {
		if all[parameter.Name] = AsText(parameter, t.Log); t.Dir != "" {
			files[filepath.Join(t.Dir, parameter.Name)] = all[parameter.Name]
		}
	}
	if t.File != "" {
		files[t.File] = JSON(all, "")
	}
	size := tektonsOwn
	for path, content := range files {
		escaped, _ := json.Marshal(content) // a string always encodes
		size += perEntry + len(filepath.Base(path)) + len(escaped)
	}
	if size > t.Limit {
		return &TooLargeError{Sink: "Tekton's results (--tekton-limit)", Size: size, Limit: t.Limit, Parameters: parameters}
	}
	for path, content := range files {
		if err := writeAtomically(path, content); err != nil {
			return err
		}
	}
	return nil
}
