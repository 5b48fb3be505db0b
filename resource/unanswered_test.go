package resource

import (
	"fmt"
	"testing"

	"github.com/kubestep/kubestep/internal/kube"
)

func TestWrittenOver(t *testing.T) {
	// The manager "us" owns the image of the container c and the finalizer a.
	const owned = `{"f:spec":{"f:containers":{"k:{\"name\":\"c\"}":{".":{},"f:image":{}}},"f:finalizers":{"v:\"a\"":{}}}}`
	spec := func(image, rest string) string {
		return fmt.Sprintf(`{"containers":[{"name":"other","image":"x"},{"name":"c","image":%q}]%s}`, image, rest)
	}
	// reads are the specs before each try, and want is the index of the one that was written over.
	for name, c := range map[string]struct {
		reads []string
		after string
		want  int
	}{
		"stored":                 {[]string{spec("old", ""), spec("new", "")}, spec("new", ""), 0},
		"stored, partly undone":  {[]string{spec("old", `,"n":1`), spec("new", `,"n":1`)}, spec("new", `,"n":2`), 0},
		"an item stored":         {[]string{spec("old", ""), spec("old", `,"finalizers":["b","a"]`)}, spec("old", `,"finalizers":["b","a"]`), 0},
		"a removal stored":       {[]string{spec("old", `,"n":1`), spec("old", `,"theirs":1`)}, spec("old", ""), 0},
		"the same field edited":  {[]string{spec("old", ""), spec("theirs", "")}, spec("new", ""), 1},
		"another field added":    {[]string{spec("old", ""), spec("old", `,"n":1`)}, spec("new", `,"n":1`), 1},
		"another field removed":  {[]string{spec("old", `,"n":1`), spec("old", "")}, spec("new", ""), 1},
		"only the second stored": {[]string{spec("old", ""), spec("theirs", ""), spec("new", "")}, spec("new", ""), 1},
	} {
		t.Run(name, func(t *testing.T) {
			version := func(number int, spec string) kube.Object {
				const text = `{"metadata":{"uid":"u","resourceVersion":"%d","managedFields":[{"manager":"us","fieldsV1":%s}]},"spec":%s}`
				return kube.NewObject(kube.Kind{}, fmt.Sprintf(text, number, owned, spec))
			}
			w, last := &write{WriteOptions: WriteOptions{FieldManager: "us"}}, len(c.reads)-1
			for i, read := range c.reads[:last] {
				w.unanswered = append(w.unanswered, version(i, read))
			}
			if got := w.writtenOver(version(last, c.reads[last]), version(last+1, c.after)).Version(); got != fmt.Sprint(c.want) {
				t.Errorf("the version is %s, not %d", got, c.want)
			}
		})
	}
}
