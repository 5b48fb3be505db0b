package shim

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFilesAreReadWholeOrNotAtAll(t *testing.T) {
	folder := t.TempDir()
	paths := []string{folder, filepath.Join(folder, "absent")}
	for i, size := range []int{maxFileBytes - 1, 2, 1} {
		paths = append(paths, filepath.Join(folder, string(rune('a'+i))))
		if err := os.WriteFile(paths[len(paths)-1], make([]byte, size), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	files := readFiles(paths)
	for i, want := range []struct {
		size    int
		missing bool
		failure string
	}{{0, false, "not a regular file"}, {0, true, ""}, {maxFileBytes - 1, false, ""}, {0, false, "has 2 bytes"}, {1, false, ""}} {
		got := files[i]
		if len(got.Content) != want.size || got.Missing != want.missing || (got.Failure == "") != (want.failure == "") || !strings.Contains(got.Failure, want.failure) {
			t.Errorf("%s: %d bytes, missing %t, failure %q", got.Path, len(got.Content), got.Missing, got.Failure)
		}
	}
}
