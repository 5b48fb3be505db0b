package jq

import (
	"context"
	"errors"
	"fmt"
	"runtime/metrics"
	"time"

	"github.com/itchyny/gojq"
)

// maxHeapGrown is of the whole process, so only a worker measures one program alone.
const maxHeapGrown = 256 << 20

func (p *Program) runHere(input *Input, within time.Duration, yield func(Result) error) error {
	value, err := input.decoded()
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(context.Background())
	defer stop(nil)
	// Nearly every program ends before the watchdog starts, and so pays for one timer only.
	defer time.AfterFunc(10*time.Millisecond, func() { watchdog(ctx, within, stop) }).Stop()

	values := p.code.RunWithContext(ctx, value)
	for {
		next, more := values.Next()
		if !more {
			return nil
		}
		if err, failed := next.(error); failed {
			if halt, ok := errors.AsType[*gojq.HaltError](err); ok && halt.Value() == nil {
				return nil
			}
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return err
		}
		result, err := resultOf(next)
		if err == nil {
			err = yield(result)
		}
		if err != nil {
			return err
		}
	}
}

func watchdog(ctx context.Context, within time.Duration, stop context.CancelCauseFunc) {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	heap := func() uint64 {
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	start, deadline := heap(), time.Now().Add(within)
	for ctx.Err() == nil {
		time.Sleep(5 * time.Millisecond)
		switch {
		case time.Now().After(deadline):
			stop(errTime(within))
		case heap() > start+maxHeapGrown:
			stop(errMemory(maxHeapGrown))
		}
	}
}

func errTime(limit time.Duration) error { return fmt.Errorf("jq ran %w of %s", ErrLimit, limit) }

func errMemory(limit int) error {
	return fmt.Errorf("jq's memory grew %w of %d MiB", ErrLimit, limit>>20)
}
