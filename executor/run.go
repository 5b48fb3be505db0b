package executor

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/kubestep/kubestep/internal/document"
	"github.com/kubestep/kubestep/internal/outputs"
	"github.com/kubestep/kubestep/internal/redact"
	"github.com/kubestep/kubestep/internal/resource"
	"github.com/kubestep/kubestep/job"
	"github.com/kubestep/kubestep/step"
)

const defaultShutdownTimeout = 25 * time.Second

// run is one execution of one step.
type run struct {
	*Executor
	plan
	hooks job.Hooks
	log   *redact.Log

	client           *resource.Client
	namespace        string
	identity, checks string
	// windDown lasts a little longer than the step, for last words: logs, explanations and the finalizer.
	windDown context.Context

	mu sync.Mutex
	// touched are the objects that the step acted on, without their JSON. acted says that it may have written.
	touched []resource.Object
	acted   bool
	// vanished holds the UIDs of objects that the wait saw go.
	vanished map[string]bool
}

func (e *Executor) newRun() *run {
	return &run{Executor: e, log: redact.NewLog(e.config.Log), vanished: map[string]bool{}}
}

func (r *run) execute(caller context.Context, s step.Step) step.Result {
	resolved, err := r.applyFlags(s)
	if err != nil {
		return r.reject(caller, err)
	}
	ctx, stop := context.WithCancel(caller)
	if r.options.Timeout > 0 {
		ctx, stop = context.WithTimeoutCause(caller, time.Duration(r.options.Timeout), timeoutError(r.options.Timeout))
	}
	defer stop()
	if err := r.check(ctx, s, resolved); err != nil {
		return r.reject(ctx, err)
	}
	if err := r.prepare(); err != nil {
		return r.reject(ctx, err)
	}
	// Once the step is told to end, each stage has its share of the time that is left.
	shutdown := cmp.Or(r.config.ShutdownTimeout, defaultShutdownTimeout)
	windDown, stopWindDown := outlast(ctx, shutdown*3/10)
	defer stopWindDown()
	publishing, stopPublishing := outlast(ctx, shutdown*6/10)
	defer stopPublishing()
	cleaning, stopCleaning := outlast(caller, shutdown)
	defer stopCleaning()
	r.windDown = windDown

	result, replayed := r.replay(ctx)
	if !replayed {
		result = r.conclude(ctx, r.work(ctx))
	}
	if !r.kubectl.IsDryRun() {
		result = r.publish(publishing, result)
	}
	r.announce(result)
	if r.cleansUp(caller, result) {
		if ctx.Err() != nil {
			cleaning, stopCleaning = context.WithTimeout(cleaning, shutdown)
			defer stopCleaning()
		}
		r.cleanUp(cleaning, result)
	}
	return result
}

// prepare does the rest of what needs no request, which Check leaves out because it depends on this machine.
func (r *run) prepare() error {
	if r.config.OutputsDir != "" && !r.kubectl.IsDryRun() {
		if err := outputs.Dir(r.config.OutputsDir).Check(); err != nil {
			return err
		}
	}
	if r.job != nil {
		if err := r.job.CheckFiles(); err != nil {
			return err
		}
	}
	connect := r.cluster
	if !reflect.ValueOf(r.kubectl.Connection).IsZero() {
		connect = func() (*resource.Cluster, error) { return resource.Connect(r.config.REST, r.kubectl.Connection) }
	}
	cluster, err := connect()
	if err != nil {
		return err
	}
	r.client, r.namespace = cluster.Client(r.log), cmp.Or(r.kubectl.Namespace, r.config.Namespace, cluster.Namespace)
	if r.kubectl.ChoosesCluster() {
		r.namespace = cmp.Or(r.kubectl.Namespace, cluster.Namespace)
	}
	r.identify()
	return nil
}

func (r *run) work(ctx context.Context) ending {
	if r.job != nil {
		return r.runJobs(ctx)
	}
	return r.runResource(ctx)
}

func (r *run) reject(ctx context.Context, cause error) step.Result {
	e := ending{reason: step.ReasonInvalid, summary: cause.Error()}
	if unread, ok := errors.AsType[*document.Unread](cause); ok {
		e = interruption(ctx, "reading "+document.Name(unread.Path))
	}
	result := r.result(e)
	if !r.kubectl.IsDryRun() {
		publishing, stop := outlast(ctx, cmp.Or(r.config.ShutdownTimeout, defaultShutdownTimeout))
		defer stop()
		result = r.publish(publishing, result)
	}
	r.announce(result)
	return result
}

func (r *run) announce(result step.Result) {
	if r.config.OnPublished != nil {
		r.config.OnPublished(result)
	}
}

// record notes what an action did.
func (r *run) record(objects ...resource.Object) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, object := range objects {
		object.JSON = ""
		r.touched = append(r.touched, object)
	}
}

// appeared notes an object that the wait found, in place of any note of an earlier holder of its name.
func (r *run) appeared(object resource.Object) {
	r.mu.Lock()
	r.touched = slices.DeleteFunc(r.touched, func(o resource.Object) bool {
		return o.Name == object.Name && o.String() == object.String()
	})
	r.mu.Unlock()
	r.record(object)
}

func (r *run) noteVanished(uid string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.vanished[uid] = true
}

func (r *run) progress(done, total int, message string) {
	if r.config.OnProgress != nil {
		r.config.OnProgress(Progress{Done: done, Total: total, Message: r.log.Clean(message)})
	}
}

func (r *run) detached(ctx context.Context) bool { return errors.Is(context.Cause(ctx), ErrDetach) }

// outlast returns a context that ends some time after ctx does.
func outlast(ctx context.Context, extra time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(extra, cancel) })
	return longer, func() {
		stop()
		cancel()
	}
}
