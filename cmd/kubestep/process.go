package main

import (
	"context"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubestep/kubestep/executor"
	"github.com/kubestep/kubestep/internal/flags"
	"github.com/kubestep/kubestep/internal/outputs"
	"github.com/kubestep/kubestep/internal/redact"
	"github.com/kubestep/kubestep/step"
)

const terminationLog = "/dev/termination-log"

// process holds the flags that are about this process and never part of a step.
type process struct {
	logging
	format format
	config executor.Config
	tekton outputs.Tekton
	hold   bool
}

func (p *process) addFlags(set *pflag.FlagSet) {
	p.logging.addFlags(set)
	p.format.addFlag(set)
	set.StringVar(&p.config.OutputsDir, "outputs-dir", "", "A folder for one file per output and result.json. A result of the same step that is there is repeated.")
	set.StringVar(&p.config.ResultFile, "result-file", "", "A file for the result as JSON.")
	set.StringVar(&p.config.ResultConfigMap, "result-configmap", "", "A ConfigMap for one key per output.")
	set.StringVar(&p.config.AnnotationKey, "annotation-key", outputs.DefaultAnnotationKey, "The pod annotation for the outputs, written when POD_NAME is set. Empty writes none.")
	set.StringVar(&p.config.TerminationLog, "termination-log", terminationLog, "A file that gets a failure's message, if it exists.")
	set.StringVar(&p.tekton.File, "tekton-result", "", "A Tekton result's path, for all outputs as one JSON object.")
	set.StringVar(&p.tekton.Dir, "tekton-results-dir", "", "Tekton's results folder, for one result per output.")
	set.IntVar(&p.tekton.Limit, "tekton-limit", 4096, "The bytes that Tekton allows for a step's results.")
	set.BoolVar(&p.config.PublishSecrets, "publish-secrets", false, "Let outputs that depend on a Secret into annotations, ConfigMaps, Tekton results and standard output.")
	set.BoolVar(&p.hold, "hold", false, "As a sidecar: publish, stay until SIGTERM, clean up then, and exit 0.")
	set.DurationVar(&p.config.ShutdownTimeout, "shutdown-timeout", 0, "The time for publishing and cleanup after a signal or a timeout. The default is 25s.")
	addShimImage(set, &p.config)
}

func addShimImage(set *pflag.FlagSet, config *executor.Config) {
	set.StringVar(&config.ShimImage, "shim-image", "", "A kubestep image, for job steps. The default is $KUBESTEP_SHIM_IMAGE, or else the image of this pod.")
	config.ShimImage = os.Getenv("KUBESTEP_SHIM_IMAGE")
}

// stepCommand makes a command that runs the step from build. The step's own flags arrive as entries for its flags
// field, so that the executor parses them once, and they win.
func stepCommand(command *cobra.Command, action step.Action, build func(stdin io.Reader, args, entries []string) (step.Step, error)) *cobra.Command {
	var p process
	stepFlags, entries := flags.Set(action)
	command.Flags().AddFlagSet(stepFlags)
	p.addFlags(command.Flags())
	command.SetUsageFunc(groupedUsage(stepFlags))
	command.RunE = func(_ *cobra.Command, args []string) error {
		return p.run(func(stdin io.Reader) (step.Step, error) { return build(stdin, args, entries()) })
	}
	// A mistake in the flags is published like any other, or `kubestep await` would wait for ever.
	command.SetFlagErrorFunc(func(_ *cobra.Command, cause error) error {
		lenient := pflag.NewFlagSet("", pflag.ContinueOnError)
		lenient.ParseErrorsAllowlist.UnknownFlags, lenient.Usage = true, func() {}
		p.addFlags(lenient)
		_ = lenient.ParseAll(os.Args[1:], func(flag *pflag.Flag, value string) error {
			_ = flag.Value.Set(value) // cause says what is wrong
			return nil
		})
		return p.run(func(io.Reader) (step.Step, error) { return step.Step{}, flags.Explain(cause, action, command.Flags()) })
	})
	return command
}

func (p *process) run(build func(stdin io.Reader) (step.Step, error)) error {
	ctx := untilSignal(func(received syscall.Signal) error { return executor.SignalError{Signal: received} })
	logger, status := p.logger()
	audience := outputs.Audience{PublishSecrets: p.config.PublishSecrets, Log: redact.NewLog(logger)}
	config := p.config
	config.Log, config.Pod, config.Stdin = logger, executor.CurrentPod(), interruptible(ctx, os.Stdin)
	config.NoAnnotation, config.OnProgress = config.AnnotationKey == "", status.update
	if p.tekton.File+p.tekton.Dir != "" {
		p.tekton.Audience = audience
		config.Sinks = append(config.Sinks, p.tekton)
	}
	config.OnPublished = func(result step.Result) {
		status.stop()
		p.format.print(result, audience, logger)
		if p.hold && ctx.Err() == nil {
			logger.Info("holding until SIGTERM")
			<-ctx.Done()
		}
	}

	var result step.Result
	if s, err := build(config.Stdin); err != nil {
		result = executor.New(config).Reject(ctx, err)
	} else {
		result = executor.New(config).Run(ctx, s)
	}
	if p.hold {
		return nil
	}
	return exit(result.ExitCode)
}

// untilSignal returns a context that the first signal cancels. Engines send SIGTERM more than once, so only a
// second Ctrl-C cuts the shutdown short.
func untilSignal(cause func(syscall.Signal) error) context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGPIPE) // a closed pipe must not end the step
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		for received := range signals {
			if received == syscall.SIGINT && ctx.Err() != nil {
				os.Exit(128 + int(syscall.SIGINT))
			}
			if received != syscall.SIGPIPE {
				cancel(cause(received.(syscall.Signal)))
			}
		}
	}()
	return ctx
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// interruptible lets a signal end a read that would block for ever.
func interruptible(ctx context.Context, source io.Reader) io.Reader {
	start := sync.OnceValue(func() io.Reader {
		reader, writer := io.Pipe()
		go func() {
			_, err := io.Copy(writer, source)
			writer.CloseWithError(err)
		}()
		context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
		return reader
	})
	return readerFunc(func(p []byte) (int, error) { return start().Read(p) })
}
