//go:build unix

package shim

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

var forwarded = []os.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2}

// isolate gives the command a process group, so that a signal also reaches the children of a script.
func isolate(command *exec.Cmd) { command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

func forward(process *os.Process, received os.Signal) {
	_ = syscall.Kill(-process.Pid, received.(syscall.Signal)) // it may have ended just now
}

// reapOrphans does the duty of a container's first process, which a shell in its place would have done.
func reapOrphans(except *os.Process) {
	if os.Getpid() != 1 {
		return
	}
	entries, _ := os.ReadDir("/proc") // without it, zombies stay
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid != except.Pid {
			_, _ = syscall.Wait4(pid, nil, syscall.WNOHANG, nil) // most are no children, or still run
		}
	}
}
