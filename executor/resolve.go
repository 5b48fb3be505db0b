package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kubestep/kubestep/internal/condition"
	"github.com/kubestep/kubestep/internal/resource"
	"github.com/kubestep/kubestep/step"
)

// resolve makes the last checks before the first write: those that need the cluster.
func (r *run) resolve(ctx context.Context, action *resource.Action, owner *resource.Owner) ([]resource.Target, error) {
	action.Identity, action.HasFailed = r.identity, r.hasFailed
	action.NeedsObject = !r.rules.Empty() || r.outputs.ReadsObject()
	action.NeedsOrigin, action.AddsOwner = r.options.Cleanup != step.CleanupNever, owner != nil
	targets, err := r.client.Resolve(ctx, action, r.namespace)
	if err != nil {
		return nil, err
	}
	for _, target := range targets {
		if err := r.confine(target.Ref); err != nil {
			return nil, err
		}
		if owner != nil {
			if err := target.SetOwner(*owner); err != nil {
				return nil, err
			}
		}
	}
	return targets, nil
}

// confine keeps a sandboxed step in its namespaces.
func (r *run) confine(ref resource.Ref) error {
	sandbox, home := r.config.Sandbox, cmp.Or(r.config.Namespace, r.client.Namespace)
	switch {
	case sandbox == nil || slices.Contains(sandbox.Namespaces, "*"):
		return nil
	case ref.Namespace == "":
		return fmt.Errorf("%s is refused: this step may not act outside namespaces, or on all of them (--allow-namespace '*')", ref)
	case ref.Namespace != home && !slices.Contains(sandbox.Namespaces, ref.Namespace):
		return fmt.Errorf("%s is refused: this step may act only in the namespace %s (--allow-namespace)", ref, home)
	}
	return nil
}

// hasFailed judges an earlier attempt by the step's failure condition and by ready().
func (r *run) hasFailed(object resource.Object) bool {
	rules := r.rules
	own, _ := rules.Judge(object.JSON, object.Kind.HasStatus()) // if jq passes its limits, the wait says so
	rules.Success, rules.Failure = condition.Ready(), nil
	builtIn, _ := rules.Judge(object.JSON, object.Kind.HasStatus())
	return own.State == condition.Failed || builtIn.State == condition.Failed
}

// owner is nil unless the step wants one.
func (r *run) owner(ctx context.Context) (*resource.Owner, error) {
	switch {
	case !r.options.SetOwnerReference:
		return nil, nil
	case r.config.Owner != nil:
		return (*resource.Owner)(r.config.Owner), nil
	case r.config.Pod.Name == "":
		return nil, errors.New("setOwnerReference has no owner to point to: run the step in a pod that sets POD_NAME and POD_UID")
	}
	ref, uid := r.podRef(), r.config.Pod.UID
	// In another cluster the owner does not exist, and the garbage collector would delete the objects at once.
	if uid == "" || r.kubectl.ChoosesCluster() {
		pod, err := r.client.Read(ctx, ref)
		if err != nil {
			return nil, fmt.Errorf("setOwnerReference needs POD_UID, and the pod in the step's cluster: %w", err)
		}
		if uid != "" && uid != pod.UID {
			return nil, errors.New("setOwnerReference cannot point to a pod in another cluster")
		}
		uid = pod.UID
	}
	return &resource.Owner{APIVersion: "v1", Kind: "Pod", Namespace: ref.Namespace, Name: ref.Name, UID: uid}, nil
}
