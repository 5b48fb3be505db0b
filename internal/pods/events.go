package pods

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/kubestep/kubestep/internal/kube"
	"github.com/kubestep/kubestep/internal/redact"
	"github.com/kubestep/kubestep/internal/watch"
)

func warningsIn(namespace string) kube.Query {
	// Events about cluster-scoped objects are kept in the default namespace.
	return kube.Query{Ref: kube.Ref{Kind: kube.Events, Namespace: cmp.Or(namespace, "default")}, FieldSelector: "type=Warning"}
}

// concerns reports whether the event is about the root or a descendant. Descendants are named after their
// owners, and testing that first keeps a busy namespace from costing a request for each stranger's event.
func (w *workload) concerns(ctx context.Context, event kube.Object) bool {
	subject := event.Get("involvedObject")
	return w.mayConcern(event) && w.isAncestorOf(ctx, subject, 0)
}

func (w *workload) mayConcern(event kube.Object) bool {
	const keptOfLongNames = 50
	return strings.HasPrefix(event.Get("involvedObject.name").Str, w.root.Name()[:min(len(w.root.Name()), keptOfLongNames)])
}

func describeEvent(event kube.Object) string {
	return fmt.Sprintf("%s %s: %s: %s", event.Get("involvedObject.kind").Str, event.Get("involvedObject.name").Str,
		event.Get("reason").Str, redact.Shorten(strings.TrimSpace(event.Get("message").Str), 500))
}

// Warnings shares one watch of a namespace's warning events among all waits in it, because the server has no cache for
// events and each watch of them is a watch on etcd.
type Warnings struct {
	client *kube.Client

	mu    sync.Mutex
	feeds map[string]*feed // by namespace
}

// NewWarnings starts no watch yet.
func NewWarnings(cluster *kube.Cluster) *Warnings {
	return &Warnings{client: cluster.Client(kube.ClientOptions{}), feeds: map[string]*feed{}}
}

type feed struct {
	stop      context.CancelFunc
	listeners map[*workload]func(kube.Object)
	recent    []kube.Object // for a wait that joins after its event came
}

// listen calls hear, which must not block, with each warning event in the workload's namespace until leave returns.
func (all *Warnings) listen(w *workload, hear func(event kube.Object)) (leave func()) {
	query := warningsIn(w.root.Ref().Namespace)
	all.mu.Lock()
	defer all.mu.Unlock()
	f := all.feeds[query.Namespace]
	if f == nil {
		f = all.start(query)
		all.feeds[query.Namespace] = f
	}
	f.listeners[w] = hear
	for _, event := range f.recent {
		hear(event)
	}
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		delete(f.listeners, w)
		if len(f.listeners) == 0 {
			f.stop()
			delete(all.feeds, query.Namespace)
		}
	}
}

func (all *Warnings) start(query kube.Query) *feed {
	const kept = 32
	ctx, stop := context.WithCancel(context.Background())
	f := &feed{stop: stop, listeners: map[*workload]func(kube.Object){}}
	handle := func(events []watch.Event) bool {
		all.mu.Lock()
		defer all.mu.Unlock()
		for _, event := range events {
			if event.Gone {
				continue
			}
			f.recent = append(f.recent[max(0, len(f.recent)-kept):], event.Object)
			for _, hear := range f.listeners {
				hear(event.Object)
			}
		}
		return false
	}
	// Events only add detail, so a step that may not read them does without.
	go func() { _ = watch.Stream(ctx, all.client, query, handle) }()
	return f
}
