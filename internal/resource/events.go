package resource

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/kubestep/kubestep/internal/redact"
)

func warningsIn(namespace string) Query {
	// Events about cluster-scoped objects are kept in the default namespace.
	return Query{Ref: Ref{Kind: events, Namespace: cmp.Or(namespace, "default")}, FieldSelector: "type=Warning"}
}

// concerns reports whether the event is about the root or a descendant. Descendants are named after their
// owners, and testing that first keeps a busy namespace from costing a request for each stranger's event.
func (f *family) concerns(ctx context.Context, event Object) bool {
	subject := event.Get("involvedObject")
	return f.mayConcern(event) && f.isAncestorOf(ctx, subject, 0)
}

func (f *family) mayConcern(event Object) bool {
	const keptOfLongNames = 50
	return strings.HasPrefix(event.Get("involvedObject.name").Str, f.root.Name[:min(len(f.root.Name), keptOfLongNames)])
}

func describeEvent(event Object) string {
	return fmt.Sprintf("%s %s: %s: %s", event.Get("involvedObject.kind").Str, event.Get("involvedObject.name").Str,
		event.Get("reason").Str, redact.Shorten(strings.TrimSpace(event.Get("message").Str), 500))
}

// warningHub shares one watch of a namespace's warning events among all waits in it, because the server has no
// cache for events and each watch of them is a watch on etcd.
type warningHub struct {
	stop context.CancelFunc

	mu        sync.Mutex
	listeners map[*family]func(Object)
	recent    []Object // for a wait that joins after its event came
}

// onWarnings calls hear, which must not block, with each warning event in the root's namespace until leave returns.
func (f *family) onWarnings(hear func(event Object)) (leave func()) {
	query := warningsIn(f.root.Namespace)
	f.hubsMu.Lock()
	defer f.hubsMu.Unlock()
	hub := f.hubs[query.Namespace]
	if hub == nil {
		hub = f.startHub(query)
		f.hubs[query.Namespace] = hub
	}
	hub.mu.Lock()
	defer hub.mu.Unlock()
	hub.listeners[f] = hear
	for _, event := range hub.recent {
		hear(event)
	}
	return func() {
		f.hubsMu.Lock()
		defer f.hubsMu.Unlock()
		hub.mu.Lock()
		defer hub.mu.Unlock()
		if delete(hub.listeners, f); len(hub.listeners) == 0 {
			hub.stop()
			delete(f.hubs, query.Namespace)
		}
	}
}

func (c *Cluster) startHub(query Query) *warningHub {
	const kept = 32
	ctx, stop := context.WithCancel(context.Background())
	hub := &warningHub{stop: stop, listeners: map[*family]func(Object){}}
	watcher := &follower{Client: c.Client(redact.NewLog(nil)), query: query, streamOnly: true, report: func(changes []Change) bool {
		hub.mu.Lock()
		defer hub.mu.Unlock()
		for _, change := range changes {
			if change.Gone {
				continue
			}
			hub.recent = append(hub.recent[max(0, len(hub.recent)-kept):], change.Object)
			for _, hear := range hub.listeners {
				hear(change.Object)
			}
		}
		return false
	}}
	// Events only add detail, so a step that may not read them does without.
	go func() { _ = watcher.run(ctx, 0, false) }()
	return hub
}
