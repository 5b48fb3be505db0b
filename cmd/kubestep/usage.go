package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubestep/kubestep/internal/flags"
)

// groupedUsage sorts a long list of flags by what they are about.
func groupedUsage(stepFlags *pflag.FlagSet) func(*cobra.Command) error {
	return func(command *cobra.Command) error {
		titles := []string{"Step flags", "Process flags", "Connection flags"}
		groups := []*pflag.FlagSet{{}, {}, {}}
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			switch {
			case flags.IsConnection(flag.Name):
				groups[2].AddFlag(flag)
			case stepFlags.Lookup(flag.Name) != nil || slices.Contains([]string{"input", "inline", "template", "parameter", "variable"}, flag.Name):
				groups[0].AddFlag(flag)
			default:
				groups[1].AddFlag(flag)
			}
		})
		text := fmt.Sprintf("Usage:\n  %s\n\nExamples:\n%s\n", command.UseLine(), command.Example)
		for i, group := range groups {
			text += fmt.Sprintf("\n%s:\n%s", titles[i], group.FlagUsagesWrapped(120))
		}
		_, err := fmt.Fprint(command.OutOrStderr(), text)
		return err
	}
}

// choice is a flag that takes one of a few words.
type choice struct {
	value   *string
	allowed []string
}

// newChoice makes the first word the default.
func newChoice(value *string, allowed ...string) choice {
	*value = allowed[0]
	return choice{value, allowed}
}

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return "string" }

func (c choice) Set(word string) error {
	if strings.Contains(word, "=") {
		return fmt.Errorf("%q is not a format; outputs are declared with --output-param", word)
	}
	if !slices.Contains(c.allowed, word) {
		return fmt.Errorf("%q is not one of %s", word, strings.Join(c.allowed, ", "))
	}
	*c.value = word
	return nil
}
