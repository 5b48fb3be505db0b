package resource

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/kubestep/kubestep/internal/kube"
)

// noteTry keeps a verb that reads again after a failure from taking its own write for the state before it.
func (w *write) noteTry(before kube.Object, err error) {
	if kube.IsAmbiguous(err) && before.UID() != "" {
		w.unanswered = append(w.unanswered, before)
	}
}

// writtenOver is the version that the first stored try replaced. last is what the answered try read.
func (w *write) writtenOver(last, after kube.Object) kube.Object {
	reads := append(slices.Clone(w.unanswered), last)
	for i, read := range w.unanswered {
		if read.UID() == last.UID() && w.wasStored(read, reads[i+1], after) {
			return read
		}
	}
	return last
}

// wasStored tells by the next read whether a try took effect. A write owns each value that it changes, but nobody owns a
// removal: that counts as the try's, unless the try has left work undone.
func (w *write) wasStored(read, next, after kube.Object) bool {
	managers := next.Get("metadata.managedFields").Array()
	for _, entry := range managers {
		if entry.Get("manager").Str == w.FieldManager && ownsChange(entry.Get("fieldsV1"), read.Get("@this"), next.Get("@this"), after.Get("@this")) {
			return true
		}
	}
	old, between, final := leavesOf(read), leavesOf(next), leavesOf(after)
	removed, undone := false, false
	for _, leaves := range []map[string]string{old, final} {
		for path := range leaves {
			removed = removed || between[path] == "" && final[path] == ""
			undone = undone || old[path] == between[path] && between[path] != final[path]
		}
	}
	return len(managers) == 0 || removed && !undone
}

// ownsChange reports an owned field that had changed to its final value by the next read.
func ownsChange(owned, read, next, after gjson.Result) bool {
	children := owned.Map()
	for key, below := range children {
		if key != "." && ownsChange(below, member(read, key), member(next, key), member(after, key)) {
			return true
		}
	}
	return len(children) == 0 && read.Raw != next.Raw && next.Raw == after.Raw
}

// member finds the field or the list item that a key of managedFields names.
func member(parent gjson.Result, key string) gjson.Result {
	form, text, _ := strings.Cut(key, ":")
	if form == "f" {
		return parent.Get(gjson.Escape(text))
	}
	wanted := gjson.Parse(text)
	for _, item := range parent.Array() {
		matches := form == "k" || item.String() == wanted.String()
		for name, part := range wanted.Map() {
			matches = matches && item.Get(gjson.Escape(name)).String() == part.String()
		}
		if matches {
			return item
		}
	}
	return gjson.Result{}
}

// leavesOf is the JSON of each plain value that a manifest can set, by its path.
func leavesOf(object kube.Object) map[string]string {
	leaves := map[string]string{}
	var walk func(path string, value gjson.Result)
	walk = func(path string, value gjson.Result) {
		switch {
		case path == "/status", path == "/metadata/managedFields":
		case value.IsArray():
			for i, item := range value.Array() {
				walk(path+"/"+strconv.Itoa(i), item)
			}
		case value.IsObject():
			for name, field := range value.Map() {
				walk(path+"/"+name, field)
			}
		default:
			leaves[path] = value.Raw
		}
	}
	walk("", object.Get("@this"))
	return leaves
}
