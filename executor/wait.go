package executor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/kubestep/kubestep/internal/condition"
	"github.com/kubestep/kubestep/internal/resource"
	"github.com/kubestep/kubestep/step"
)

const (
	// observeAfter spares a short wait the requests that only explain a long one.
	observeAfter = 500 * time.Millisecond
	// maxObserved bounds those requests for a step with very many objects.
	maxObserved = 20
)

type waitOptions struct {
	// onPod and onPodError are for job steps, which need their pod.
	onPod      func(resource.Change)
	onPodError func(error)
	// silent leaves the progress to the caller, who runs several waits.
	silent bool
}

// waiter follows every awaited object until all meet the success condition at once, or one fails.
type waiter struct {
	*run
	waitOptions
	// ctx ends when there is a verdict.
	ctx  context.Context
	stop context.CancelFunc

	mu        sync.Mutex
	entries   []*entry
	byUID     map[string]*entry
	leaving   map[string]bool // the UIDs of objects that do not count
	met       int
	missing   int // named objects that have yet to appear
	verdict   *ending
	observing bool
	observers []*resource.Observer
}

func (r *run) await(ctx context.Context, snapshots []resource.Snapshot, options waitOptions) ending {
	following, stop := context.WithCancel(ctx)
	defer stop()
	w := &waiter{run: r, waitOptions: options, ctx: following, stop: stop, byUID: map[string]*entry{}, leaving: map[string]bool{}}
	pending := w.begin(snapshots)
	if r.options.Logs || options.onPod != nil {
		w.observe()
	}
	defer time.AfterFunc(observeAfter, w.observe).Stop()

	// The first object is followed here, which spares each of a process's many waits a goroutine.
	var followers sync.WaitGroup
	interruptions := make([]error, len(pending))
	for i := len(pending) - 1; i >= 0; i-- {
		if follow := func() { interruptions[i] = w.follow(pending[i]) }; i > 0 {
			followers.Go(follow)
		} else {
			follow()
		}
	}
	followers.Wait()
	w.stopObserving()

	w.mu.Lock() // a timer may still come
	defer w.mu.Unlock()
	if w.verdict == nil {
		w.verdict = w.interrupted(ctx, errors.Join(interruptions...))
	}
	for _, e := range w.entries {
		w.verdict.seen = append(w.verdict.seen, e.Object)
	}
	return *w.verdict
}

// begin judges what the action returned, and returns the snapshots that need following.
func (w *waiter) begin(snapshots []resource.Snapshot) (pending []resource.Snapshot) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var absent []string
	for _, snapshot := range snapshots {
		for _, object := range snapshot.Objects {
			if object.JSON != "" {
				w.apply(snapshot.Query, resource.Change{Object: object})
			}
			if snapshot.Query.Name != "" && w.byUID[object.UID] == nil {
				w.missing++
				absent = append(absent, object.String())
			}
		}
		if len(snapshot.Objects) != 1 || !w.isSettled(snapshot.Query, snapshot.Objects[0].UID) {
			pending = append(pending, snapshot)
		}
	}
	if len(w.entries) == 0 && absent == nil {
		for _, snapshot := range snapshots {
			absent = append(absent, snapshot.Query.String())
		}
	}
	switch {
	case len(absent) == 0 && len(snapshots) > 0:
	case w.spec.WaitForCreation && len(snapshots) > 0:
		w.log.Infof("waiting for %s to appear", someOf(absent))
	case w.rules.Empty():
		w.decide(end(step.ReasonCompleted, "%s", summarize(snapshots)))
	default:
		w.decide(end(step.ReasonNoMatch, "there is nothing to judge: found no %s; waitForCreation would wait for it", someOf(absent)))
	}
	if w.decideIfAllMet(); w.verdict != nil {
		return nil
	}
	return pending
}

// isSettled reports a named object that has run to a good end, after which nothing can change its verdict.
func (w *waiter) isSettled(query resource.Query, uid string) bool {
	e := w.byUID[uid]
	return query.Name != "" && e != nil && e.verdict.State == condition.Met && condition.Finished(e.JSON)
}

func (w *waiter) follow(from resource.Snapshot) error {
	w.mu.Lock()
	absent := from.Query.Name != "" && w.byUID[from.Objects[0].UID] == nil
	w.mu.Unlock()
	err := w.client.Follow(w.ctx, from, time.Duration(w.options.Poll), func(changes []resource.Change) (stop bool) {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, change := range changes {
			if w.verdict != nil || stop { // a name's later holder is not this step's object
				break
			}
			if w.apply(from.Query, change); w.leaving[change.UID] {
				continue
			}
			if absent {
				absent = false
				w.missing--
			}
			stop = from.Query.Name != "" && change.Gone || w.isSettled(from.Query, change.UID)
		}
		w.decideIfAllMet()
		return stop || w.verdict != nil
	})
	if _, interrupted := errors.AsType[*resource.Interrupted](err); err != nil && !interrupted {
		failure := w.failure(w.ctx, err)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.decide(&failure)
	}
	return err
}

func (w *waiter) decide(verdict *ending) {
	if w.verdict == nil {
		w.verdict = verdict
		w.stop()
	}
}

func (w *waiter) decideIfAllMet() {
	switch count := len(w.entries); {
	case count == 0 || w.met < count || w.missing > 0:
	case w.rules.Empty() && count == 1:
		w.decide(end(step.ReasonCompleted, "%s %s", w.entries[0].Ref, w.entries[0].Outcome))
	case w.rules.Empty():
		w.decide(end(step.ReasonCompleted, "%d objects are there", count))
	case count == 1:
		w.decide(end(step.ReasonConditionMet, "%s: %s", w.entries[0].Ref, w.entries[0].verdict.Summary))
	default:
		w.decide(end(step.ReasonConditionMet, "the conditions held for all %d objects", count))
	}
}

// interrupted explains a timeout or a cancellation by the objects that were not done.
func (w *waiter) interrupted(ctx context.Context, followErr error) *ending {
	const mostExplained = 5
	var culprits []resource.Object
	var names, details []string
	for _, e := range w.entries {
		if e.verdict.State == condition.Met {
			continue
		}
		culprits, names = append(culprits, e.Object), append(names, e.String())
		switch {
		case len(culprits) > mostExplained:
		case len(w.entries) > 1:
			details = append(details, e.String()+": "+e.verdict.Summary)
		case e.verdict.Stale:
			details = append(details, e.verdict.Summary)
			fallthrough
		default:
			details = append(details, e.verdict.Details...)
		}
	}
	while := "waiting for " + someOf(names)
	if len(w.entries) > 1 {
		while += fmt.Sprintf(" (%d of %d are done)", w.met, len(w.entries))
	}
	last, _ := errors.AsType[*resource.Interrupted](followErr)
	if len(names) == 0 && last != nil {
		while = last.While + " to appear"
	}
	if last != nil && last.Trouble != nil {
		details = append(details, "the cluster was not answering: "+last.Trouble.Error())
	}
	e := interruption(ctx, while)
	e.details, e.culprits = append(e.details, details...), culprits
	return &e
}

func (w *waiter) observe() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.observing {
		return
	}
	w.observing = true
	for _, e := range w.entries {
		if e.verdict.State != condition.Met || w.options.Logs {
			w.startObserver(e.Object)
		}
	}
}

func (w *waiter) startObserver(object resource.Object) {
	if len(w.observers) >= maxObserved && !w.options.Logs {
		return
	}
	options := resource.ObserveOptions{Logs: w.options.Logs, Marker: w.marker(), OnPod: w.onPod, OnError: w.onPodError}
	if observer := w.client.Observe(w.ctx, object, options); observer != nil {
		w.observers = append(w.observers, observer)
	}
}

func (w *waiter) stopObserving() {
	const drainWithin = 30 * time.Second
	w.mu.Lock()
	defer w.mu.Unlock()
	w.observing = true // so that a late timer starts nothing
	ctx, stop := context.WithTimeout(w.windDown, drainWithin)
	defer stop()
	for _, observer := range w.observers {
		observer.Stop(ctx)
	}
}
