package outputs

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/client-go/util/jsonpath"

	"github.com/kubestep/kubestep/internal/async"
	"github.com/kubestep/kubestep/internal/jq"
)

// jsonPath is kept as text, because running a parsed template changes it.
type jsonPath string

func compileJSONPath(text string) (jsonPath, error) {
	if err := jq.CheckLength(text); err != nil {
		return "", fmt.Errorf("jsonPath: %w", err)
	}
	if (text[0] == '.' || text[0] == '$') && !strings.Contains(text, "{") {
		text = "{" + text + "}"
	}
	parsed, err := jsonpath.Parse("", text)
	if err == nil {
		err = checkWords(parsed.Root)
	}
	if err != nil {
		return "", fmt.Errorf("jsonPath: position %d: %w", failingAction(text)+1, err)
	}
	return jsonPath(text), nil
}

// checkWords finds what the parser lets through and the evaluator would refuse, after the step has acted.
func checkWords(root *jsonpath.ListNode) error {
	depth := 0
	for _, action := range root.Nodes {
		list, isList := action.(*jsonpath.ListNode)
		if !isList {
			continue
		}
		for _, node := range list.Nodes {
			word, isWord := node.(*jsonpath.IdentifierNode)
			switch {
			case !isWord:
			case word.Name == "range":
				depth++
			case word.Name != "end":
				return fmt.Errorf("unknown word %q; a field starts with a dot, as in {.%[1]s}, and filters with | need jqFilter", word.Name)
			case depth == 0:
				return errors.New("{end} has no {range}")
			default:
				depth--
			}
		}
	}
	return nil
}

// failingAction finds the offset of the first {...} that is wrong, since the parser's errors name no place.
func failingAction(text string) int {
	start := max(strings.IndexByte(text, '{'), 0)
	for end := start; end < len(text); end++ {
		if text[end] != '}' {
			continue
		}
		if parsed, err := jsonpath.Parse("", text[:end+1]); err == nil && checkWords(parsed.Root) == nil {
			start = end + 1 + max(strings.IndexByte(text[end+1:], '{'), 0)
		}
	}
	return start
}

// evaluate abandons a template that takes too long, since the evaluator cannot be stopped.
func (j jsonPath) evaluate(ctx context.Context, from *snapshot) (evaluation, error) {
	ctx, stop := context.WithTimeoutCause(ctx, jq.MaxTime, fmt.Errorf("the jsonPath ran past the limit of %s", jq.MaxTime))
	defer stop()
	return async.Call(ctx, func() (evaluation, error) {
		value, missing, err := j.run(from)
		return evaluation{value, missing}, err
	})
}

func (j jsonPath) run(from *snapshot) (value string, missing bool, err error) {
	defer func() { // the evaluator panics on some templates and data, such as a null inside a filter
		if cause := recover(); cause != nil {
			value, missing, err = "", false, fmt.Errorf("the jsonPath does not fit the object: %v", cause)
		}
	}()
	template := jsonpath.New("").AllowMissingKeys(true)
	data, err := from.forJSONPath()
	if err == nil {
		err = template.Parse(string(j))
	}
	if err != nil {
		return "", false, err
	}
	results, err := template.FindResults(data)
	if err != nil {
		return "", strings.Contains(err.Error(), "out of bounds"), err
	}
	var text boundedText
	missing = true
	for _, matches := range results {
		for _, match := range matches {
			missing = missing && (!match.IsValid() || match.Kind() == reflect.Interface && match.IsNil())
		}
		if err := template.PrintResults(&text, matches); err != nil {
			return "", false, err
		}
	}
	return text.String(), missing, nil
}

type boundedText struct{ text strings.Builder }

func (b *boundedText) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > jq.MaxText {
		return 0, jq.ErrTooLong
	}
	return b.text.Write(p)
}

func (b *boundedText) String() string { return b.text.String() }
