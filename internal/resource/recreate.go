package resource

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubestep/kubestep/internal/condition"
	"github.com/kubestep/kubestep/step"
)

// recreate deletes old, waits until it is gone, and creates doc. It asks the server first whether doc would be
// accepted, so that a mistake in it does not cost the old object.
func (c *Client) recreate(ctx context.Context, a *Action, old Object, doc *unstructured.Unstructured) (Object, error) {
	if a.IsDryRun() {
		return old.as(step.OutcomeRecreated), nil
	}
	trial := *a
	trial.DryRun = "server"
	_, err := c.post(ctx, &trial, old.Ref, withoutPortsOf(old, doc))
	if err != nil && !hasReason(err, "AlreadyExists") && !fitsQuotaWithout(old, err) {
		return Object{}, hinted(err, "the existing object was left as it is")
	}
	c.log.Infof("%s: deleting it, to create it again", old.Ref)
	if old, err = c.remove(ctx, old, a.deleteOptions()); err != nil {
		return Object{}, err
	}
	if _, err = c.AwaitGone(ctx, old); err != nil {
		return old, err
	}
	object, err := c.createInQuota(ctx, a, old, doc)
	if err == nil && object.Outcome == "" && !a.owns(object) {
		object, err = Object{}, lostRaces("create", old.Ref)
	}
	switch {
	case err == nil:
		return object.as(step.OutcomeRecreated), nil
	case object.Outcome == "":
		object = old
	}
	return object, hinted(err, "the object that held the name has been deleted")
}

// createInQuota gives the quota controller time to notice that old is gone.
func (c *Client) createInQuota(ctx context.Context, a *Action, old Object, doc *unstructured.Unstructured) (Object, error) {
	var wait backoff
	for tries := 1; ; tries++ {
		object, err := c.createOnce(ctx, a, old.Ref, doc)
		if tries == maxRaces || !fitsQuotaWithout(old, err) || !wait.pause(ctx, nil) {
			return object, err
		}
	}
}

// withoutPortsOf leaves out the node ports that the old Service holds, so that the server objects only to those
// that others hold.
func withoutPortsOf(old Object, doc *unstructured.Unstructured) *unstructured.Unstructured {
	if old.Kind.APIVersion != Services.APIVersion || old.Kind.Name != Services.Name {
		return doc
	}
	held := old.Get("spec.[ports.#.nodePort,healthCheckNodePort].@flatten").Array()
	doc = doc.DeepCopy()
	spec, _ := doc.Object["spec"].(map[string]any)
	ports, _ := spec["ports"].([]any)
	for _, entry := range append([]any{spec}, ports...) {
		fields, _ := entry.(map[string]any)
		for _, name := range []string{"healthCheckNodePort", "nodePort"} {
			if slices.ContainsFunc(held, func(port gjson.Result) bool { return fields[name] == port.Int() }) {
				delete(fields, name)
			}
		}
	}
	return doc
}

// fitsQuotaWithout reports that err is a quota's refusal which the deletion of old would lift.
func fitsQuotaWithout(old Object, err error) bool {
	refusal, ok := errors.AsType[*Error](err)
	if !ok {
		return false
	}
	lists := regexp.MustCompile(`exceeded quota: .*requested: (\S+), used: (\S+), limited: (\S+)`).FindStringSubmatch(refusal.message)
	if lists == nil {
		return false
	}
	used, limited := amounts(lists[2]), amounts(lists[3])
	for name, needed := range amounts(lists[1]) {
		needed.Add(used[name])
		if needed.Sub(quotaUse(old, name)); needed.Cmp(limited[name]) > 0 {
			return false
		}
	}
	return true
}

func amounts(list string) map[string]quantity.Quantity {
	all := map[string]quantity.Quantity{}
	for pair := range strings.SplitSeq(list, ",") {
		name, text, _ := strings.Cut(pair, "=")
		all[name], _ = quantity.ParseQuantity(text) // the server wrote it
	}
	return all
}

// quotaUse is what the object uses of one entry of a quota, or 0 for an entry that is not known here.
func quotaUse(o Object, name string) (sum quantity.Quantity) {
	class, entry, byClass := strings.Cut(name, ".storageclass.storage.k8s.io/")
	if byClass {
		name = entry
	}
	switch {
	case strings.HasPrefix(name, "count/"):
		sum.Set(1)
	case byClass && class != o.Get("spec.storageClassName").Str, o.Kind.Name == Pods.Name && condition.Finished(o.JSON):
	case name == o.Kind.Plural, name == "services.loadbalancers" && o.Get("spec.type").Str == "LoadBalancer":
		sum.Set(1)
	case name == "services.nodeports":
		sum.Set(o.Get("spec.ports.#.nodePort|#").Int())
	default:
		side, what, _ := strings.Cut(name, ".")
		if side != "requests" && side != "limits" {
			side, what = "requests", name
		}
		sum = asked(o.Get("spec"), side, gjson.Escape(what))
	}
	return sum
}

// asked is the request or the limit of a claim or a pod, as the scheduler and quotas count it.
func asked(spec gjson.Result, side, what string) quantity.Quantity {
	amount := func(text gjson.Result) quantity.Quantity {
		parsed, _ := quantity.ParseQuantity(text.Str) // a missing one is zero
		return parsed
	}
	path := "resources." + side + "." + what
	var running, peak quantity.Quantity
	for _, container := range spec.Get("initContainers").Array() {
		with := amount(container.Get(path))
		if with.Add(running); container.Get("restartPolicy").Str == "Always" {
			running = with
		} else if with.Cmp(peak) > 0 {
			peak = with
		}
	}
	for _, container := range spec.Get("containers").Array() {
		running.Add(amount(container.Get(path)))
	}
	if running.Cmp(peak) > 0 {
		peak = running
	}
	if whole := spec.Get(path); whole.Exists() {
		peak = amount(whole)
	}
	peak.Add(amount(spec.Get("overhead." + what)))
	return peak
}
