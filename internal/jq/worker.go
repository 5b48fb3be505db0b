package jq

import (
	"encoding/json"
	"errors"
	"io"
	"runtime/debug"
	"time"

	"github.com/kubestep/kubestep/internal/redact"
)

// workerMemory is how much a worker may grow. The largest object decodes to about a third of it.
const workerMemory = 96 << 20

// task and report are the lines between a process and its worker.
type task struct {
	Filter, Input string
	Within        time.Duration
}

type report struct {
	// Text holds all results. It is bytes, since a string of jq need not be UTF-8.
	Text    []byte
	Results []span
	Failure *failure
}

type failure struct {
	Message string
	IsLimit bool
}

func (f *failure) Error() string { return f.Message }

func (f *failure) Is(target error) bool { return f.IsLimit && target == ErrLimit }

type span struct {
	End      int
	IsString bool `json:",omitempty"`
}

// Serve is the whole life of a worker: it runs tasks until its input ends, or until one takes too much memory.
func Serve(in io.Reader, out io.Writer) error {
	debug.SetMemoryLimit(workerMemory * 3 / 4) // so that garbage alone does not end it
	if err := limitMemory(workerMemory); err != nil {
		return err
	}
	tasks, reports := json.NewDecoder(in), json.NewEncoder(out)
	for {
		var t task
		if err := tasks.Decode(&t); err != nil {
			return err
		}
		if err := reports.Encode(t.run()); err != nil {
			return err
		}
	}
}

func (t task) run() (r report) {
	// Each result also counts for its span, which bounds a program that gives empty strings for ever.
	const spanSize, mostErrorText = 16, 4 << 10
	program, err := Compile(t.Filter)
	if err == nil {
		err = program.runHere(NewInput(t.Input), t.Within, func(result Result) error {
			if len(r.Text)+len(result.Text)+len(r.Results)*spanSize > MaxText {
				return ErrTooLong
			}
			r.Text = append(r.Text, result.Text...)
			r.Results = append(r.Results, span{len(r.Text), result.IsString})
			return nil
		})
	}
	if err != nil {
		r.Failure = &failure{redact.Shorten(err.Error(), mostErrorText), errors.Is(err, ErrLimit)}
	}
	return r
}

func (r report) replay(yield func(Result) error) error {
	start := 0
	for _, result := range r.Results {
		if err := yield(Result{Text: string(r.Text[start:result.End]), IsString: result.IsString}); err != nil {
			return err
		}
		start = result.End
	}
	if r.Failure == nil {
		return nil
	}
	return r.Failure
}
