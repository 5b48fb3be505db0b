package resource

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/fields"
)

// Change is a new version of an object. If Gone is set, it is the last version that is known.
type Change struct {
	Object
	Gone bool
}

// firstEventWithin bounds the wait for the event that a watch with no version owes for an object that exists.
const firstEventWithin = 500 * time.Millisecond

// follower is the one wait loop. It watches where it may and samples where it must.
type follower struct {
	*Client
	query   Query
	known   map[string]Object // by UID
	version string
	report  func([]Change) (stop bool)
	// streamOnly is for events, which are only ever added and whose watches carry no bookmarks.
	streamOnly bool
	stopped    bool
}

// Follow reports each change after the snapshot until report returns true. A sample that finds no change is
// reported with none. With poll above 0, it only samples.
//
// It rides out outages until ctx ends, and then returns an *Interrupted. A stream that ends or fails is never a
// change: an object is reported gone only when the server says so.
func (c *Client) Follow(ctx context.Context, from Snapshot, poll time.Duration, report func([]Change) (stop bool)) error {
	f := &follower{Client: c, query: from.Query, known: map[string]Object{}, version: from.Version, report: report}
	// An object that is being deleted may be gone already, and a watch from its version would never say so.
	sampleFirst := from.Version == "" && from.Query.Name == ""
	for _, object := range from.Objects {
		if object.JSON != "" {
			f.known[object.UID] = object
			sampleFirst = sampleFirst || object.Deleting()
		}
	}
	return f.run(ctx, poll, sampleFirst)
}

func (f *follower) run(ctx context.Context, poll time.Duration, mustSample bool) error {
	var (
		wait     backoff
		trouble  *Error
		fruitful = true // whether the last watch brought anything
	)
	canWatch := poll == 0 && f.query.Subresource == ""
	for {
		if canWatch && !mustSample {
			resumed := f.version != ""
			progressed, failure := f.watch(ctx)
			if progressed {
				wait, trouble = backoff{}, nil
			}
			switch code := failure.Code; {
			case f.stopped || ctx.Err() != nil:
				return f.ended(trouble)
			case code == http.StatusForbidden || code == http.StatusMethodNotAllowed:
				if f.streamOnly {
					return failure
				}
				canWatch, mustSample = f.justRestarted(), true
				f.log.Debugf("%s; polling instead", oneLine(failure))
			case code == http.StatusGone && resumed:
				// A fresh read of one object gives the same expired version, so only a list can bring a new one.
				if f.version = ""; f.query.Name != "" {
					continue
				}
				mustSample = true
			default:
				// Resuming comes first, since only that can still show the final state of a deleted object.
				mustSample = !progressed && (!fruitful || !resumed)
				f.log.Debugf("%s", oneLine(failure))
			}
			if fruitful = progressed; !mustSample || f.streamOnly {
				if mustSample = false; !wait.pause(ctx, failure) {
					return f.ended(trouble)
				}
				continue
			}
		} else if !mustSample && (poll > 0 && !sleep(ctx, poll) || poll == 0 && !wait.pause(ctx, nil)) {
			return f.ended(trouble)
		}

		failure := f.sample(ctx)
		switch {
		case f.stopped || ctx.Err() != nil:
			return f.ended(trouble)
		case failure == nil && trouble != nil:
			f.log.Infof("%s: the cluster answers again", f.query)
		case failure == nil:
		case f.outlook(failure) == permanent:
			return failure
		default:
			f.log.Warnf("%s; still waiting", oneLine(failure))
		}
		// The pause keeps a watch that always fails from becoming a busy loop.
		if (failure != nil || canWatch && !fruitful) && !wait.pause(ctx, failure) {
			return f.ended(failure)
		}
		trouble, mustSample = failure, false
	}
}

func (f *follower) ended(trouble *Error) error {
	if f.stopped {
		return nil
	}
	return &Interrupted{While: "waiting for " + f.query.String(), Trouble: trouble}
}

// sample reads the present state once.
func (f *follower) sample(ctx context.Context) *Error {
	var now Snapshot
	answer, failure := f.try(ctx, f.query.request())
	switch {
	case failure == nil:
		now = f.snapshot(f.query, answer.body)
	case failure.Code != http.StatusNotFound || f.outlook(failure) != permanent || f.query.Name == "":
		return failure
	}
	present := make(map[string]bool, len(now.Objects))
	for _, object := range now.Objects {
		present[object.UID] = true
	}
	var changes []Change
	for uid, object := range f.known {
		if !present[uid] {
			changes = append(changes, Change{Object: object, Gone: true})
		}
	}
	for _, object := range now.Objects {
		changes = append(changes, Change{Object: object})
	}
	f.version = now.Version
	f.deliver(changes, true)
	return nil
}

func (f *follower) deliver(changes []Change, evenIfNone bool) {
	changes = slices.DeleteFunc(changes, func(change Change) bool {
		last, seen := f.known[change.UID]
		return seen && !change.Gone && last.Version == change.Version && change.Version != ""
	})
	for _, change := range changes {
		if change.Gone || f.streamOnly {
			delete(f.known, change.UID)
		} else {
			f.known[change.UID] = change.Object
		}
	}
	if len(changes) > 0 || evenIfNone {
		f.stopped = f.report(changes)
	}
}

// watch reads one stream to its end, and always says why it ended.
func (f *follower) watch(ctx context.Context) (progressed bool, failure *Error) {
	r := f.query.request()
	r.verb = "watch"
	r.query.Set("watch", "true")
	r.query.Set("allowWatchBookmarks", "true")
	if f.query.Name != "" {
		r.query.Set("fieldSelector", fields.OneTermEqualSelector("metadata.name", f.query.Name).String())
	}
	if f.version != "" {
		r.query.Set("resourceVersion", f.version)
	}
	// The server sends a bookmark every minute, so a longer silence means a dead connection.
	silence := 4 * f.requestTimeout
	if f.streamOnly {
		silence = forever
	}
	body, failure := f.open(ctx, r, silence)
	if failure != nil {
		return false, failure
	}
	defer body.Close()
	// With no version, the stream says nothing of an object that is gone. A bookmark must not hide that.
	owed := f.version == "" && len(f.known) > 0
	overdue := time.AfterFunc(forever, func() { body.cancel(errSilent) })
	defer overdue.Stop()
	if owed {
		overdue.Reset(firstEventWithin)
	}
	lines := bufio.NewReaderSize(body, 1024) // small, because a process may hold thousands
	for !f.stopped {
		line, err := lines.ReadString('\n')
		if err == nil && !gjson.Valid(line) || errors.Is(err, io.EOF) {
			err = errors.New("the stream ended")
		}
		if err != nil {
			return progressed, &Error{request: r, cause: err}
		}
		eventType, json := gjson.Get(line, "type").Str, gjson.Get(line, "object")
		if eventType == "ERROR" {
			return progressed, statusError(r, max(int(json.Get("code").Int()), 400), json.Raw, "")
		}
		if owed && eventType == "BOOKMARK" {
			continue
		}
		overdue.Stop()
		progressed, owed = true, false
		f.handle(eventType, f.object(f.query.Kind, json.Raw))
	}
	return true, &Error{request: r, cause: context.Canceled}
}

func (f *follower) handle(eventType string, object Object) {
	f.version = object.Version
	if eventType == "BOOKMARK" {
		return
	}
	var changes []Change
	if f.query.Name != "" { // a name has one holder, so another UID means that the known one is gone
		for uid, last := range f.known {
			if uid != object.UID {
				changes = append(changes, Change{Object: last, Gone: true})
			}
		}
	}
	f.deliver(append(changes, Change{Object: object, Gone: eventType == "DELETED"}), false)
}
