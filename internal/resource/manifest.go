package resource

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubestep/kubestep/internal/document"
	"github.com/kubestep/kubestep/internal/redact"
	"github.com/kubestep/kubestep/step"
)

// Document is one object of a manifest, or the body of a patch.
type Document struct {
	// Value is a JSON value: a map, or for a JSON patch, a list.
	Value any
	// Place says where it was written, for messages.
	Place string
}

// Object returns the document as an object that shares its content. It is empty if the document is not a map.
func (d Document) Object() *unstructured.Unstructured {
	content, _ := d.Value.(map[string]any)
	return &unstructured.Unstructured{Object: content}
}

func encode(value any) []byte {
	data, _ := json.Marshal(value) // callers pass JSON values only
	return data
}

// Reader reads the manifests of one step, within one set of limits.
type Reader struct {
	Inputs document.Inputs
	Stdin  io.Reader
	// NoFiles refuses every path, for steps that come from another machine.
	NoFiles bool
	Log     *redact.Log

	bytes, documents int
	stdinRead        bool
}

// All parses a step's own manifest and then its files.
func (r *Reader) All(manifest step.Manifest, files []string, recursive bool) ([]Document, error) {
	docs, err := r.Text("manifest", []byte(manifest.Text), manifest.LineOffset)
	for _, path := range files {
		if err != nil {
			break
		}
		var more []Document
		more, err = r.File(path, recursive)
		docs = append(docs, more...)
	}
	return docs, err
}

// Text parses a manifest. A List gives its items.
func (r *Reader) Text(name string, text []byte, lineOffset int) ([]Document, error) {
	if r.bytes += len(text); r.bytes > document.MaxBytes {
		return nil, fmt.Errorf("%s: the step's manifests are %w", name, document.ErrTooLarge)
	}
	roots, err := document.Parse(text, lineOffset)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	converter := document.Converter{Inputs: r.Inputs}
	var docs []Document
	for _, root := range roots {
		value, err := converter.Value(root)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		doc := Document{Value: value, Place: fmt.Sprintf("%s: line %d", name, root.Line)}
		// In Argo's own kinds, such a placeholder belongs to the workflow that the manifest defines.
		if input := converter.TakeUndeclared(); input != "" && !strings.HasPrefix(doc.Object().GetAPIVersion(), "argoproj.io/") {
			r.Log.Warnf("%s: the input %q is not declared, so its placeholder stays as it is", doc.Place, input)
		}
		docs = appendItems(docs, doc)
	}
	if r.documents += len(docs); r.documents > document.MaxDocuments {
		return nil, fmt.Errorf("%s: more than the limit of %d documents", name, document.MaxDocuments)
	}
	for _, doc := range docs {
		if doc.Object().GetKind() == "Secret" {
			r.Log.LearnSecret(string(encode(doc.Value)))
		}
	}
	for _, warning := range converter.Warnings {
		r.Log.Warnf("%s: %s", name, warning)
	}
	return docs, nil
}

func appendItems(docs []Document, doc Document) []Document {
	list := doc.Object()
	items, isList := list.Object["items"].([]any)
	itemKind, named := strings.CutSuffix(list.GetKind(), "List")
	if !isList || !named {
		return append(docs, doc)
	}
	for i, value := range items {
		item := Document{Value: value, Place: fmt.Sprintf("%s: item %d", doc.Place, i+1)}
		if object := item.Object(); object.Object != nil && object.GetKind() == "" && itemKind != "" {
			object.SetKind(itemKind)
			object.SetAPIVersion(list.GetAPIVersion())
		}
		docs = appendItems(docs, item)
	}
	return docs
}

// File parses a file, standard input for "-", or the .yaml, .yml and .json files of a folder in name order.
func (r *Reader) File(path string, recursive bool) ([]Document, error) {
	switch {
	case r.NoFiles:
		return nil, fmt.Errorf("the file %s is refused: this step may not read files; put the text in manifest", path)
	case strings.Contains(path, "://"):
		return nil, errors.New("-f takes files, folders and -, not URLs; download the manifest first, or pipe it to -f -")
	case path == "-" && r.stdinRead:
		return nil, errors.New("standard input can be read only once")
	case path == "-":
		r.stdinRead = true
	default:
		info, err := os.Stat(path)
		if err == nil && info.IsDir() {
			return r.folder(path, recursive)
		}
		if err != nil && strings.Contains(path, ",") {
			return r.All(step.Manifest{}, strings.Split(path, ","), recursive)
		}
	}
	data, err := document.ReadFile(path, r.Stdin)
	if err != nil {
		return nil, err
	}
	return r.Text(document.Name(path), data, 0)
}

func (r *Reader) folder(root string, recursive bool) ([]Document, error) {
	var docs []Document
	root += string(filepath.Separator) // so that a link to a folder is followed
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == root:
			return err
		// A mounted ConfigMap keeps a second copy of its files in a folder that starts with "..".
		case entry.IsDir() && (!recursive || strings.HasPrefix(entry.Name(), "..")):
			return fs.SkipDir
		case entry.IsDir() || !slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(path)):
			return nil
		}
		some, err := r.File(path, false)
		docs = append(docs, some...)
		return err
	})
	return docs, err
}

// check makes sure that the document names an object, and that the fields kubestep edits can be edited.
func (d Document) check() error {
	object := d.Object()
	if object.Object == nil {
		return fmt.Errorf("%s: not a Kubernetes object; a document must be a mapping with apiVersion and kind", d.Place)
	}
	if object.GetKind() == "" && (object.Object["resource"] != nil || object.Object["job"] != nil) {
		return fmt.Errorf("%s: this is a step file, not a manifest; run it with `kubestep run`", d.Place)
	}
	for _, field := range []string{"apiVersion", "kind", "metadata.name", "metadata.generateName", "metadata.namespace"} {
		value, _, err := unstructured.NestedFieldNoCopy(object.Object, strings.Split(field, ".")...)
		text, isText := value.(string)
		switch {
		case err != nil:
			return fmt.Errorf("%s: metadata must be a mapping", d.Place)
		case value != nil && !isText:
			return fmt.Errorf("%s: %s must be text; quote it", d.Place, field)
		case text == "" && !strings.HasPrefix(field, "metadata"):
			return fmt.Errorf("%s: %s is missing", d.Place, field)
		}
		for segment := range strings.SplitSeq(text, "/") {
			if field != "apiVersion" {
				segment = text
			}
			if err := checkSegment(segment); err != nil || strings.Count(text, "/") > 1 {
				return fmt.Errorf("%s: %s %q is not valid", d.Place, field, text)
			}
		}
	}
	for _, field := range []string{"labels", "annotations"} {
		if err := d.checkTextMap(field); err != nil {
			return err
		}
	}
	if object.GetName() == "" && object.GetGenerateName() == "" && !isReview(object) {
		return fmt.Errorf("%s: metadata.name is missing", d.Place)
	}
	return nil
}

// isReview reports a question to the server, such as a SelfSubjectAccessReview, which has no name and is not stored.
func isReview(object *unstructured.Unstructured) bool {
	return strings.HasSuffix(object.GetKind(), "Review") && strings.HasPrefix(object.GetAPIVersion(), "auth") && object.GetName() == ""
}

func (d Document) checkTextMap(field string) error {
	value, _, _ := unstructured.NestedFieldNoCopy(d.Object().Object, "metadata", field)
	entries, isMap := value.(map[string]any)
	if value != nil && !isMap {
		return fmt.Errorf("%s: metadata.%s must be a mapping", d.Place, field)
	}
	for key, entry := range entries {
		if _, isText := entry.(string); entry != nil && !isText {
			return fmt.Errorf("%s: metadata.%s: the value of %s must be text; quote it", d.Place, field, key)
		}
	}
	return nil
}

// checkSegment keeps a name from reaching another path of the API.
func checkSegment(name string) error {
	if name == "." || name == ".." || strings.ContainsAny(name, "/%") {
		return fmt.Errorf("%q is not a valid name", name)
	}
	return nil
}

// forgetOrigin turns the output of `kubectl get -o yaml` back into the manifest that it came from.
func forgetOrigin(object *unstructured.Unstructured) {
	for _, field := range []string{"uid", "resourceVersion", "creationTimestamp", "generation", "managedFields", "selfLink"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	for _, key := range []string{identityKey, revisionsKey} {
		unstructured.RemoveNestedField(object.Object, "metadata", "annotations", key)
	}
	delete(object.Object, "status")
	// The server makes a Job's selector from its UID, and refuses one made from another.
	if manual, _, _ := unstructured.NestedBool(object.Object, "spec", "manualSelector"); object.GetKind() != "Job" || manual {
		return
	}
	unstructured.RemoveNestedField(object.Object, "spec", "selector")
	for _, label := range []string{"controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name"} {
		unstructured.RemoveNestedField(object.Object, "metadata", "labels", label)
		unstructured.RemoveNestedField(object.Object, "spec", "template", "metadata", "labels", label)
	}
}

// SetEntry sets one key of the map at path, and makes the maps that are missing or null on the way.
func SetEntry(object map[string]any, key string, value any, path ...string) {
	for _, field := range path {
		next, isMap := object[field].(map[string]any)
		if !isMap {
			next = map[string]any{}
			object[field] = next
		}
		object = next
	}
	object[key] = value
}

func annotate(object *unstructured.Unstructured, key, value string) {
	SetEntry(object.Object, key, value, "metadata", "annotations")
}
