package outputs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/kubestep/kubestep/step"
)

// ResultName is the file in an outputs folder that appears last, and so says that the others are there.
const ResultName = "result.json"

// Dir writes one file per output, and then the result.
type Dir string

// Publish makes the folder if it is missing.
func (d Dir) Publish(ctx context.Context, result step.Result) error {
	if err := d.Clear(ctx); err != nil {
		return err
	}
	for _, parameter := range result.Outputs.Parameters {
		if err := writeAtomically(filepath.Join(string(d), parameter.Name), parameter.Value); err != nil {
			return err
		}
	}
	return File(d.Place()).Publish(ctx, result)
}

// Check makes the folder, and makes sure that it takes files.
func (d Dir) Check() error {
	probe := filepath.Join(string(d), "..kubestep-probe")
	if err := cmp.Or(os.MkdirAll(string(d), 0o755), os.WriteFile(probe, nil, 0o644)); err != nil {
		return fmt.Errorf("the outputs folder cannot be written; in a pod, mount a volume there: %w", err)
	}
	_ = os.Remove(probe) // another step may have been first
	return nil
}

// Place is the path of the result.
func (d Dir) Place() string { return filepath.Join(string(d), ResultName) }

// Recall returns the result in the folder. The error wraps fs.ErrNotExist if there is none.
func (d Dir) Recall(context.Context) (step.Result, error) {
	var result step.Result
	path := d.Place()
	data, err := os.ReadFile(path)
	if err != nil {
		return result, err
	}
	// A file that lacks its exit code must not read as exit code 0.
	if json.Unmarshal(data, &result) != nil || result.Phase == "" || (result.Phase == step.PhaseSucceeded) != (result.ExitCode == 0) {
		return step.Result{}, fmt.Errorf("%s is not a kubestep result", path)
	}
	return result, nil
}

// Clear removes an earlier result and its outputs, so that nobody takes them for this step's.
func (d Dir) Clear(ctx context.Context) error {
	old, err := d.Recall(ctx)
	if err != nil {
		return nil //nolint:nilerr // without a result, nothing here is known to be kubestep's
	}
	names := []string{ResultName}
	for _, parameter := range old.Outputs.Parameters {
		names = append(names, filepath.Base(parameter.Name))
	}
	for _, name := range names {
		if err := os.Remove(filepath.Join(string(d), name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// File writes the result as JSON.
type File string

// Publish replaces the file in one move.
func (f File) Publish(_ context.Context, result step.Result) error {
	return writeAtomically(string(f), JSON(result, "  ")+"\n")
}

// writeAtomically makes files that all may read, because the next container often runs as another user.
func writeAtomically(path, content string) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return os.WriteFile(path, []byte(content), 0o644) // a link or a device, such as /dev/stdout
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return fmt.Errorf("could not write %s: %w", path, err)
	}
	err := replaceFile(path, content)
	// A file that is mounted by itself can be written but not replaced.
	mounted := errors.Is(err, syscall.EBUSY) || errors.Is(err, syscall.EROFS) || errors.Is(err, fs.ErrPermission)
	if err != nil && (!mounted || os.WriteFile(path, []byte(content), 0o644) != nil) {
		return fmt.Errorf("could not write %s: %w", path, err)
	}
	return nil
}

func replaceFile(path, content string) error {
	temporary, err := os.CreateTemp(filepath.Dir(path), "..kubestep-") // no output's name starts with ".."
	if err != nil {
		return err
	}
	_, err = temporary.WriteString(content)
	if err = errors.Join(err, temporary.Close(), os.Chmod(temporary.Name(), 0o644)); err == nil {
		err = os.Rename(temporary.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temporary.Name())
	}
	return err
}
