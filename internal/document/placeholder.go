package document

import (
	"encoding/json"
	"regexp"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
)

// Inputs maps declared input names to their values.
type Inputs map[string]string

// Unicode keeps these two code points for a program's internal use. They stand in for the braces of a
// placeholder while YAML is parsed, so that an unquoted one is text and not a mapping.
const hiddenOpen, hiddenClose = "\ufdd0", "\ufdd1"

var placeholder = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\{\{( *inputs\.parameters\.([\w.-]+) *)\}\}`)
})

func hide(text string) string {
	return placeholder().ReplaceAllString(text, hiddenOpen+"${1}"+hiddenClose)
}

var hidden = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(hiddenOpen + `( *inputs\.parameters\.[\w.-]+ *)` + hiddenClose)
})

func reveal(text string) string {
	if !strings.Contains(text, hiddenOpen) {
		return text
	}
	return hidden().ReplaceAllString(text, "{{${1}}}")
}

// Use is one placeholder in a text.
type Use struct {
	Name       string
	Start, End int
}

// Uses lists the placeholders in text, declared or not.
func Uses(text string) []Use {
	if !strings.Contains(text, "{{") {
		return nil
	}
	var uses []Use
	for _, at := range placeholder().FindAllStringSubmatchIndex(text, -1) {
		uses = append(uses, Use{Name: text[at[4]:at[5]], Start: at[0], End: at[1]})
	}
	return uses
}

// Replace puts spell's text in the place of each declared placeholder. Values are not searched again.
func (in Inputs) Replace(text string, spell func(use Use, value string) (string, error)) (string, error) {
	if len(in) == 0 {
		return text, nil
	}
	var out strings.Builder
	done := 0
	for _, use := range Uses(text) {
		value, declared := in[use.Name]
		if !declared {
			continue
		}
		spelled, err := spell(use, value)
		if err != nil {
			return "", err
		}
		if out.Len()+len(spelled) > MaxBytes {
			return "", ErrTooLarge
		}
		out.WriteString(text[done:use.Start])
		out.WriteString(spelled)
		done = use.End
	}
	return out.String() + text[done:], nil
}

// Fill replaces each declared placeholder with its value as it is.
func (in Inputs) Fill(text string) (string, error) {
	return in.Replace(text, func(_ Use, value string) (string, error) { return value, nil })
}

// Whole returns the value of a text that is one declared placeholder and nothing else.
func (in Inputs) Whole(text string) (string, bool) {
	uses := Uses(text)
	if len(uses) != 1 || uses[0].Start != 0 || uses[0].End != len(text) {
		return "", false
	}
	value, declared := in[uses[0].Name]
	return value, declared
}

// IsNumberOrBool reports whether text is a number or a boolean as JSON spells them, so that 007 and yes stay text.
func IsNumberOrBool(text string) bool {
	if text == "true" || text == "false" {
		return true
	}
	return text != "" && strings.Trim(text, "0123456789+-.eE") == "" && json.Valid([]byte(text))
}

// Text writes node as YAML that Parse reads back the same, unquoted placeholders included.
func Text(node *yaml.Node) (string, error) {
	text, err := yaml.Marshal(detach(node))
	return reveal(string(text)), err
}

func detach(node *yaml.Node) *yaml.Node {
	out := &yaml.Node{Kind: node.Kind, Tag: node.Tag, Value: node.Value, Style: node.Style & yaml.TaggedStyle}
	if node.Kind == yaml.ScalarNode {
		if node.Style&^yaml.TaggedStyle != 0 || strings.Contains(node.Value, "\n") {
			out.Style |= yaml.DoubleQuotedStyle
		} else {
			out.Value = hide(node.Value)
		}
	}
	for _, child := range node.Content {
		out.Content = append(out.Content, detach(child))
	}
	return out
}
