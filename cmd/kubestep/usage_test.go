package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestHelpGroupsEveryCommand(t *testing.T) {
	root := newRoot("kubestep")
	grouped, rest, _ := strings.Cut(root.UsageString(), "Additional Commands:")
	for _, command := range root.Commands() {
		section := grouped
		if command.Name() == "version" {
			section = rest
		}
		if !slices.Contains(captures(`(?m)^  ([a-z]+) {2,}`, section), command.Name()) {
			t.Errorf("%s is not in its place:\n%s", command.Name(), root.UsageString())
		}
	}
}

func TestHelpShowsCommonFlagsFirstAndEveryFlagOnce(t *testing.T) {
	for _, command := range newRoot("kubestep").Commands() {
		usage := command.UsageString()
		if !strings.Contains(usage, "Process flags:") { // a short list, in cobra's form
			continue
		}
		shown := captures(`(?m)^  (?:-\w, | {4})--([a-z-]+)`, usage)
		common := strings.Fields(commonFlags[command.Name()])
		if len(common) == 0 || !slices.Equal(shown[:len(common)], common) {
			t.Errorf("%s shows %q, which does not start with its common flags %q", command.Name(), shown, common)
		}
		var all []string
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden {
				all = append(all, flag.Name)
			}
		})
		if slices.Sort(shown); !slices.Equal(shown, all) {
			t.Errorf("%s shows %q, and has %q", command.Name(), shown, all)
		}
	}
}
