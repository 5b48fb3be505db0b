package shim

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"
)

// pipeGrace is how long a process that the command left behind may hold its pipes open.
const pipeGrace = time.Second

// startPiped starts the command. Call drain when it has ended, to pass on all that it wrote. os/exec's own copying
// either waits for processes in the background, or with WaitDelay, drops what a slow reader has not taken.
func startPiped(command *exec.Cmd, stdout, stderr io.Writer) (drain func(), err error) {
	var pipes []*os.File
	var copying sync.WaitGroup
	for end, to := range map[*io.Writer]io.Writer{&command.Stdout: stdout, &command.Stderr: stderr} {
		from, into, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		defer into.Close()
		*end, pipes = into, append(pipes, from)
		copying.Go(func() { pump(from, to) })
	}
	return func() {
		for _, pipe := range pipes {
			_ = pipe.SetReadDeadline(time.Now().Add(pipeGrace)) // it may be closed already
		}
		copying.Wait()
	}, command.Start()
}

func pump(from *os.File, to io.Writer) {
	const largestPipe = 1 << 20
	defer from.Close()
	if _, err := io.Copy(to, from); !errors.Is(err, os.ErrDeadlineExceeded) {
		return
	}
	rest := make([]byte, largestPipe) // so that one read takes all that the command left in the pipe
	_ = from.SetReadDeadline(time.Now().Add(pipeGrace))
	n, _ := from.Read(rest)
	_, _ = to.Write(rest[:n]) // a broken log shows as a missing trailer
}
