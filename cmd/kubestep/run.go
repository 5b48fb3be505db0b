package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubestep/kubestep/internal/document"
	"github.com/kubestep/kubestep/internal/flags"
	"github.com/kubestep/kubestep/step"
)

func newRun() *cobra.Command {
	var source stepSource
	command := &cobra.Command{
		Use:   "run STEP.yaml",
		Short: "Run a step file",
		Long:  "Run a step file: an Argo resource template plus optional fields, in YAML or JSON. - is standard input.\nFlags win over the file.",
		Example: `  kubestep run migrate.yaml --input image=db-tools:4
  kubestep run migrate.yaml --timeout 5m --outputs-dir out
  kubestep run --inline '{resource: {action: get, flags: [service, web]}}'`,
	}
	source.addFlags(command.Flags())
	return stepCommand(command, flags.AnyAction, source.load)
}

// stepSource holds the flags that say where a step comes from.
type stepSource struct {
	inline string
	inputs []string
}

func (s *stepSource) addFlags(set *pflag.FlagSet) {
	set.StringArrayVar(&s.inputs, "input", nil, "A declared input's value as `NAME=VALUE`. Repeatable.")
	set.StringVar(&s.inline, "inline", "", "The step's text, in place of a file.")
}

func (s *stepSource) load(ctx context.Context, args, entries []string) (loaded step.Step, err error) {
	inputs := map[string]string{}
	for _, pair := range s.inputs {
		name, value, paired := strings.Cut(pair, "=")
		if inputs[name] = value; !paired {
			return loaded, errors.New("--input takes NAME=VALUE")
		}
	}
	switch {
	case s.inline != "" && len(args) == 0:
		loaded, err = step.Parse([]byte(s.inline), inputs)
	case s.inline != "" || len(args) != 1:
		err = fmt.Errorf("give one step, as a file with no -f before it, - for standard input, or --inline; "+
			"values go in --input NAME=VALUE; got %d arguments", len(args))
	case args[0] == "-":
		var data []byte
		if data, err = document.ReadFile(ctx, "-", os.Stdin); err == nil {
			loaded, err = step.Parse(data, inputs)
		}
	default:
		loaded, err = step.LoadContext(ctx, args[0], inputs)
	}
	if err == nil {
		_, err = flags.Resolve(loaded)
	}
	if err == nil {
		flags.Override(loaded, entries...)
	}
	return loaded, err
}
