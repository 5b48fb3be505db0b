// Package jq runs jq programs with no access to the environment or to files, within limits.
package jq

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/metrics"
	"strings"
	"time"

	"github.com/itchyny/gojq"
)

// MaxLength bounds the text of any expression: jq, JSONPath or a condition.
const MaxLength = 16 << 10

// MaxTime bounds one evaluation of any expression.
const MaxTime = 5 * time.Second

const maxHeapGrown = 256 << 20

// ErrLimit marks a program that was stopped, as opposed to one that failed on its input.
var ErrLimit = errors.New("past the limit")

// Program is a compiled filter. It is safe for concurrent use.
type Program struct{ code *gojq.Code }

// CheckLength refuses an expression of more than MaxLength bytes.
func CheckLength(text string) error {
	if len(text) > MaxLength {
		return fmt.Errorf("the expression has %d bytes; the limit is %d", len(text), MaxLength)
	}
	return nil
}

// SyntaxError is a mistake at a byte offset of the filter.
type SyntaxError struct {
	Offset int
	Cause  string
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("position %d: %s", e.Offset+1, e.Cause) }

// Compile parses filter and resolves its functions.
func Compile(filter string) (*Program, error) {
	if err := CheckLength(filter); err != nil {
		return nil, err
	}
	query, err := gojq.Parse(filter)
	if parseErr, ok := errors.AsType[*gojq.ParseError](err); ok {
		return nil, &SyntaxError{Offset: max(0, parseErr.Offset-len(parseErr.Token)), Cause: parseErr.Error()}
	}
	if err != nil {
		return nil, err
	}
	code, err := gojq.Compile(query)
	if err != nil && strings.HasSuffix(err.Error(), "/0") {
		return nil, fmt.Errorf(`%w; in jq, text needs "quotes" and a field a leading dot`, err)
	}
	if err != nil {
		return nil, err
	}
	return &Program{code}, nil
}

// Decode parses JSON into a program's input. Numbers keep every digit.
func Decode(data []byte) (any, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	err := decoder.Decode(&value)
	return value, err
}

// Run calls yield with each result until yield returns an error. It does not change input.
func (p *Program) Run(input any, yield func(result any) error) error {
	ctx, stop := context.WithCancelCause(context.Background())
	defer stop(nil)
	// Nearly every program ends before the watchdog starts, and so pays for one timer only.
	defer time.AfterFunc(10*time.Millisecond, func() { watchdog(ctx, stop) }).Stop()

	results := p.code.RunWithContext(ctx, input)
	for {
		result, more := results.Next()
		if !more {
			return nil
		}
		if err, failed := result.(error); failed {
			if halt, ok := errors.AsType[*gojq.HaltError](err); ok && halt.Value() == nil {
				return nil
			}
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return err
		}
		if err := yield(result); err != nil {
			return err
		}
	}
}

func watchdog(ctx context.Context, stop context.CancelCauseFunc) {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	heap := func() uint64 {
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	start, deadline := heap(), time.Now().Add(MaxTime)
	for ctx.Err() == nil {
		time.Sleep(5 * time.Millisecond)
		switch {
		case time.Now().After(deadline):
			stop(fmt.Errorf("jq ran %w of %s", ErrLimit, MaxTime))
		case heap() > start+maxHeapGrown:
			stop(fmt.Errorf("jq's memory grew %w of %d MiB", ErrLimit, maxHeapGrown>>20))
		}
	}
}
