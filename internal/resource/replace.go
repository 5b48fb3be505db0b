package resource

import (
	"context"

	"github.com/kubestep/kubestep/step"
)

func (c *Client) replace(ctx context.Context, a *Action, t Target) (Object, error) {
	keepLastApplied(t.doc, a.SaveConfig)
	switch {
	case a.IsClientDryRun():
		return c.imagined(t.Kind, t.doc).as(step.OutcomeReplaced), nil
	case a.Force:
		return c.replaceByForce(ctx, a, t)
	}
	// A resourceVersion in the manifest is the user's lock, and a conflict with it is final.
	locked := t.doc.GetResourceVersion() != ""
	for range maxRaces {
		if !locked {
			live, err := c.Read(ctx, t.Ref)
			if err != nil {
				return Object{}, err
			}
			t.doc.SetResourceVersion(live.Version)
		}
		object, err := c.send(ctx, a.write("update", t.Ref, encode(t.doc.Object)))
		if locked || !hasReason(err, "Conflict") {
			return object.as(step.OutcomeReplaced), conflictHint(err)
		}
	}
	return Object{}, lostRaces("replace", t.Ref)
}

func (c *Client) replaceByForce(ctx context.Context, a *Action, t Target) (Object, error) {
	live, err := c.Read(ctx, t.Ref)
	if isNotFound(err) {
		if live, err = c.createOnce(ctx, a, t.Ref, t.doc); err == nil && live.JSON == "" {
			err = lostRaces("replace", t.Ref)
		}
	}
	switch {
	case err != nil || live.Outcome != "":
		return live, err
	case a.owns(live) && !live.Deleting():
		return live.as(step.OutcomeReattached), nil
	}
	return c.recreate(ctx, a, live, t.doc)
}
