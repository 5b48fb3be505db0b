package watch

import (
	"context"
	"errors"
	"math"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/kubestep/kubestep/internal/kube"
)

const (
	// shareFrom is the number of waits from which a list and a watch of their whole kind are worth trying.
	shareFrom = 5
	// bytesPerWait is how large that list may be for each wait that it serves. Past it, a watch each costs less.
	bytesPerWait = 128 << 10
	// mostQueued bounds what is kept for a wait that is slow. One that falls further behind goes on by itself.
	mostQueued = 32
)

// groups are a cluster's waits on named objects, by kind and namespace.
type groups struct {
	mu    sync.Mutex
	byKey map[string]*group
}

// group is the waits on one kind in one namespace, and the watch that they may share.
type group struct {
	all   *groups
	key   string
	query kube.Query

	mu sync.Mutex
	// The shared watch starts when waits reaches needed.
	waits, needed int
	feed          *feed
	// settled ends at the next change of whether there is a feed to join.
	settled context.Context
	settle  context.CancelFunc
}

// feed is a group's shared watch. It keeps no content, so it costs little in a large namespace.
type feed struct {
	stop  context.CancelFunc
	ready bool
	// present has the name, the UID and the version of each object, as of version.
	present map[string]kube.Object
	version string
	members map[string][]*member // by name
	trouble *kube.Error
}

// member is one wait on a feed.
type member struct {
	// joined is the version that it had when it joined.
	joined kube.Object
	wake   chan struct{}
	// The group's lock guards these.
	queue   []Event
	dropped bool
}

func enterGroup(client *kube.Client, ref kube.Ref) *group {
	all := kube.Shared[groups](client)
	key := collectionKey(ref)
	all.mu.Lock()
	defer all.mu.Unlock()
	g := all.byKey[key]
	if g == nil {
		g = &group{all: all, key: key, query: kube.Query{Ref: ref.Collection()}, needed: shareFrom}
		g.settled, g.settle = context.WithCancel(context.Background())
		if all.byKey == nil {
			all.byKey = map[string]*group{}
		}
		all.byKey[key] = g
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waits++
	if g.feed == nil && g.waits >= g.needed {
		ctx, stop := context.WithCancel(context.Background())
		g.feed = &feed{stop: stop, present: map[string]kube.Object{}, members: map[string][]*member{}}
		go g.run(ctx, client.Anonymous())
	}
	return g
}

func (g *group) leave() {
	g.all.mu.Lock()
	defer g.all.mu.Unlock()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waits--
	if g.waits > 0 {
		return
	}
	delete(g.all.byKey, g.key)
	if g.feed != nil {
		g.feed.stop()
	}
}

// run ends if the collection is too large, or cannot be listed and watched. Each wait then goes on by itself.
func (g *group) run(ctx context.Context, client *kube.Client) {
	_, size, failure := measure(ctx, client, g.query)
	g.mu.Lock()
	needed := size / bytesPerWait
	worthIt := failure == nil && g.waits >= needed
	g.mu.Unlock()
	if worthIt {
		f := newFollower(client, kube.Snapshot{Query: g.query}, nil)
		f.handle, f.onTrouble, f.feeds = func(events []Event) bool { return g.publish(events, f.version, f.sampled) }, g.noteTrouble, true
		failure = f.sample(ctx)
		if failure == nil {
			failure, _ = errors.AsType[*kube.Error](f.run(ctx, Options{}))
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, members := range g.feed.members {
		for _, m := range members {
			m.drop()
		}
	}
	g.feed.stop()
	g.feed, g.needed = nil, max(needed, g.waits+shareFrom)
	if failure != nil && failure.Retry() == kube.RetryNever {
		g.needed = math.MaxInt
	}
	g.announce()
}

// measure counts a collection, and judges its size in bytes by its first object.
func measure(ctx context.Context, client *kube.Client, query kube.Query) (count, size int, _ *kube.Error) {
	r := query.Request()
	r.Query.Set("limit", "1")
	answer, failure := client.Try(ctx, r)
	count = 1 + int(gjson.Get(answer.Body, "metadata.remainingItemCount").Int())
	return count, count * max(len(answer.Body), 1<<10), failure
}

func (g *group) announce() {
	g.settle()
	g.settled, g.settle = context.WithCancel(context.Background())
}

// publish never waits for a member. whole says that the events come from a list.
func (g *group) publish(events []Event, version string, whole bool) (stop bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f := g.feed
	f.version = version
	for _, event := range events {
		if !event.Gone {
			f.present[event.Name()] = event.WithoutContent()
		} else if f.present[event.Name()].Key() == event.Key() {
			delete(f.present, event.Name())
		}
		for _, m := range f.members[event.Name()] {
			m.send(event)
		}
	}
	if whole {
		f.reportMissing()
	}
	if !f.ready {
		f.ready = true
		g.announce()
	}
	return false
}

// reportMissing follows a list. An object that came and went between two lists shows in neither.
func (f *feed) reportMissing() {
	for name, members := range f.members {
		for _, m := range members {
			if f.present[name].Key() != m.joined.Key() && !isOlder(f.version, m.joined.Version()) {
				m.send(Event{Object: m.joined, Gone: true})
			}
		}
	}
}

func (g *group) noteTrouble(trouble *kube.Error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	begins := g.feed.trouble == nil && trouble != nil
	g.feed.trouble = trouble
	if !begins {
		return
	}
	for _, members := range g.feed.members {
		for _, m := range members {
			m.signal()
		}
	}
}

func (m *member) send(event Event) {
	switch {
	case m.dropped:
	case len(m.queue) == mostQueued:
		m.drop()
	default:
		m.queue = append(m.queue, event)
		m.signal()
	}
}

func (m *member) drop() {
	m.dropped = true
	m.signal()
}

func (m *member) signal() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}
