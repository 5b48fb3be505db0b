package resource

import (
	"context"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubestep/kubestep/step"
)

func (c *Client) applyOnServer(ctx context.Context, a *Action, t Target) (Object, error) {
	// The mark would also land on a stranger's object, so only a step that looks first may set it.
	var before Object
	if a.NeedsOrigin && a.Subresource == "" {
		var err error
		if before, err = c.Read(ctx, t.Ref); err != nil && !isNotFound(err) {
			return Object{}, err
		}
		if before.JSON == "" || a.owns(before) {
			annotate(t.doc, IdentityKey, a.Identity)
		}
	}
	r := a.write("patch", t.Ref, encode(t.doc.Object))
	r.contentType = applyPatchType
	r.query.Set("force", strconv.FormatBool(a.ForceConflicts))
	answer, err := c.do(ctx, r)
	switch {
	case hasReason(err, "Conflict"):
		return Object{}, hinted(err, "remove those fields from the manifest, or take them over with --force-conflicts")
	case isAmbiguous(err) && a.NeedsOrigin && before.JSON == "":
		return Object{Ref: t.Ref, Outcome: step.OutcomeUnknown}, err
	case err != nil:
		return Object{}, err
	}
	object := c.object(t.Kind, answer.body)
	if object.Annotation(lastAppliedKey) != "" && !a.IsDryRun() && a.Subresource == "" {
		if migrated, err := c.leaveClientSide(ctx, object, r); err != nil {
			c.log.Warnf("%s was applied, but fields from client-side applies keep their old manager: %s", t.Ref, oneLine(err))
		} else {
			object = migrated
		}
	}
	switch {
	case a.owns(before):
		return object.as(step.OutcomeReattached), nil
	case answer.created || a.owns(object) && object.Get("metadata.generation").Int() <= 1:
		return object.as(step.OutcomeCreated), nil
	}
	return changed(before, object, a), nil
}

// leaveClientSide hands the fields of earlier client-side applies to the server-side manager and applies again,
// as kubectl does. Without that, a field that left the manifest would stay for ever.
func (c *Client) leaveClientSide(ctx context.Context, object Object, apply request) (Object, error) {
	lastApplied := fieldpath.NewSet(fieldpath.MakePathOrDie("metadata", "annotations", lastAppliedKey))
	manager := apply.query.Get("fieldManager")
	for range maxRaces {
		var live unstructured.Unstructured
		err := live.UnmarshalJSON([]byte(object.JSON))
		if err != nil {
			return object, err
		}
		owners := func(operation metav1.ManagedFieldsOperationType) []metav1.ManagedFieldsEntry {
			return csaupgrade.FindFieldsOwners(live.GetManagedFields(), operation, lastApplied)
		}
		if manager == "kubectl" && len(owners(metav1.ManagedFieldsOperationApply)) == 0 {
			if object, err = c.holdLastApplied(ctx, object); err != nil {
				return object, err
			}
			continue
		}
		clientSide := sets.New[string]()
		for _, entry := range owners(metav1.ManagedFieldsOperationUpdate) {
			clientSide.Insert(entry.Manager)
		}
		upgrade, err := csaupgrade.UpgradeManagedFieldsPatch(&live, clientSide, manager)
		if err != nil || upgrade == nil {
			return object, err
		}
		// This JSON patch may be sent twice: it sets the resourceVersion, so it can take effect only once.
		_, err = c.do(ctx, request{verb: "patch", ref: object.Ref, contentType: jsonPatchType, body: upgrade})
		if err != nil && !hasReason(err, "Conflict") {
			return object, err
		}
		if object, err = c.send(ctx, apply); err != nil {
			return object, err
		}
	}
	return object, lostRaces("apply", object.Ref)
}

// holdLastApplied gives the annotation a manager of its own, so that it survives and a later client-side apply can prune.
func (c *Client) holdLastApplied(ctx context.Context, object Object) (Object, error) {
	doc := &unstructured.Unstructured{Object: map[string]any{"apiVersion": object.Kind.APIVersion, "kind": object.Kind.Name}}
	doc.SetName(object.Name)
	doc.SetNamespace(object.Namespace)
	annotate(doc, lastAppliedKey, object.Annotation(lastAppliedKey))
	return c.send(ctx, request{
		verb: "patch", ref: object.Ref, contentType: applyPatchType, body: encode(doc.Object),
		query: map[string][]string{"fieldManager": {"kubectl-last-applied"}},
	})
}
