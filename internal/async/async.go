// Package async runs calls aside: one that takes no context, such as a read of a pipe, or many at once.
package async

import "context"

// Call returns what call returns, or the cause of ctx if that ends first. The call is then left to run by itself.
func Call[T any](ctx context.Context, call func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		value, err := call()
		done <- outcome{value, err}
	}()
	select {
	case o := <-done:
		return o.value, o.err
	case <-ctx.Done():
		var none T
		return none, context.Cause(ctx)
	}
}
