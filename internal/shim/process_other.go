//go:build !unix

package shim

import (
	"os"
	"os/exec"
)

// The shim runs in Linux pods. This file lets the rest of the binary build everywhere.

var forwarded = []os.Signal{os.Interrupt}

func isolate(*exec.Cmd) {}

func forward(process *os.Process, _ os.Signal) { _ = process.Kill() }

func reapOrphans(*os.Process) {}
