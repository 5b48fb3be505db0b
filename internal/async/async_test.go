package async

import (
	"context"
	"errors"
	"io"
	"testing"
)

func TestCallReturnsWhatTheCallDoes(t *testing.T) {
	got, err := Call(t.Context(), func() (int, error) { return 7, io.EOF })
	if got != 7 || !errors.Is(err, io.EOF) {
		t.Errorf("got %d, %v", got, err)
	}
}

func TestCallGivesUpWithTheCause(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	got, err := Call(ctx, func() (int, error) {
		cancel(io.ErrClosedPipe)
		<-t.Context().Done()
		return 7, nil
	})
	if got != 0 || !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %d, %v", got, err)
	}
}
