// Package jq runs jq programs with no access to the environment or to files, within limits.
package jq

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/itchyny/gojq"
)

// MaxLength bounds the text of any expression: jq, JSONPath or a condition.
const MaxLength = 16 << 10

// MaxTime bounds one evaluation of any expression.
const MaxTime = 5 * time.Second

// MaxText bounds the text of a result, and of all of one evaluation's together. It is above the size of any one object.
const MaxText = 16 << 20

// ErrLimit marks a program that was stopped, as opposed to one that failed on its input.
var ErrLimit = errors.New("past the limit")

// Program is a compiled filter. It is safe for concurrent use.
type Program struct {
	filter string
	code   *gojq.Code
}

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
	return &Program{filter, code}, nil
}

// Run calls yield with each result until yield returns an error.
func (p *Program) Run(input *Input, yield func(Result) error) error {
	if workers := isolation.Load(); workers != nil {
		return workers.run(p.filter, input.json, yield)
	}
	return p.runHere(input, MaxTime, yield)
}
