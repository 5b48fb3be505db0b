package jq

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
)

// ErrTooLong is the ErrLimit of MaxText.
var ErrTooLong error = &failure{fmt.Sprintf("the value is longer than the limit of %d MiB", MaxText>>20), true}

// Input is JSON that is decoded at most once, however many programs read it.
type Input struct {
	json    string
	decoded func() (any, error)
}

// NewInput decodes nothing yet.
func NewInput(json string) *Input {
	return &Input{json, sync.OnceValues(func() (any, error) { return Decode(json) })}
}

// Decode parses JSON. Numbers keep every digit.
func Decode(text string) (any, error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var value any
	err := decoder.Decode(&value)
	return value, err
}

// Result is one value that a program gives.
type Result struct {
	// Text is a string as it is, and any other value as compact JSON.
	Text     string
	IsString bool
}

// Is reports that the result is the literal true, false or null.
func (r Result) Is(literal string) bool { return !r.IsString && r.Text == literal }

// JSON quotes a string.
func (r Result) JSON() string {
	if !r.IsString {
		return r.Text
	}
	quoted, _ := json.Marshal(r.Text) // no string fails
	return string(quoted)
}

func resultOf(value any) (Result, error) {
	if room := MaxText; !fits(value, &room, 0) {
		return Result{}, ErrTooLong
	}
	if text, isString := value.(string); isString {
		return Result{Text: text, IsString: true}, nil
	}
	encoded, err := json.Marshal(value)
	return Result{Text: string(encoded)}, err
}

// fits measures a value before it is encoded: shared parts let a small value in memory encode to terabytes.
func fits(value any, room *int, depth int) bool {
	const maxDepth = 10000
	*room--
	if *room < 0 || depth > maxDepth {
		return false
	}
	switch value := value.(type) {
	case string:
		*room -= len(value)
	case []any:
		for _, item := range value {
			if !fits(item, room, depth+1) {
				return false
			}
		}
	case map[string]any:
		for key, item := range value {
			*room -= len(key)
			if !fits(item, room, depth+1) {
				return false
			}
		}
	}
	return *room >= 0
}
