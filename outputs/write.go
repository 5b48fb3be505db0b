package outputs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/kubestep/kubestep/internal/async"
)

// writeFile makes files that all may read, because the next container often runs as another user.
func writeFile(ctx context.Context, path, content string) (err error) {
	switch info, statErr := os.Lstat(path); {
	case statErr == nil && !info.Mode().IsRegular():
		err = writeThrough(ctx, path, content)
	case statErr == nil && info.Size() == int64(len(content)) && holds(path, content): // so a replay needs no room
	default:
		err = replaceFile(path, content)
		// A file that is mounted by itself can be written but not replaced.
		mounted := errors.Is(err, syscall.EBUSY) || errors.Is(err, syscall.EROFS) || errors.Is(err, fs.ErrPermission)
		if mounted && os.WriteFile(path, []byte(content), 0o644) == nil {
			err = nil
		}
	}
	if err != nil {
		return fmt.Errorf("could not write %s: %w", path, err)
	}
	return nil
}

func holds(path, content string) bool {
	data, err := os.ReadFile(path)
	return err == nil && string(data) == content
}

// writeThrough is for a link or a device, such as /dev/stdout. It may be a pipe that nobody reads, so its time is its own.
func writeThrough(ctx context.Context, path, content string) error {
	const patience = 5 * time.Second
	ctx, stop := context.WithTimeoutCause(context.WithoutCancel(ctx), patience, errors.New("nobody reads it"))
	defer stop()
	_, err := async.Call(ctx, func() (struct{}, error) { return struct{}{}, os.WriteFile(path, []byte(content), 0o644) })
	return err
}

func replaceFile(path, content string) error {
	temporary, err := writeTemporary(filepath.Dir(path), content)
	if err != nil {
		return err
	}
	err = os.Rename(temporary, path)
	if err != nil {
		_ = os.Remove(temporary)
	}
	return err
}

// writeTemporary makes the folder if it is missing, and leaves nothing in it if it fails.
func writeTemporary(folder, content string) (path string, err error) {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(folder, "..kubestep-") // no output's name starts with ".."
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(content)
	err = errors.Join(err, file.Close(), os.Chmod(file.Name(), 0o644))
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return file.Name(), err
}
