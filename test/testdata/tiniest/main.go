// Command tiniest is the only file of a test image. It prints its arguments, or with "cat" a file.
package main

import (
	"fmt"
	"os"
)

func main() {
	if len(os.Args) == 3 && os.Args[1] == "cat" {
		content, err := os.ReadFile(os.Args[2])
		if err != nil {
			panic(err)
		}
		os.Stdout.Write(content)
		return
	}
	fmt.Printf("%q", os.Args[1:])
	fmt.Fprint(os.Stderr, "no newline")
}
