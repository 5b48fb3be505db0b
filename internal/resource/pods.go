package resource

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubestep/kubestep/internal/redact"
)

// family finds the pods that one object owns or selects.
type family struct {
	*Client
	root Object
	// pods is a query for at least those pods, if there can be any. It is exact, or else the whole namespace.
	pods           Query
	hasPods, exact bool
	selector       labels.Selector
	descends       sync.Map // an owner's UID to whether the root is its ancestor
}

func (c *Client) familyOf(root Object) *family {
	f := &family{Client: c, root: root, pods: Query{Ref: Ref{Kind: Pods, Namespace: root.Namespace}}, selector: selectorOf(root)}
	switch {
	case root.Kind.APIVersion == "v1" && root.Kind.Name == "Pod":
		f.pods.Name, f.hasPods, f.exact = root.Name, true, true
	case root.Namespace == "":
	case strings.Contains(root.Kind.group(), ".") || root.Kind.Name == "CronJob":
		f.hasPods = true
	case f.selector != nil && root.Kind.Name != "PersistentVolumeClaim": // a claim selects volumes
		f.pods.Selector, f.hasPods, f.exact = f.selector.String(), true, true
	}
	return f
}

// selectorOf knows the three spellings: a LabelSelector, a Service's map, and the text behind a scale subresource.
func selectorOf(o Object) labels.Selector {
	var selector labels.Selector
	var structured metav1.LabelSelector
	var plain labels.Set
	switch spec := []byte(o.Get("spec.selector").Raw); {
	case json.Unmarshal(spec, &plain) == nil:
		selector = labels.SelectorFromSet(plain)
	case json.Unmarshal(spec, &structured) == nil:
		selector, _ = metav1.LabelSelectorAsSelector(&structured) // nil if it is not one
	default:
		selector, _ = labels.Parse(o.Get("status.selector").Str)
	}
	if selector == nil || selector.Empty() {
		return nil
	}
	return selector
}

func (f *family) includes(ctx context.Context, pod Object) bool {
	if f.exact {
		return f.pods.Name == "" || pod.UID == f.root.UID
	}
	var podLabels labels.Set
	_ = json.Unmarshal([]byte(pod.Get("metadata.labels").Raw), &podLabels) // no labels is no match
	return f.selector != nil && f.selector.Matches(podLabels) || f.owns(ctx, pod, 0)
}

func (f *family) owns(ctx context.Context, o Object, depth int) bool {
	for _, owner := range o.Get("metadata.ownerReferences").Array() {
		if f.isAncestorOf(ctx, owner, depth) {
			return true
		}
	}
	return false
}

// isAncestorOf follows a reference up through its owners, as far as the step may read them.
func (f *family) isAncestorOf(ctx context.Context, reference gjson.Result, depth int) bool {
	const maxDepth = 4
	uid := strings.Clone(reference.Get("uid").Str)
	if uid == f.root.UID || depth == maxDepth {
		return uid == f.root.UID
	}
	if known, asked := f.descends.Load(uid); asked {
		return known.(bool)
	}
	descends := false
	kind, err := f.KindOf(ctx, reference.Get("apiVersion").Str, reference.Get("kind").Str)
	if err == nil && kind.Namespaced {
		owner, err := f.Read(ctx, Ref{Kind: kind, Namespace: f.root.Namespace, Name: reference.Get("name").Str})
		descends = err == nil && owner.UID == uid && f.owns(ctx, owner, depth+1)
	}
	if ctx.Err() == nil {
		f.descends.Store(uid, descends)
	}
	return descends
}

// PodsOf lists the pods that the object owns or selects.
func (c *Client) PodsOf(ctx context.Context, root Object) ([]Object, error) {
	return c.familyOf(root).list(ctx)
}

func (f *family) list(ctx context.Context) ([]Object, error) {
	if !f.hasPods {
		return nil, nil
	}
	found, err := f.List(ctx, f.pods)
	if isNotFound(err) {
		return nil, nil
	}
	var pods []Object
	for _, pod := range found.Objects {
		if f.includes(ctx, pod) {
			pods = append(pods, pod)
		}
	}
	return pods, err
}

// Container is the state of one container of a pod.
type Container struct {
	Name                string
	Restarts            int64
	Running, Terminated bool
	// ExitCode is that of the present run if it has ended, else that of the run before.
	ExitCode        int
	Reason, Message string
	// HasRun says that there is a log to read.
	HasRun bool
}

// Containers lists a pod's containers, init containers first.
func Containers(pod Object) []Container {
	var all []Container
	for _, status := range pod.Get("status.[initContainerStatuses,containerStatuses].@flatten").Array() {
		state, last := status.Get("state"), status.Get("lastState.terminated")
		c := Container{
			Name: status.Get("name").Str, Restarts: status.Get("restartCount").Int(),
			Running: state.Get("running").Exists(), Terminated: state.Get("terminated").Exists(),
			Reason: state.Get("*.reason").Str, Message: strings.TrimSpace(state.Get("*.message").Str),
		}
		if c.HasRun = c.Running || c.Terminated || last.Exists(); c.Terminated {
			last = state.Get("terminated")
		}
		c.ExitCode = int(last.Get("exitCode").Int())
		all = append(all, c)
	}
	return all
}

// Stuck reports that the container waits for something other than its turn.
func (c Container) Stuck() bool {
	return !c.Running && !c.Terminated && c.Reason != "" && c.Reason != "ContainerCreating" && c.Reason != "PodInitializing"
}

func (c Container) String() string {
	text := fmt.Sprintf("container %s: %s", c.Name, c.Reason)
	if c.Terminated || c.ExitCode != 0 {
		text = fmt.Sprintf("container %s exited with code %d (%s)", c.Name, c.ExitCode, c.Reason)
	}
	if c.Message != "" {
		text += ": " + redact.Shorten(c.Message, 500)
	}
	return text
}

// obstacles says what keeps a pod from running.
func obstacles(pod Object) []string {
	var found []string
	if scheduled := pod.Get(`status.conditions.#(type=="PodScheduled")`); scheduled.Get("status").Str == "False" {
		found = append(found, scheduled.Get("reason").Str+": "+scheduled.Get("message").Str)
	}
	for _, container := range Containers(pod) {
		if container.Stuck() {
			found = append(found, container.String())
		}
	}
	return found
}
