//go:build unix

package shim

import (
	"os"
	"os/exec"
	"syscall"
)

var forwarded = []os.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2}

// isolate gives the command a process group, so that a signal also reaches the children of a script.
func isolate(command *exec.Cmd) { command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

func forward(process *os.Process, received os.Signal) {
	_ = syscall.Kill(-process.Pid, received.(syscall.Signal)) // it may have ended just now
}
