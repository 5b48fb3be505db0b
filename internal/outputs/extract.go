// Package outputs takes output parameters from one snapshot, and saves results: one file per sink.
package outputs

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubestep/kubestep/internal/redact"
	"github.com/kubestep/kubestep/step"
)

// maxValue is above the size of any one object, and of what any sink but a file can hold.
const maxValue = 16 << 20

var errTooLong = fmt.Errorf("the value is longer than the limit of %d MiB", maxValue>>20)

// expression is a JSONPath template or a jq filter.
type expression interface {
	// evaluate also reports whether the value is missing or null.
	evaluate(from *snapshot) (value string, missing bool, err error)
}

type output struct {
	name     string
	from     expression // nil for a literal
	fallback *string
	log      *redact.Log
}

// Set is a step's checked outputs. It is safe for concurrent use.
type Set []output

// Compile checks names and expressions.
func Compile(declared []step.Output, log *redact.Log) (Set, error) {
	var set Set
	names := map[string]bool{}
	for _, d := range declared {
		compiled, err := compile(d, log)
		if err == nil && names[d.Name] {
			err = errors.New("it is declared twice")
		}
		if err != nil {
			return nil, fmt.Errorf("output %q: %w", d.Name, err)
		}
		names[d.Name], set = true, append(set, compiled)
	}
	return set, nil
}

func compile(d step.Output, log *redact.Log) (compiled output, err error) {
	switch from := d.ValueFrom; {
	case len(validation.IsConfigMapKey(d.Name)) > 0 || strings.EqualFold(d.Name, ResultName):
		err = errors.New("a name has letters, digits, -, _ and . only, and is not " + ResultName)
	case (d.Value == nil) == (from == nil):
		err = errors.New("it needs one of value and valueFrom")
	case from == nil:
		compiled.fallback = d.Value
	case (from.JSONPath == "") == (from.JQFilter == ""):
		err = errors.New("valueFrom needs one of jsonPath and jqFilter")
	case from.JQFilter != "":
		compiled.fallback = from.Default
		compiled.from, err = compileJQ(from.JQFilter)
	default:
		var template jsonPath
		if template, err = compileJSONPath(from.JSONPath); err == nil && !strings.Contains(string(template), "{") {
			log.Warnf("output %q: the jsonPath has no braces, so it is literal text; did you mean {.%s}?", d.Name, template)
		}
		compiled.from, compiled.fallback = template, from.Default
	}
	compiled.name, compiled.log = d.Name, log
	return compiled, err
}

// ReadsObject reports whether any output needs the object.
func (s Set) ReadsObject() bool {
	return slices.ContainsFunc(s, func(o output) bool { return o.from != nil })
}

// Extract evaluates every output over the objects' JSON: over the one object, or over a List of them. With no
// object and no List, each output is its default. An output that fails is left out, and named in the error.
func (s Set) Extract(objects []string, asList bool) ([]step.OutputValue, error) {
	from := newSnapshot(objects, asList)
	var parameters []step.OutputValue
	var failures []error
	for _, o := range s {
		parameter, err := o.extract(from)
		if err != nil {
			failures = append(failures, fmt.Errorf("output %q: %w", o.name, err))
			continue
		}
		parameters = append(parameters, parameter)
	}
	return parameters, errors.Join(failures...)
}

func (o output) extract(from *snapshot) (step.OutputValue, error) {
	parameter, missing := step.OutputValue{Name: o.name}, true
	var err error
	if o.from != nil && from.json != "" {
		if parameter.Value, missing, err = o.from.evaluate(from); missing && err == nil && o.fallback == nil {
			o.log.Warnf("the output %q found no value; check its path, or give it a default", o.name)
		}
	}
	switch {
	case missing && o.fallback != nil:
		return step.OutputValue{Name: o.name, Value: *o.fallback}, nil
	case from.disguised == nil || o.from == nil:
		return parameter, err
	case err != nil:
		return parameter, errors.New("the expression failed; the error is withheld, because it may quote the Secret")
	}
	// A value depends on a Secret's data if other data gives another value, however it was computed.
	parameter.Secret = !o.gives(parameter.Value, from.disguised)
	return parameter, nil
}

func (o output) gives(value string, from *snapshot) bool {
	other, _, err := o.from.evaluate(from)
	return err == nil && other == value
}
