package resource

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kubestep/kubestep/step"
)

// ObserveOptions say what an Observer does besides reporting stuck pods and warning events.
type ObserveOptions struct {
	// Logs streams the log of every container.
	Logs bool
	// Marker starts the part of a log line that is not meant for people.
	Marker string
	// OnPod is called with each version of each pod, from one goroutine.
	OnPod func(Change)
	// OnError is called if the pods cannot be followed.
	OnError func(error)
}

// Observer reports on the pods behind one object while a step waits for it.
type Observer struct {
	*family
	options     ObserveOptions
	began       time.Time
	stop, leave func()
	running     sync.WaitGroup
	// seesPods says that pod statuses arrive, so that events which repeat them can be left out.
	seesPods atomic.Bool
	streams  map[string]*logStream // by pod UID and container
}

// Observe starts an Observer, or returns nil for a kind that has neither pods nor events.
func (c *Client) Observe(ctx context.Context, root Object, options ObserveOptions) *Observer {
	o := &Observer{family: c.familyOf(root), options: options, began: time.Now(), streams: map[string]*logStream{}}
	if !o.hasPods && !root.Kind.HasStatus() {
		return nil
	}
	ctx, o.stop = context.WithCancel(ctx)
	o.leave = o.onWarnings(func(event Object) {
		if o.mayConcern(event) {
			o.running.Go(func() { o.reportWarning(ctx, event) })
		}
	})
	// Watching a whole namespace's pods is a price that only logs are worth; events tell of stuck pods too.
	if o.hasPods && (o.exact || options.Logs) {
		o.running.Go(func() { o.followPods(ctx) })
	}
	return o
}

func (o *Observer) reportWarning(ctx context.Context, event Object) {
	inPodStatus := event.Get("involvedObject.kind").Str == "Pod" &&
		slices.Contains([]string{"Failed", "BackOff", "FailedScheduling", "ErrImageNeverPull"}, event.Get("reason").Str)
	if (!inPodStatus || !o.seesPods.Load()) && o.concerns(ctx, event) {
		o.log.Warnf("%s", describeEvent(event))
	}
}

func (o *Observer) followPods(ctx context.Context) {
	err := o.Follow(ctx, Snapshot{Query: o.pods}, 0, func(changes []Change) bool {
		o.seesPods.Store(true)
		for _, change := range changes {
			if o.includes(ctx, change.Object) {
				o.sawPod(ctx, change)
			}
		}
		return false
	})
	if _, interrupted := errors.AsType[*Interrupted](err); interrupted {
		return
	}
	if o.options.Logs {
		o.log.Warnf("no logs: %s", oneLine(err))
	}
	if o.options.OnError != nil {
		o.options.OnError(err)
	}
}

func (o *Observer) sawPod(ctx context.Context, pod Change) {
	for _, obstacle := range obstacles(pod.Object) {
		o.log.Warnf("%s is stuck: %s", pod.Ref, obstacle)
	}
	if o.options.OnPod != nil {
		o.options.OnPod(pod)
	}
	for _, stream := range o.track(pod) {
		o.running.Go(func() { stream.follow(ctx) })
	}
}

// track tells each container's stream of its state, and returns the streams that are new.
func (o *Observer) track(pod Change) (started []*logStream) {
	if !o.options.Logs {
		return nil
	}
	for _, container := range Containers(pod.Object) {
		key := pod.UID + "/" + container.Name
		stream := o.streams[key]
		if stream == nil && container.HasRun {
			stream = newLogStream(o.Client, pod.Ref, container.Name, o.options.Marker)
			// The past of a server that ran before the step began is not this step's log.
			made := o.root.Outcome == step.OutcomeCreated || o.root.Outcome == step.OutcomeRecreated
			if !made && pod.Get("spec.restartPolicy").Str == "Always" && pod.Get("metadata.creationTimestamp").Time().Before(o.began.Add(-time.Minute)) {
				stream.cursor.newest = o.began
			}
			o.streams[key], started = stream, append(started, stream)
		}
		if stream != nil {
			stream.update(container, pod.Gone)
		}
	}
	return started
}

// Stop ends the observation, and then prints what the logs still hold, for as long as ctx allows.
func (o *Observer) Stop(ctx context.Context) {
	if o == nil {
		return
	}
	o.leave()
	o.stop()
	o.running.Wait()
	if !o.options.Logs {
		return
	}
	pods, err := o.list(ctx) // the verdict can come before the pod's last change
	if isForbidden(err) {
		o.log.Warnf("no logs: %s", oneLine(err))
	}
	var order []*logStream
	for _, pod := range pods {
		order = append(order, o.track(Change{Object: pod})...)
	}
	for _, stream := range o.streams {
		if !slices.Contains(order, stream) {
			o.running.Go(func() { stream.drain(ctx) })
		}
	}
	o.running.Wait()
	for _, stream := range order { // one by one, so that init containers come first
		stream.drain(ctx)
	}
}
