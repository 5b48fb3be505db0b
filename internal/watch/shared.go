package watch

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/kubestep/kubestep/internal/kube"
)

// canShare is for a named object at a known version, since only by that can a wait tell which events of a shared watch
// are news to it. Secrets never share, so that no step's process reads those that it does not name.
func canShare(from kube.Snapshot, options Options) bool {
	if options.Poll > 0 || from.Query.Name == "" || from.Query.Subresource != "" || from.Query.Kind.IsSecret() || len(from.Objects) != 1 {
		return false
	}
	_, err := resourceversion.CompareResourceVersion(from.Objects[0].Version(), from.Objects[0].Version())
	return err == nil && from.Objects[0].UID() != ""
}

func isOlder(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order < 0
}

// runInGroup gives the handler the same events as run would, from the group's watch where it can.
func (f *follower) runInGroup(ctx context.Context, options Options) error {
	g := enterGroup(f.client, f.query.Ref)
	defer g.leave()
	var m *member
	for {
		var settled context.Context
		var starting bool
		if m == nil {
			m, settled, starting = g.join(f.latest())
		}
		switch {
		case m != nil:
			f.receive(ctx, g, m)
			m = nil
		case starting:
			select {
			case <-ctx.Done():
			case <-settled.Done():
			}
		default:
			var err error
			m, err = f.runAlone(ctx, g, settled, options)
			if err != nil && !kube.IsInterrupted(err) {
				return err
			}
		}
		if f.stopped || ctx.Err() != nil {
			g.part(m)
			return f.ended(ctx)
		}
	}
}

// latest has no version once the name has no holder.
func (f *follower) latest() (object kube.Object) {
	for _, object = range f.known {
		break
	}
	return object
}

// runAlone returns when the group's watch may have started, or when the wait has caught up with it and joined.
func (f *follower) runAlone(ctx context.Context, g *group, settled context.Context, options Options) (m *member, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(settled, cancel)()
	handle, done := f.handle, false
	f.handle = func(events []Event) bool {
		done = handle(events)
		if !done {
			m, _, _ = g.join(f.latest())
		}
		return done || m != nil
	}
	err := f.run(ctx, options)
	f.handle, f.stopped = handle, done
	return m, err
}

// join makes a member if the feed will show every change after this version: it has yet to reach that version, or has
// seen no other since. Otherwise settled ends when that is worth another try.
func (g *group) join(object kube.Object) (_ *member, settled context.Context, starting bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f := g.feed
	switch {
	case f == nil || object.Version() == "":
		return nil, g.settled, false
	case !f.ready:
		return nil, g.settled, true
	case !isOlder(f.version, object.Version()) && f.present[object.Name()].Version() != object.Version():
		return nil, g.settled, false
	}
	m := &member{joined: object.WithoutContent(), wake: make(chan struct{}, 1)}
	f.members[object.Name()] = append(f.members[object.Name()], m)
	return m, nil, false
}

// part takes nil too.
func (g *group) part(m *member) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if m == nil || g.feed == nil {
		return
	}
	name, members := m.joined.Name(), g.feed.members
	members[name] = slices.DeleteFunc(members[name], func(other *member) bool { return other == m })
	if len(members[name]) == 0 {
		delete(members, name)
	}
}

func (g *group) take(m *member) (events []Event, dropped bool, trouble *kube.Error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	events, m.queue = m.queue, nil
	if g.feed != nil {
		trouble = g.feed.trouble
	}
	return events, m.dropped, trouble
}

// receive returns when the wait is over, or must go on by itself from the last version that it has.
func (f *follower) receive(ctx context.Context, g *group, m *member) {
	defer g.part(m)
	for {
		select {
		case <-m.wake:
		case <-ctx.Done():
		}
		events, dropped, trouble := g.take(m)
		if trouble != nil && f.trouble == nil {
			f.noteTrouble(trouble)
		}
		f.trouble = trouble
		for _, event := range events {
			if ctx.Err() == nil && !f.stopped && f.latest().Key() == m.joined.Key() {
				f.applyShared(event)
			}
		}
		if dropped || f.stopped || ctx.Err() != nil || f.latest().Key() != m.joined.Key() {
			return
		}
	}
}

// applyShared leaves out what is older than the wait's own version, such as the life of an earlier holder of the name.
func (f *follower) applyShared(event Event) {
	last := f.latest()
	switch own := event.Key() == last.Key(); {
	case own && event.Gone && !event.Exists():
		f.apply(Event{Object: last, Gone: true})
	case own && event.Gone, event.Exists() && isOlder(last.Version(), event.Version()):
		f.apply(event)
	}
}
