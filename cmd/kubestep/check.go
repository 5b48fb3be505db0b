package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/kubestep/kubestep/executor"
	"github.com/kubestep/kubestep/internal/document"
	"github.com/kubestep/kubestep/internal/outputs"
	"github.com/kubestep/kubestep/internal/redact"
	"github.com/kubestep/kubestep/step"
)

func newCheck() *cobra.Command {
	var (
		source stepSource
		logs   logging
		object string
	)
	output := format{showValues: true}
	command := &cobra.Command{
		Use:   "check STEP.yaml",
		Short: "Check a step without a cluster",
		Long:  "Check a step without a cluster, and exit with 0 or 5. With --object, also show the result that a saved\nobject would give, and explain each term.",
		Example: `  kubestep check migrate.yaml
  kubectl get job migrate-x7k2p -o json | kubestep check migrate.yaml --object -`,
		RunE: func(command *cobra.Command, args []string) error {
			logger, _ := logs.logger()
			checker := executor.New(executor.Config{Log: logger, Stdin: os.Stdin})
			result := step.Result{Phase: step.PhaseSucceeded, Reason: step.ReasonValid, Message: "the step is valid"}
			s, err := source.load(command.Context(), args, nil)
			switch {
			case err != nil:
			case object == "":
				if err = checker.Check(s); err == nil && !output.isJSON() {
					fmt.Fprintln(console.out, result.Message)
					return nil
				}
			default:
				var saved []byte
				if saved, err = document.ReadFile(command.Context(), object, os.Stdin); err == nil {
					result = checker.Preview(s, saved)
				}
			}
			if err != nil {
				result = step.Result{Phase: step.PhaseError, Reason: step.ReasonInvalid, Message: err.Error(), ExitCode: exitInvalid}
			}
			if output.print(result, outputs.Audience{Log: redact.NewLog(logger)}, logger); result.Reason == step.ReasonInvalid {
				return exit(exitInvalid)
			}
			return nil
		},
	}
	source.addFlags(command.Flags())
	logs.addFlags(command.Flags())
	output.addFlag(command.Flags())
	command.Flags().StringVar(&object, "object", "", "A saved object to judge, in YAML or JSON. - is standard input.")
	return command
}
