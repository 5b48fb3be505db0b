package oci

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
)

// Kubestep is the image that the Dockerfile describes, with this machine's CA certificates.
func Kubestep(arch, binary string) (Image, error) {
	const certificates = "/etc/ssl/certs/ca-certificates.crt"
	for _, source := range []string{os.Getenv("SSL_CERT_FILE"), certificates, "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"} {
		if _, err := os.Stat(source); err == nil {
			return Image{
				Arch: arch,
				Files: []File{
					{Path: certificates, Source: source},
					{Path: "/usr/local/bin/kubestep", Source: binary},
					{Path: "/usr/local/bin/argoexec", Link: "kubestep"},
				},
				Config: Config{User: "65532:65532", Env: []string{"PATH=/usr/local/bin"}, Entrypoint: []string{"kubestep"}},
			}, nil
		}
	}
	return Image{}, errors.New("found no CA certificates; name a bundle in SSL_CERT_FILE")
}

// Busybox is an image of the static busybox on PATH, for workloads in tests and demos.
func Busybox() (Image, error) {
	binary, err := exec.LookPath("busybox")
	if err != nil {
		return Image{}, fmt.Errorf("install a static busybox (Debian: busybox-static): %w", err)
	}
	applets, err := exec.Command(binary, "--list").Output()
	image := Image{
		Arch: runtime.GOARCH, Files: []File{{Path: "/bin/busybox", Source: binary}, {Path: "/tmp"}},
		Config: Config{Env: []string{"PATH=/usr/local/bin:/bin"}, Cmd: []string{"sleep", "2147483647"}},
	}
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			image.Files = append(image.Files, File{Path: "/bin/" + applet, Link: "busybox"})
		}
	}
	return image, err
}
