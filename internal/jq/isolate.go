package jq

import (
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"
)

// quickTime is what a program gets at first. One that needs more starts again in the other worker, so that slow programs
// wait only for each other.
const quickTime = 200 * time.Millisecond

var isolation atomic.Pointer[workers]

// Isolate has every program from now on run in one of two other processes, where it can take no memory from this one.
// The command must call Serve. A worker starts when it is needed, and ends with this process.
func Isolate(command ...string) {
	isolation.Store(&workers{quick: worker{command: command, within: quickTime}, patient: worker{command: command, within: MaxTime}})
}

type workers struct{ quick, patient worker }

func (all *workers) run(filter, input string, yield func(Result) error) error {
	r := all.quick.ask(filter, input)
	if r.Failure != nil && r.Failure.IsLimit {
		r = all.patient.ask(filter, input)
	}
	return r.replay(yield)
}

// worker runs one program at a time.
type worker struct {
	command []string
	within  time.Duration

	mu      sync.Mutex
	process *exec.Cmd
	tasks   io.Writer
	reports *json.Decoder
}

// ask reports a worker that fails as a limit, since that must end the step and not pass for a condition that is false.
func (w *worker) ask(filter, input string) (r report) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.start(); err != nil {
		return report{Failure: &failure{fmt.Sprint("jq's process did not start: ", err), true}}
	}
	// The worker cannot stop a program within one built-in function, such as a regular expression.
	process := w.process.Process
	overdue := time.AfterFunc(w.within+time.Second, func() { _ = process.Kill() })
	err := json.NewEncoder(w.tasks).Encode(task{filter, input, w.within})
	if err == nil {
		err = w.reports.Decode(&r)
	}
	inTime := overdue.Stop()
	if err != nil || !inTime || len(r.Text) > 1<<20 { // a new one holds no buffer of that size
		w.stop()
	}
	switch {
	case err == nil:
		return r
	case inTime:
		err = errMemory(workerMemory)
	default:
		err = errTime(w.within)
	}
	return report{Failure: &failure{err.Error(), true}}
}

func (w *worker) start() error {
	if w.process != nil {
		return nil
	}
	process := exec.Command(w.command[0], w.command[1:]...)
	tasks, err := process.StdinPipe()
	if err != nil {
		return err
	}
	reports, err := process.StdoutPipe()
	if err != nil {
		return err
	}
	if err := process.Start(); err != nil {
		return err
	}
	w.process, w.tasks, w.reports = process, tasks, json.NewDecoder(reports)
	return nil
}

func (w *worker) stop() {
	_ = w.process.Process.Kill() // it may have ended already
	_ = w.process.Wait()
	w.process, w.tasks, w.reports = nil, nil, nil
}
