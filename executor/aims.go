package executor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/kubestep/kubestep/internal/jobs"
	"github.com/kubestep/kubestep/internal/resource"
	"github.com/kubestep/kubestep/step"
)

// resolveJobs builds and checks every Job before the first is created.
func (r *run) resolveJobs(ctx context.Context) ([]*jobRun, error) {
	namespace := r.namespace
	if own := r.job.Base.Object().GetNamespace(); own != "" {
		namespace = own
	}
	pods := resource.Query{Ref: resource.Ref{Kind: resource.Pods, Namespace: namespace}, Selector: r.job.ForEachPod}
	if err := r.confine(pods.Ref); err != nil {
		return nil, err
	}
	image, err := r.shimImage(ctx)
	if err != nil {
		return nil, err
	}
	owner, err := r.owner(ctx)
	if err != nil {
		return nil, err
	}
	aims, err := r.aims(ctx, pods)
	if err != nil {
		return nil, err
	}
	var all []*jobRun
	for _, aim := range aims {
		action := r.jobAction(r.job.Build(r.identity, image, aim))
		if aim.Earlier {
			action.IfExists = step.IfExistsFail // with its target gone, it can be awaited but not tried again
		}
		targets, err := r.resolve(ctx, action, owner)
		if err != nil {
			return nil, err
		}
		all = append(all, &jobRun{aim: aim, action: action, target: targets[0]})
	}
	return all, nil
}

func (r *run) aims(ctx context.Context, pods resource.Query) ([]jobs.Aim, error) {
	// This also shows that the step may read pods, before a command runs whose result it could not get.
	own, err := r.client.List(ctx, resource.Query{Ref: pods.Ref, Selector: jobs.Selector(r.identity)})
	switch {
	case err != nil:
		return nil, err
	case r.job.Service != "":
		service := resource.Ref{Kind: resource.Services, Namespace: pods.Namespace, Name: r.job.Service}
		if _, err = r.client.Read(ctx, service); resource.Code(err) == http.StatusNotFound {
			err = end(step.ReasonNoMatch, "%s does not exist", service)
		}
		return []jobs.Aim{{Host: service.Name + "." + service.Namespace + ".svc"}}, err
	case r.job.ForEachPod == "":
		return []jobs.Aim{{}}, nil
	}
	found, err := r.client.List(ctx, pods)
	if err != nil {
		return nil, err
	}
	byName := map[string]jobs.Aim{}
	for _, pod := range own.Objects { // a Job from before a restart counts even if its target has gone
		byName[jobs.TargetOf(pod)] = jobs.Aim{Pod: jobs.TargetOf(pod), Earlier: true}
	}
	for _, pod := range found.Objects {
		phase, address := pod.Get("status.phase").Str, pod.Get("status.podIP").Str
		switch {
		case pod.Deleting() || phase == "Succeeded" || phase == "Failed" || jobs.NonceOf(pod) != "":
		case address == "":
			return nil, end(step.ReasonNoMatch, "%s matches %s but has no address yet; wait for it first", pod.Ref, pods.Selector)
		default:
			byName[pod.Name] = jobs.Aim{Pod: pod.Name, Host: address}
		}
	}
	if len(byName) == 0 {
		return nil, end(step.ReasonNoMatch, "forEachPod: there are no running %s", pods)
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b jobs.Aim) int { return strings.Compare(a.Pod, b.Pod) }), nil
}

// shimImage falls back to the container of the step's own pod that runs kubestep.
func (r *run) shimImage(ctx context.Context) (string, error) {
	const advice = "a job step needs a kubestep image to copy its shim from; set --shim-image or KUBESTEP_SHIM_IMAGE"
	if r.config.ShimImage != "" {
		return r.config.ShimImage, nil
	}
	if r.config.Pod.Name == "" {
		return "", errors.New(advice + ", or run in a pod that sets POD_NAME")
	}
	pod, err := r.homeClient().Read(ctx, r.podRef())
	if err != nil {
		return "", fmt.Errorf("%s, or let the step read its own pod: %w", advice, err)
	}
	images := pod.Get("spec.[initContainers,containers].@flatten.#.image").Array()
	var named []string
	for _, image := range images {
		if strings.Contains(image.Str, "kubestep") || len(images) == 1 {
			named = append(named, image.Str)
		}
	}
	if slices.Sort(named); len(slices.Compact(named)) != 1 {
		return "", fmt.Errorf("%s; it is not clear which container of %s is kubestep", advice, pod.Ref)
	}
	return named[0], nil
}
