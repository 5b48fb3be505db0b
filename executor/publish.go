package executor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/kubestep/kubestep/internal/outputs"
	"github.com/kubestep/kubestep/internal/resource"
	"github.com/kubestep/kubestep/step"
)

// publish gives the result to every sink, and returns it as they finally hold it. The outputs folder comes last
// on success, because its result.json tells others that all is saved. On failure it comes first, because an
// unreachable cluster must not use up the time for it.
func (r *run) publish(ctx context.Context, result step.Result) step.Result {
	local, remote := r.localSinks(), slices.Clone(r.config.Sinks)
	if result.Identity != "" { // an invalid step has none, and must not change the cluster
		remote = append(r.clusterSinks(), remote...)
	}
	if result.Phase != step.PhaseSucceeded {
		return r.publishFailure(ctx, append(local, remote...), result, nil)
	}
	sinks := slices.Concat(remote, local)
	for i, sink := range sinks {
		err := sink.Publish(ctx, result)
		if err == nil {
			continue
		}
		failed := end(step.ReasonPublishFailed, "the result could not be saved: %s", err)
		result.Phase, result.ExitCode = failed.phase()
		result.Reason, result.Message = failed.reason, r.log.Clean(strings.ReplaceAll(failed.summary, "\n", "\n  "))+"\n  before that: "+result.Message
		// A sink that is out of reach has had its time. One that only lacks room can still take the verdict.
		if _, tooLarge := errors.AsType[*outputs.TooLargeError](err); !tooLarge {
			sinks = slices.Delete(sinks, i, i+1)
		}
		return r.publishFailure(ctx, sinks, result, err)
	}
	return result
}

// publishFailure cannot make the result worse, so a sink that fails is a warning.
func (r *run) publishFailure(ctx context.Context, sinks []Sink, result step.Result, known error) step.Result {
	for _, sink := range sinks {
		err := sink.Publish(ctx, result)
		if _, tooLarge := errors.AsType[*outputs.TooLargeError](err); tooLarge {
			if known == nil || known.Error() != err.Error() {
				r.log.Warnf("the outputs could not be saved: %s", err)
			}
			bare := result
			bare.Outputs = step.OutputValues{}
			err = sink.Publish(ctx, bare)
		}
		if err != nil {
			r.log.Warnf("the result could not be saved: %s", err)
		}
	}
	return result
}

func (r *run) localSinks() (sinks []Sink) {
	if r.config.TerminationLog != "" {
		sinks = append(sinks, outputs.TerminationLog(r.config.TerminationLog))
	}
	if r.config.ResultFile != "" {
		sinks = append(sinks, outputs.File(r.config.ResultFile))
	}
	if r.config.OutputsDir != "" {
		sinks = append(sinks, outputs.Dir(r.config.OutputsDir))
	}
	return sinks
}

func (r *run) clusterSinks() (sinks []Sink) {
	audience := outputs.Audience{PublishSecrets: r.config.PublishSecrets, Log: r.log}
	if name := r.config.ResultConfigMap; name != "" {
		ref := resource.Ref{Kind: resource.ConfigMaps, Namespace: r.namespace, Name: name}
		sinks = append(sinks, outputs.ConfigMap{Audience: audience, Client: r.client, Ref: ref})
	}
	if r.config.Pod.Name != "" && !r.config.NoAnnotation {
		key := cmp.Or(r.config.AnnotationKey, outputs.DefaultAnnotationKey)
		sinks = append(sinks, outputs.Annotation{Audience: audience, Client: r.homeClient(), Pod: r.podRef(), Key: key})
	}
	return sinks
}

// homeClient reaches the step's own pod as the pod itself, whatever cluster and user the step works with.
func (r *run) homeClient() *resource.Client {
	if home, err := r.home(); err == nil {
		return home.Client(r.log)
	}
	return r.client
}

func (r *run) podRef() resource.Ref {
	namespace := cmp.Or(r.config.Pod.Namespace, r.config.Namespace, r.client.Namespace)
	return resource.Ref{Kind: resource.Pods, Namespace: namespace, Name: r.config.Pod.Name}
}
