package condition

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/kubestep/kubestep/internal/redact"
)

// object is the server's JSON, read in place.
type object struct {
	json string
	// checkAge makes a status or a condition from an older generation count as stale.
	checkAge bool
	status   *gjson.Result
}

func (o *object) get(path string) gjson.Result { return gjson.Get(o.json, path) }

// inStatus finds the status once, since it comes after a spec of any size.
func (o *object) inStatus(path string) gjson.Result {
	if o.status == nil {
		o.status = new(o.get("status"))
	}
	return o.status.Get(path)
}

func (o *object) is(apiVersion, kind string) bool {
	return o.get("apiVersion").Str == apiVersion && o.get("kind").Str == kind
}

func (o *object) isSecret() bool   { return o.is("v1", "Secret") }
func (o *object) isDeleting() bool { return o.get("metadata.deletionTimestamp").Str != "" }

// neverCatchesUp reports that no controller will raise observedGeneration again.
func (o *object) neverCatchesUp() bool {
	return o.isDeleting() || o.is("v1", "Pod") && o.finished()
}

func (o *object) behind(observed gjson.Result) bool {
	return o.checkAge && observed.Type == gjson.Number && observed.Int() < o.get("metadata.generation").Int() && !o.neverCatchesUp()
}

// statusCondition is one entry of status.conditions.
type statusCondition struct {
	exists, stale                 bool
	name, status, reason, message string
}

func (c statusCondition) isTrue() bool { return !c.stale && strings.EqualFold(c.status, "True") }

func (c statusCondition) String() string {
	text := c.name + "=" + c.status
	if c.stale {
		text += " from an older generation"
	}
	return join(text, c.reason, c.message)
}

func join(parts ...string) string {
	return redact.Shorten(strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": "), 1000)
}

func (o *object) conditions() []statusCondition {
	var all []statusCondition
	for _, entry := range o.inStatus("conditions").Array() {
		all = append(all, statusCondition{
			exists: true, stale: o.behind(entry.Get("observedGeneration")),
			name: entry.Get("type").Str, status: entry.Get("status").String(),
			reason: entry.Get("reason").Str, message: entry.Get("message").Str,
		})
	}
	return all
}

// condition returns the last entry of that type, since some controllers append to the list as to a log.
func (o *object) condition(name string) statusCondition {
	for _, entry := range slices.Backward(o.conditions()) {
		if strings.EqualFold(entry.name, name) {
			return entry
		}
	}
	return statusCondition{}
}

func (o *object) finished() bool {
	for _, name := range []string{"Complete", "Completed", "Succeeded", "Failed"} {
		if found := (&object{json: o.json, status: o.status}).condition(name); found.isTrue() {
			return true
		}
	}
	for _, path := range []string{"completionTime", "finishedAt", "terminationTime"} {
		if o.inStatus(path).Str != "" {
			return true
		}
	}
	return slices.Contains([]string{"succeeded", "completed", "failed"}, strings.ToLower(o.inStatus("phase").Str))
}

// Finished reports whether the object has run to its end, so that deleting it cannot undo its verdict.
func Finished(json string) bool { return (&object{json: json}).finished() }

// OwnAccount lists what the object's status says about itself: its phase, its message and its conditions.
func OwnAccount(json string) []string {
	o := &object{json: json}
	var lines []string
	for _, fields := range [][3]string{
		{"phase", "reason", "message"},
		{"applicationState.state", "applicationState.reason", "applicationState.errorMessage"},
	} {
		if text := join(o.inStatus(fields[0]).Str, o.inStatus(fields[1]).Str, o.inStatus(fields[2]).Str); text != "" {
			lines = append(lines, "status: "+text)
		}
	}
	const most = 5
	said := slices.DeleteFunc(o.conditions(), func(c statusCondition) bool { return c.reason == "" && c.message == "" })
	for _, entry := range said[max(0, len(said)-most):] {
		lines = append(lines, fmt.Sprint("condition ", entry))
	}
	return lines
}
