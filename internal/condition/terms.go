package condition

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/itchyny/gojq"
	"github.com/tidwall/gjson"

	"github.com/kubestep/kubestep/internal/jq"
)

// Term is one comparison with the value that it saw.
type Term struct {
	Text  string
	Seen  string
	Holds bool
}

func (t Term) String() string { return fmt.Sprintf("%s (saw %s)", t.Text, t.Seen) }

type node interface {
	// holds evaluates the node, and records each of its terms in e.
	holds(e *evaluation) bool
}

// evaluation is one object under one condition.
type evaluation struct {
	*object
	terms  []Term
	failed *string // why ready() fails the step
	err    error
}

func (e *evaluation) record(text, seen string, holds bool) bool {
	e.terms = append(e.terms, Term{Text: text, Seen: seen, Holds: holds})
	return holds
}

type group struct {
	anyOf    bool
	operands []node
}

// holds does not stop early, so that every term can be explained.
func (g *group) holds(e *evaluation) bool {
	count := 0
	for _, operand := range g.operands {
		if operand.holds(e) {
			count++
		}
	}
	return count == len(g.operands) || g.anyOf && count > 0
}

const (
	seenNothing = "no such field"
	seenHidden  = "a Secret's value"
)

type pathTerm struct {
	text, path string
	test       test
}

func (t pathTerm) holds(e *evaluation) bool {
	value := gjson.Get(e.json, t.path)
	present := value.Exists()
	if t.test.operator <= opAbsent && isQuery(t.path) && value.Raw == "[]" {
		present = false
	}
	seen := brief(value.Raw)
	switch {
	case !present:
		seen = seenNothing
	case e.isSecret() && !isPublicInSecret(t.path):
		seen = seenHidden
	}
	return e.record(t.text, seen, t.test.holds(value.String(), present, func(a, b string) bool { return a == b }))
}

func isQuery(path string) bool { return strings.Contains(path, ")#") || strings.Contains(path, "]#") }

// isPublicInSecret leaves out annotations, because last-applied-configuration repeats the data.
func isPublicInSecret(path string) bool {
	return path == "type" || path == "metadata.name" || strings.HasPrefix(path, "metadata.labels.")
}

func brief(text string) string {
	const most = 200
	if len(text) <= most {
		return strings.Clone(text) // a slice would keep the whole object alive
	}
	return strings.ToValidUTF8(text[:most], "") + "... (" + strconv.Itoa(len(text)) + " bytes)"
}

type conditionTerm struct {
	text, name string
	test       test
}

func (t conditionTerm) holds(e *evaluation) bool {
	found := e.condition(t.name)
	switch {
	case !found.exists:
		return e.record(t.text, "no such condition among "+brief(cmp.Or(e.inStatus("conditions.#.type").Raw, "[]")), false)
	case found.stale:
		return e.record(t.text, found.String(), false)
	}
	return e.record(t.text, found.String(), t.test.holds(found.status, true, strings.EqualFold))
}

type readyTerm struct{}

func (readyTerm) holds(e *evaluation) bool {
	state, why := e.readiness()
	if state == Failed {
		e.failed = &why
	}
	return e.record("ready()", why, state == Met)
}

type jqTerm struct {
	text    string
	program *jq.Program
}

// holds needs at least one result, and every result to be true. An error on this version of the object, such as
// iterating over a list that is not there yet, only means "not yet".
func (t jqTerm) holds(e *evaluation) bool {
	errNotTrue := errors.New("not true")
	seen, holds := "no result", false
	input, err := jq.Decode([]byte(e.json))
	if err == nil {
		err = t.program.Run(input, func(result any) error {
			holds, seen = result == true, gojq.Preview(result)
			if _, isBool := result.(bool); !isBool && e.isSecret() {
				seen = seenHidden
			}
			if !holds {
				return errNotTrue
			}
			return nil
		})
	}
	switch {
	case err == nil || errors.Is(err, errNotTrue):
	case errors.Is(err, jq.ErrLimit):
		holds, e.err = false, err
	case e.isSecret():
		holds, seen = false, "an error, withheld because it may quote the Secret"
	default:
		holds, seen = false, "the error: "+brief(err.Error())
	}
	return e.record(t.text, seen, holds)
}
