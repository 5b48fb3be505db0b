package pods

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kubestep/kubestep/internal/kube"
	"github.com/kubestep/kubestep/internal/watch"
)

// Options say what is shown of a workload.
type Options struct {
	// Logs streams the log of every container.
	Logs bool
	// Marker starts the part of a log line that is not meant for people.
	Marker string
	// Confidential keeps all that the containers wrote out of a diagnosis.
	Confidential bool
	// OnPod is called with each version of each pod, from one goroutine.
	OnPod func(watch.Event)
	// OnError is called if the pods cannot be followed.
	OnError func(error)
}

// Observer reports on the pods behind one object while a step waits for it.
type Observer struct {
	*workload
	options Options
	// made says that the step has just created the object, so that all its pods ever logged is news.
	made        bool
	began       time.Time
	stop, leave func()
	running     sync.WaitGroup
	// seesPods says that pod statuses arrive, so that events which repeat them can be left out.
	seesPods atomic.Bool
	streams  map[string]*logStream // by pod UID and container
}

// Observe starts an Observer, or returns nil for a kind that has neither pods nor events.
func Observe(ctx context.Context, client *kube.Client, warnings *Warnings, root kube.Object, made bool, options Options) *Observer {
	o := &Observer{workload: workloadOf(client, root), options: options, made: made, began: client.Clock().Now(), streams: map[string]*logStream{}}
	if !o.hasPods && !root.Kind().HasStatus() {
		return nil
	}
	ctx, o.stop = context.WithCancel(ctx)
	o.leave = warnings.listen(o.workload, func(event kube.Object) {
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

func (o *Observer) reportWarning(ctx context.Context, event kube.Object) {
	inPodStatus := event.Get("involvedObject.kind").Str == "Pod" &&
		slices.Contains([]string{"Failed", "BackOff", "FailedScheduling", "ErrImageNeverPull"}, event.Get("reason").Str)
	if (!inPodStatus || !o.seesPods.Load()) && o.concerns(ctx, event) {
		o.client.Log().Warnf("%s", describeEvent(event))
	}
}

func (o *Observer) followPods(ctx context.Context) {
	err := watch.Follow(ctx, o.client, kube.Snapshot{Query: o.pods}, watch.Options{}, func(changes []watch.Event) bool {
		o.seesPods.Store(true)
		for _, change := range changes {
			if o.includes(ctx, change.Object) {
				o.sawPod(ctx, change)
			}
		}
		return false
	})
	if kube.IsInterrupted(err) {
		return
	}
	if o.options.Logs {
		o.client.Log().Warnf("no logs: %s", kube.OneLine(err))
	}
	if o.options.OnError != nil {
		o.options.OnError(err)
	}
}

func (o *Observer) sawPod(ctx context.Context, pod watch.Event) {
	for _, obstacle := range obstacles(pod.Object) {
		o.client.Log().Warnf("%s is stuck: %s", pod.Ref(), obstacle)
	}
	if o.options.OnPod != nil {
		o.options.OnPod(pod)
	}
	for _, stream := range o.track(pod) {
		o.running.Go(func() { stream.follow(ctx) })
	}
}

// track tells each container's stream of its state, and returns the streams that are new.
func (o *Observer) track(pod watch.Event) (started []*logStream) {
	if !o.options.Logs {
		return nil
	}
	for _, container := range Containers(pod.Object) {
		key := pod.UID() + "/" + container.Name
		stream := o.streams[key]
		if stream == nil && container.HasRun {
			stream = newLogStream(o.client, pod.Ref(), container.Name, o.options.Marker)
			// The past of a server that ran before the step began is not this step's log.
			if !o.made && pod.Get("spec.restartPolicy").Str == "Always" && pod.Get("metadata.creationTimestamp").Time().Before(o.began.Add(-time.Minute)) {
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
	o.leave()
	o.stop()
	o.running.Wait()
	if !o.options.Logs {
		return
	}
	pods, err := o.list(ctx) // the verdict can come before the pod's last change
	if kube.IsForbidden(err) {
		o.client.Log().Warnf("no logs: %s", kube.OneLine(err))
	}
	var order []*logStream
	for _, pod := range pods {
		order = append(order, o.track(watch.Event{Object: pod})...)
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
