// Command image writes an image tarball without Docker.
//
//	image FILE NAME ARCH=BINARY...   kubestep, for one or more architectures
//	image FILE NAME                  this machine's static busybox
package main

import (
	"log"
	"os"
	"strings"

	"github.com/kubestep/kubestep/hack/oci"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: image FILE NAME [ARCH=BINARY...]")
	}
	var images []oci.Image
	keep := func(image oci.Image, err error) {
		if err != nil {
			log.Fatal(err)
		}
		images = append(images, image)
	}
	for _, pair := range os.Args[3:] {
		arch, binary, _ := strings.Cut(pair, "=")
		keep(oci.Kubestep(arch, binary))
	}
	if images == nil {
		keep(oci.Busybox())
	}
	if err := oci.Write(os.Args[1], os.Args[2], images...); err != nil {
		log.Fatal(err)
	}
}
