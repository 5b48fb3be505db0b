package workflow

import (
	"iter"
	"slices"
	"strings"

	"github.com/kubestep/kubestep/executor"
	"github.com/kubestep/kubestep/step"
)

// probes put an expression into a step that is otherwise valid.
var probes = map[string]func(s *step.Step, text string){
	"successCondition": func(s *step.Step, text string) { s.Resource.SuccessCondition = text },
	"failureCondition": func(s *step.Step, text string) { s.Resource.FailureCondition = text },
	"--output-param":   func(s *step.Step, text string) { s.Resource.Flags = append(s.Resource.Flags, "--output-param="+text) },
	"jsonPath": func(s *step.Step, text string) {
		s.Outputs.Parameters = []step.Output{{Name: "o", ValueFrom: &step.ValueFrom{JSONPath: text}}}
	},
	"jqFilter": func(s *step.Step, text string) {
		s.Outputs.Parameters = []step.Output{{Name: "o", ValueFrom: &step.ValueFrom{JQFilter: text}}}
	},
}

// parsable looks for values with which an expression parses. If there are none, the mistake is in the rest of it,
// and the text that gives the parser's truest complaint is returned.
func parsable(kind, text string) string {
	// "$0" keeps the word. The others are a number, a status, a path, an operator, nothing, and a named output.
	guesses := []string{"$0", "1", "True", ".$0", "==", "", "$0=.a"}
	const most = 400
	tried := 0
	parses := func(choose func(i int) string) (string, bool) {
		i := -1
		filled := standIns().ReplaceAllStringFunc(text, func(word string) string {
			i++
			return strings.ReplaceAll(choose(i), "$0", word)
		})
		s := step.Step{Resource: &step.Resource{Action: step.Get, Flags: []string{"configmap/a"}}}
		probes[kind](&s, filled)
		tried++
		return filled, executor.New(executor.Config{}).Check(s) == nil
	}
	for _, guess := range guesses {
		if filled, ok := parses(func(int) string { return guess }); ok {
			return filled
		}
	}
	sizes := slices.Repeat([]int{len(guesses)}, len(standIns().FindAllString(text, -1)))
	for picks := range combinations(sizes) {
		if filled, ok := parses(func(i int) string { return guesses[picks[i]] }); ok {
			return filled
		}
		if tried > most {
			break
		}
	}
	if kind == "jsonPath" {
		return text
	}
	// A number fits more places than a word does. Its length keeps the positions in the message near the truth.
	return standIns().ReplaceAllStringFunc(text, func(word string) string { return strings.Repeat("1", len(word)) })
}

// combinations yields every way to pick one index below each size: first all zeros, then those that differ from
// that in one place, then in two, and so on.
func combinations(sizes []int) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		picks := make([]int, len(sizes))
		var open []int
		for i, size := range sizes {
			if size > 1 {
				open = append(open, i)
			}
		}
		var vary func(open []int, changes int) bool
		vary = func(open []int, changes int) bool {
			if changes == 0 {
				return yield(picks)
			}
			for n, i := range open[:len(open)-changes+1] {
				for picks[i] = 1; picks[i] < sizes[i]; picks[i]++ {
					if !vary(open[n+1:], changes-1) {
						return false
					}
				}
				picks[i] = 0
			}
			return true
		}
		for changes := 0; changes <= len(open) && vary(open, changes); {
			changes++
		}
	}
}
