package resource

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubestep/kubestep/internal/flags"
	"github.com/kubestep/kubestep/step"
)

// Action is a verb with all that it needs, checked as far as that is possible without a cluster.
type Action struct {
	Verb step.Action
	flags.Kubectl
	// Docs are the objects of the manifest. Without them, words name the objects.
	Docs []Document
	// Body is the patch, unless each document is its own.
	Body *Document

	Strategy step.MergeStrategy
	IfExists step.IfExists
	// Identity marks what the step creates.
	Identity string
	// HasFailed judges an existing object for recreateIfFailed.
	HasFailed func(Object) bool
	// NeedsObject says that conditions or outputs will read the result, which may cost a request.
	NeedsObject bool
	// NeedsOrigin says that a restarted step must know what it created, which may cost a request.
	NeedsOrigin bool
	// AddsOwner says that the documents were given an owner, which must not displace others.
	AddsOwner bool
	// AllowAbsent makes get return a missing object as absent.
	AllowAbsent bool
	// HasExports says that Check took the server's own fields out of some document.
	HasExports bool

	words []word
}

// word is a kind from the command line, and a name unless the whole kind is meant.
type word struct{ kind, name string }

// NewAction reads the step's manifests and checks them against its flags.
func NewAction(r *step.Resource, kubectl flags.Kubectl, reader *Reader) (*Action, error) {
	a := &Action{Verb: r.Action, Kubectl: kubectl, Strategy: r.MergeStrategy, IfExists: r.IfExists}
	a.AllowAbsent = kubectl.IgnoreNotFound || r.WaitForCreation
	files := kubectl.Filenames
	if r.ManifestFrom != nil {
		if r.Manifest.Text != "" {
			return nil, errors.New("manifest and manifestFrom are both set; keep one")
		}
		files = append([]string{r.ManifestFrom.File}, files...)
	}
	var err error
	if a.Docs, err = reader.All(r.Manifest, files, kubectl.Recursive); err != nil {
		return nil, err
	}
	if a.words, err = parseWords(kubectl.Args); err != nil {
		return nil, err
	}
	if a.Verb == step.Patch {
		if err := a.findPatch(reader); err != nil {
			return nil, err
		}
	}
	return a, a.Check()
}

// parseWords takes KIND[,KIND] [NAME...] or KIND/NAME....
func parseWords(args []string) ([]word, error) {
	if len(args) == 0 {
		return nil, nil
	}
	var words []word
	slashed := strings.Contains(args[0], "/")
	for i, arg := range args {
		kind, name, hasSlash := strings.Cut(arg, "/")
		switch {
		case arg == "" || hasSlash && (kind == "" || name == ""):
			return nil, fmt.Errorf("a kind or a name is empty in %q", args)
		case strings.ContainsAny(arg, " \t") && i == 0:
			return nil, fmt.Errorf("%q is one word with a space; give the kind and the name as two", arg)
		case strings.Trim(arg, "=!<>&|") == "":
			return nil, fmt.Errorf("%q is not a name; put a whole condition in quotes", arg)
		case hasSlash != slashed:
			return nil, fmt.Errorf("%q mixes two forms; write KIND NAME, or KIND/NAME for each", args)
		case slashed:
			words = append(words, word{kind, name})
		}
	}
	if !slashed {
		names := args[1:]
		if len(names) == 0 {
			names = []string{""}
		}
		for kind := range strings.SplitSeq(args[0], ",") {
			for _, name := range names {
				words = append(words, word{kind, name})
			}
		}
	}
	for _, w := range words {
		if err := checkSegment(w.name); err != nil {
			return nil, err
		}
	}
	return words, nil
}

// Check refuses what kubectl would refuse, and drops the documents that the selector leaves out.
func (a *Action) Check() error {
	if err := a.checkFlags(); err != nil {
		return err
	}
	selector, err := labels.Parse(a.Selector)
	if err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	if len(a.words) > 0 {
		return a.checkWords()
	}
	if len(a.Docs) == 0 {
		if a.Verb == step.Get || a.Verb == step.Delete {
			return fmt.Errorf("%s needs a manifest, or a kind with names or a selector", a.Verb)
		}
		return fmt.Errorf("%s needs a manifest that holds at least one object", a.Verb)
	}
	if a.FieldSelector != "" || a.AllNamespaces {
		return errors.New("--field-selector and --all-namespaces need a kind, not a manifest")
	}
	for _, doc := range a.Docs {
		if err := a.checkDocument(doc); err != nil {
			return err
		}
	}
	a.Docs = slices.DeleteFunc(a.Docs, func(d Document) bool { return !selector.Matches(labels.Set(d.Object().GetLabels())) })
	if len(a.Docs) == 0 && a.Verb != step.Delete && a.Verb != step.Get {
		return fmt.Errorf("no document of the manifest matches the selector %s", a.Selector)
	}
	return nil
}

func (a *Action) checkFlags() error {
	if _, err := fields.ParseSelector(a.FieldSelector); err != nil {
		return fmt.Errorf("--field-selector: %w", err)
	}
	switch {
	case a.Namespace != "" && len(validation.IsDNS1123Label(a.Namespace)) > 0:
		return fmt.Errorf("--namespace: %q is not a valid namespace", a.Namespace)
	case a.ForceConflicts && !a.ServerSide:
		return errors.New("--force-conflicts works only with --server-side")
	case a.ServerSide && a.Force:
		return errors.New("--force does not work with --server-side; --force-conflicts takes over fields")
	case a.ServerSide && a.IsClientDryRun():
		return errors.New("--dry-run=client does not work with --server-side; use --dry-run=server")
	case a.Verb == step.Apply && a.Subresource != "" && !a.ServerSide:
		return errors.New("apply takes --subresource only with --server-side")
	case a.Verb != step.Delete && a.Force && (a.IsDryRun() || a.Subresource != ""):
		return errors.New("--force deletes the object, so it does not work with --dry-run or --subresource")
	case a.Now && a.GracePeriod >= 0:
		return errors.New("--now and --grace-period are both set; keep one")
	case a.All && a.Selector+a.FieldSelector != "":
		return errors.New("--all and a selector are both set; keep one")
	case slices.Contains([]string{"exec", "attach", "portforward", "proxy", "log"}, a.Subresource):
		return fmt.Errorf("--subresource=%s is a stream, not an object", a.Subresource)
	}
	return nil
}

func (a *Action) checkWords() error {
	named := a.words[0].name != ""
	chosen := strings.TrimSpace(a.Selector+a.FieldSelector) != "" || a.All
	switch {
	case a.Verb != step.Get && a.Verb != step.Delete && a.Verb != step.Patch:
		return fmt.Errorf("%s takes its objects from a manifest, not from words such as %q; name a file with -f, or run a step file with `kubestep run`", a.Verb, a.Args[0])
	case len(a.Docs) > 0:
		return fmt.Errorf("the objects are named twice, by a manifest and by %q; keep one", a.Args)
	case named && (chosen || a.AllNamespaces):
		return errors.New("a name does not go with a selector, --all or --all-namespaces")
	case !named && a.Verb == step.Patch:
		return fmt.Errorf("patch needs a name after %q", a.Args[0])
	case !named && a.Subresource != "":
		return errors.New("--subresource needs a name")
	case !named && a.Verb == step.Delete && !chosen:
		return fmt.Errorf("delete needs a name, a selector or --all after %q", a.Args[0])
	}
	return nil
}

func (a *Action) checkDocument(doc Document) error {
	if err := doc.check(); err != nil {
		return err
	}
	object := doc.Object()
	if object.GetName() == "" && a.Verb != step.Create {
		return fmt.Errorf("%s: %s needs metadata.name; only create takes generateName", doc.Place, a.Verb)
	}
	if object.GetUID() != "" && (a.Verb == step.Create || a.Verb == step.Apply && a.Subresource == "" || a.Verb == step.Replace && a.Force) {
		a.HasExports = true
		forgetOrigin(object)
	}
	return nil
}

// ChoosesMany reports that a selector or a bare kind chooses the objects, so that outputs see a List.
func (a *Action) ChoosesMany() bool { return len(a.words) > 0 && a.words[0].name == "" }

// MayName reports that some document has that name. Which kind a word means, only a cluster knows.
func (a *Action) MayName(name string) bool {
	return len(a.words) > 0 || slices.ContainsFunc(a.Docs, func(d Document) bool { return Saved(d).isNamed(name) })
}

// KindNames lists the distinct kinds that the action names, as far as that is known without a cluster.
func (a *Action) KindNames() []string {
	var names []string
	for _, doc := range a.Docs {
		names = append(names, doc.Object().GetKind())
	}
	slices.Sort(names)
	return slices.Compact(names)
}
