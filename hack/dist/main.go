// Command dist packs built binaries into release archives, and writes their checksums.
//
//	dist FOLDER VERSION   reads FOLDER/build/OS_ARCH/kubestep[.exe]
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: dist FOLDER VERSION")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(folder, version string) error {
	binaries, _ := filepath.Glob(filepath.Join(folder, "build", "*", "kubestep*")) // the pattern is valid
	if len(binaries) == 0 {
		return fmt.Errorf("no binaries in %s/build", folder)
	}
	for _, binary := range binaries {
		pack, extension := packTar, ".tar.gz"
		if strings.HasSuffix(binary, ".exe") {
			pack, extension = packZip, ".zip"
		}
		var archive bytes.Buffer
		name := fmt.Sprintf("kubestep_%s_%s%s", version, filepath.Base(filepath.Dir(binary)), extension)
		if err := pack(&archive, []string{binary, "README.md"}); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(folder, name), archive.Bytes(), 0o644); err != nil {
			return err
		}
	}
	var sums []byte
	released, _ := filepath.Glob(filepath.Join(folder, "kubestep_*"))
	for _, path := range released {
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(content), filepath.Base(path))
	}
	return os.WriteFile(filepath.Join(folder, "checksums.txt"), sums, 0o644)
}

// stamp makes archives reproducible. It is the earliest time that zip can hold.
func stamp() time.Time { return time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC) }

func packTar(to io.Writer, paths []string) error {
	packer := gzip.NewWriter(to)
	archive := tar.NewWriter(packer)
	err := each(paths, func(info os.FileInfo) (io.Writer, error) {
		return archive, archive.WriteHeader(&tar.Header{Name: info.Name(), Size: info.Size(), Mode: int64(info.Mode().Perm()), ModTime: stamp()})
	})
	return errors.Join(err, archive.Close(), packer.Close())
}

func packZip(to io.Writer, paths []string) error {
	archive := zip.NewWriter(to)
	err := each(paths, func(info os.FileInfo) (io.Writer, error) {
		return archive.CreateHeader(&zip.FileHeader{Name: info.Name(), Method: zip.Deflate, Modified: stamp()})
	})
	return errors.Join(err, archive.Close())
}

func each(paths []string, entry func(os.FileInfo) (io.Writer, error)) error {
	for _, path := range paths {
		info, statErr := os.Stat(path)
		content, readErr := os.ReadFile(path)
		if err := errors.Join(statErr, readErr); err != nil {
			return err
		}
		to, err := entry(info)
		if err != nil {
			return err
		}
		if _, err := to.Write(content); err != nil {
			return err
		}
	}
	return nil
}
