// Package pods finds the pods behind an object, streams their logs and events, and says why they fail.
package pods

import (
	"context"
	"encoding/json"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubestep/kubestep/internal/kube"
)

// workload finds the pods that one object owns or selects.
type workload struct {
	client *kube.Client
	root   kube.Object
	// pods is a query for at least those pods, if there can be any. It is exact, or else the whole namespace.
	pods           kube.Query
	hasPods, exact bool
	selector       labels.Selector
	descends       sync.Map // an owner's UID to whether the root is its ancestor
}

func workloadOf(client *kube.Client, root kube.Object) *workload {
	w := &workload{client: client, root: root, pods: kube.Query{Ref: kube.Ref{Kind: kube.Pods, Namespace: root.Ref().Namespace}}, selector: selectorOf(root)}
	switch {
	case root.Kind().Is(kube.Pods):
		w.pods.Name, w.hasPods, w.exact = root.Name(), true, true
	case root.Ref().Namespace == "":
	case strings.Contains(root.Kind().Group(), ".") || root.Kind().Name == "CronJob":
		w.hasPods = true
	case w.selector != nil && root.Kind().Name != "PersistentVolumeClaim": // a claim selects volumes
		w.pods.Selector, w.hasPods, w.exact = w.selector.String(), true, true
	}
	return w
}

// selectorOf knows the three spellings: a LabelSelector, a Service's map, and the text behind a scale subresource.
func selectorOf(o kube.Object) labels.Selector {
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

func (w *workload) includes(ctx context.Context, pod kube.Object) bool {
	if w.exact {
		return w.pods.Name == "" || pod.UID() == w.root.UID()
	}
	var podLabels labels.Set
	_ = json.Unmarshal([]byte(pod.Get("metadata.labels").Raw), &podLabels) // no labels is no match
	return w.selector != nil && w.selector.Matches(podLabels) || w.owns(ctx, pod, 0)
}

func (w *workload) owns(ctx context.Context, o kube.Object, depth int) bool {
	for _, owner := range o.Get("metadata.ownerReferences").Array() {
		if w.isAncestorOf(ctx, owner, depth) {
			return true
		}
	}
	return false
}

// isAncestorOf follows a reference up through its owners, as far as the step may read them.
func (w *workload) isAncestorOf(ctx context.Context, reference gjson.Result, depth int) bool {
	const maxDepth = 4
	uid := strings.Clone(reference.Get("uid").Str)
	if uid == w.root.UID() || depth == maxDepth {
		return uid == w.root.UID()
	}
	if known, cached := w.descends.Load(uid); cached {
		return known.(bool)
	}
	descends := false
	kind, err := w.client.KindOf(ctx, reference.Get("apiVersion").Str, reference.Get("kind").Str)
	if err == nil && kind.Namespaced {
		owner, err := w.client.Read(ctx, kube.Ref{Kind: kind, Namespace: w.root.Ref().Namespace, Name: reference.Get("name").Str})
		descends = err == nil && owner.UID() == uid && w.owns(ctx, owner, depth+1)
	}
	if ctx.Err() == nil {
		w.descends.Store(uid, descends)
	}
	return descends
}

// Of lists the pods that the object owns or selects.
func Of(ctx context.Context, client *kube.Client, root kube.Object) ([]kube.Object, error) {
	return workloadOf(client, root).list(ctx)
}

func (w *workload) list(ctx context.Context) ([]kube.Object, error) {
	if !w.hasPods {
		return nil, nil
	}
	found, err := w.client.List(ctx, w.pods)
	if kube.IsAbsent(err) {
		return nil, nil
	}
	var pods []kube.Object
	for _, pod := range found.Objects {
		if w.includes(ctx, pod) {
			pods = append(pods, pod)
		}
	}
	return pods, err
}
