package rbac

import (
	"context"

	"github.com/kubestep/kubestep/step"
)

// Survey lists all that a run of the step may ask of the cluster. It changes nothing, and never follows the step's
// connection flags. With nil for kinds, it asks no cluster and notes what it has to guess.
type Survey func(ctx context.Context, s step.Step, kinds *Kinds) (Needs, error)

// Surveyor is a type that embeds a Survey, as executor.Executor does. Its method is private, so that a public type can
// be one and keep this package out of its API.
type Surveyor interface{ survey() Survey }

func (s Survey) survey() Survey { return s }

// NeedsOf runs the Survey that the surveyor embeds.
func NeedsOf(ctx context.Context, by Surveyor, s step.Step, kinds *Kinds) (Needs, error) {
	return by.survey()(ctx, s, kinds)
}
