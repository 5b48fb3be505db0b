package resource

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubestep/kubestep/internal/document"
	"github.com/kubestep/kubestep/internal/redact"
	"github.com/kubestep/kubestep/step"
)

// Reader reads the manifests of one step, within one set of limits.
type Reader struct {
	Inputs document.Inputs
	// ReadFile also reads "-". If it is nil, every path is refused, as for steps that come from another machine.
	ReadFile func(path string) ([]byte, error)
	Log      *redact.Log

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
		if err := doc.checkNotStep(); err != nil {
			return nil, err
		}
		// In Argo's own kinds, such a placeholder belongs to the workflow that the manifest defines.
		if input := converter.TakeUndeclared(); input != "" && !strings.HasPrefix(doc.Object().GetAPIVersion(), "argoproj.io/") {
			r.Log.Warnf("%s: %s stays as it is; only {{inputs.parameters.NAME}} with a declared NAME is filled in", doc.Place, input)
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
	case r.ReadFile == nil:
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
	data, err := r.ReadFile(path)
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
