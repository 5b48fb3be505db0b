package executor

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/kubestep/kubestep/internal/resource"
	"github.com/kubestep/kubestep/step"
)

func (r *run) runResource(ctx context.Context) ending {
	targets, awaited, err := r.resolveResource(ctx)
	if err != nil {
		return r.failure(ctx, err)
	}
	var all, chosen []resource.Snapshot
	asList := false
	for i := 0; i < len(targets) && err == nil; i++ {
		var snapshot resource.Snapshot
		snapshot, err = r.perform(ctx, r.action, targets[i])
		if all = append(all, snapshot); awaited[i] {
			chosen, asList = append(chosen, snapshot), len(chosen) > 0 || targets[i].IsCollection()
		} else if r.spec.WaitForCreation && !r.kubectl.IgnoreNotFound && slices.ContainsFunc(snapshot.Objects, isAbsent) {
			err = end(step.ReasonNoMatch, "%s does not exist, and waitForCreation covers only what waitOn chooses", targets[i].Ref)
		}
	}

	e := ending{reason: step.ReasonCompleted, summary: summarize(all)}
	switch {
	case err != nil:
		e = r.failure(ctx, err)
	case r.action.IsDryRun():
		e.reason, e.summary = step.ReasonDryRun, e.summary+" (dry run)"
	case r.action.Verb == step.Delete:
		if err := r.awaitGone(ctx, all); err != nil {
			e = r.failure(ctx, err)
		}
	case !r.rules.Empty() || r.spec.WaitForCreation || r.options.Logs:
		e = r.await(ctx, chosen, waitOptions{})
		e.asList = asList
		return e
	}
	for _, snapshot := range chosen {
		e.seen = append(e.seen, snapshot.Objects...)
	}
	e.asList = asList
	return e
}

func isAbsent(o resource.Object) bool { return o.Outcome == step.OutcomeAbsent }

// resolveResource also says which targets the conditions and the outputs see.
func (r *run) resolveResource(ctx context.Context) (targets []resource.Target, awaited []bool, err error) {
	var owner *resource.Owner
	if r.action.Verb != step.Get && r.action.Verb != step.Delete { // Argo's templates set it there too, to no effect
		if owner, err = r.owner(ctx); err != nil {
			return nil, nil, err
		}
	}
	if targets, err = r.resolve(ctx, r.action, owner); err != nil {
		return nil, nil, err
	}
	var kinds, offered []string
	for _, target := range targets {
		chosen := r.spec.WaitOn == "" || target.Matches(r.spec.WaitOn)
		if awaited = append(awaited, chosen); chosen {
			kinds = append(kinds, target.Kind.Name)
		}
		offered = append(offered, strings.TrimSuffix(target.Kind.Name+"/"+target.Name, "/"))
	}
	if len(kinds) == 0 && r.spec.WaitOn != "" {
		return nil, nil, fmt.Errorf("waitOn: %s is none of the step's objects: %s", r.spec.WaitOn, someOf(offered))
	}
	slices.Sort(kinds)
	return targets, awaited, r.checkOneKind(slices.Compact(kinds))
}

// perform acts on one target, and records what came of it even if it failed.
func (r *run) perform(ctx context.Context, action *resource.Action, target resource.Target) (resource.Snapshot, error) {
	r.mu.Lock()
	r.acted = true
	r.mu.Unlock()
	snapshot, err := r.client.Perform(ctx, action, target)
	r.record(snapshot.Objects...)
	if err == nil && !action.IsDryRun() {
		r.log.Infof("%s", summarize([]resource.Snapshot{snapshot}))
	}
	return snapshot, err
}

func summarize(snapshots []resource.Snapshot) string {
	var parts []string
	for _, snapshot := range snapshots {
		if len(snapshot.Objects) == 0 {
			parts = append(parts, "no "+snapshot.Query.String())
		}
		for _, object := range snapshot.Objects {
			parts = append(parts, fmt.Sprintf("%s %s", object.Ref, object.Outcome))
		}
	}
	if len(parts) == 0 {
		return "no document matches the selector"
	}
	return someOf(parts)
}

// awaitGone leaves each object's last state in its snapshot, for the outputs.
func (r *run) awaitGone(ctx context.Context, snapshots []resource.Snapshot) error {
	if !r.kubectl.Wait {
		return nil
	}
	for _, snapshot := range snapshots {
		for i, object := range snapshot.Objects {
			var err error
			snapshot.Objects[i], err = r.client.AwaitGone(ctx, object)
			// kubectl carries on too, so templates exist whose Role allows delete alone.
			if resource.Code(err) == http.StatusForbidden {
				r.log.Warnf("%s was told to go, but may not be gone yet: %s", object.Ref, err)
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// needs lists all the step's permissions at once, since finding them by trial would start the work half-way.
func (r *run) needs() string {
	verbs := map[step.Action][]string{
		step.Create: {"create", "get"}, step.Apply: {"create", "get", "patch"}, step.Patch: {"patch"},
		step.Replace: {"get", "update"}, step.Delete: {"delete", "get"}, step.Get: {"get"},
	}[r.action.Verb]
	if r.action.ChoosesMany() {
		verbs = append(verbs, "list")
	}
	if !r.rules.Empty() || r.spec.WaitForCreation {
		verbs = append(verbs, "get", "watch")
	}
	if r.action.Force && r.action.Verb != step.Delete || strings.HasPrefix(string(r.options.IfExists), "recreate") {
		verbs = append(verbs, "create", "delete")
	}
	if r.options.Cleanup != step.CleanupNever {
		verbs = append(verbs, "delete")
	}
	slices.Sort(verbs)
	text := "in all, the step uses these verbs on its objects: " + strings.Join(slices.Compact(verbs), ", ")
	if r.options.Logs {
		text += "; for logs, also list and watch on pods, and get on pods/log"
	}
	return text
}
