package shim

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/kubestep/kubestep/internal/tail"
)

// notRunCode is what a shell gives for a command that it cannot find.
const notRunCode = 127

// run is the container's first process.
func run(spec Spec, g gate, argv []string) int {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, forwarded...)
	stdout, stderr := &tail.Buffer{Limit: spec.OutputLimit}, &tail.Buffer{Limit: spec.OutputLimit}
	runner := runner{signals: signals, stdout: io.MultiWriter(os.Stdout, stdout), stderr: io.MultiWriter(os.Stderr, stderr)}

	var status Status
	if spec.Gate == 0 {
		status = runner.all(spec, argv)
	} else {
		status = g.guard(spec, signals, func() Status { return runner.all(spec, argv) })
	}

	if spec.Side {
		return runner.linger(status)
	}
	exit := status.Code
	switch {
	case status.NotRun != "":
		fmt.Fprintln(os.Stderr, "kubestep shim:", status.NotRun)
	case spec.accepts(status.Code):
		exit = 0
	case exit == 0:
		exit = 1
	}
	if spec.Nonce != "" {
		if stdout.MidLine {
			fmt.Println()
		}
		pad(os.Stderr, stderr.Lines)
		pad(os.Stdout, stdout.Lines)
		Report{
			Status: status, Exit: exit, Attended: g.has(finished),
			Stdout: stdout.Bytes(), Stderr: stderr.Bytes(), StdoutSize: stdout.Total, StderrSize: stderr.Total,
		}.write(os.Stdout, spec.Nonce)
	}
	return exit
}

func (s Spec) accepts(code int) bool {
	return slices.Contains(s.SuccessCodes, code) || len(s.SuccessCodes) == 0 && code == 0
}

type runner struct {
	signals        <-chan os.Signal
	stdout, stderr io.Writer
	// toldToStop is the signal that asked for an end, after which no further script starts.
	toldToStop os.Signal
}

// linger keeps a side container whose command has ended, because the kubelet would start it again.
func (r *runner) linger(status Status) int {
	if r.toldToStop == nil {
		fmt.Fprintln(os.Stderr, "kubestep shim: the side container's command ended with code", status.Code, status.NotRun)
		for !isStop(<-r.signals) {
			continue
		}
	}
	return 0
}

// all runs argv once, or once for each script. It starts none unless every script is there.
func (r *runner) all(spec Spec, argv []string) Status {
	if len(spec.Scripts) == 0 {
		return r.one(argv)
	}
	for _, script := range spec.Scripts {
		if _, err := os.Stat(script.Path); err != nil {
			return Status{Code: notRunCode, NotRun: script.Source + " does not exist"}
		}
	}
	var status Status
	for _, script := range spec.Scripts {
		if r.toldToStop != nil {
			return Status{Code: notRunCode, NotRun: "the container was told to stop before " + script.Source}
		}
		status = r.one(append(slices.Clone(argv), script.Path))
		if status.Script = script.Source; status.NotRun != "" || !spec.accepts(status.Code) {
			break
		}
	}
	return status
}

func (r *runner) one(argv []string) Status {
	command := exec.Command(argv[0], argv[1:]...)
	if errors.Is(command.Err, exec.ErrDot) { // the image's PATH is the user's own
		command.Err = nil
	}
	command.Stdout, command.Stderr = r.stdout, r.stderr
	command.WaitDelay = 2 * time.Second // a background process may hold the pipes open for ever
	isolate(command)
	if err := command.Start(); err != nil {
		return Status{Code: notRunCode, NotRun: err.Error()}
	}
	ended := make(chan struct{})
	go func() {
		_ = command.Wait() // the state says all
		close(ended)
	}()
	for {
		select {
		case <-time.After(time.Second):
			reapOrphans(command.Process)
		case received := <-r.signals:
			if forward(command.Process, received); isStop(received) {
				r.toldToStop = received
			}
		case <-ended:
			if wait, ok := command.ProcessState.Sys().(syscall.WaitStatus); ok && wait.Signaled() {
				return Status{Code: 128 + int(wait.Signal())}
			}
			return Status{Code: command.ProcessState.ExitCode()}
		}
	}
}

func isStop(received os.Signal) bool {
	return received == syscall.SIGTERM || received == syscall.SIGINT
}
