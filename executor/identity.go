package executor

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"

	"github.com/kubestep/kubestep/step"
)

// identityParts is hashed as JSON. Objects in clusters carry the hash, so the format is frozen: a new part must
// be omitted when it is empty.
type identityParts struct {
	Scope     string      `json:"scope"`
	Name      string      `json:"name,omitempty"`
	Action    step.Action `json:"action"`
	Namespace string      `json:"namespace"`
	Words     []string    `json:"words,omitempty"`
	Selectors []string    `json:"selectors,omitempty"`
	Documents []any       `json:"documents,omitempty"`
	Patch     any         `json:"patch,omitempty"`
	Job       *jobParts   `json:"job,omitempty"`
}

// jobParts are the parts of a job step that are not in its Job.
type jobParts struct {
	Scripts    []step.Script `json:"scripts,omitempty"`
	Service    string        `json:"service,omitempty"`
	ForEachPod string        `json:"forEachPod,omitempty"`
	Codes      []int         `json:"successExitCodes,omitempty"`
	Prepare    [][]string    `json:"prepare,omitempty"`
	Finally    *step.Finally `json:"finally,omitempty"`
	CopyIn     []string      `json:"copyIn,omitempty"`
	Gated      bool          `json:"gated,omitempty"`
}

// checkParts are what a step asks of its work. Results carry their hash, so they are frozen as identityParts are.
type checkParts struct {
	Success, Failure, WaitOn, Subresource string
	AllNamespaces                         bool
	Kubeconfig, Context, Cluster, Server  string
	Outputs                               []step.Output

	WaitForCreation, IgnoreNotFound, NoWait, TrustStale bool `json:",omitempty"`
}

// identify must run before the documents get a namespace or an owner, which a replacement pod would change.
func (r *run) identify() {
	parts := identityParts{Scope: cmp.Or(r.options.StepID, r.config.Pod.UID, rand.Text()), Name: r.name, Namespace: r.namespace}
	if j := r.job; j != nil {
		parts.Action, parts.Documents = "job", []any{j.Base.Value}
		parts.Job = &jobParts{j.Scripts, j.Service, j.ForEachPod, j.SuccessExitCodes, j.Prepare, j.Finally, nil, j.Gated}
		for _, entry := range j.CopyIn { // not the folder, which depends on where the step file lies
			parts.Job.CopyIn = append(parts.Job.CopyIn, filepath.Base(entry.From), entry.To)
		}
	} else {
		parts.Action, parts.Words = r.action.Verb, r.kubectl.Args
		if r.kubectl.Selector+r.kubectl.FieldSelector != "" {
			parts.Selectors = []string{r.kubectl.Selector, r.kubectl.FieldSelector}
		}
		for _, doc := range r.action.Docs {
			parts.Documents = append(parts.Documents, doc.Value)
		}
		if r.action.Body != nil {
			parts.Patch = r.action.Body.Value
		}
	}
	r.identity = digest(parts)
	// Two steps can do the same work and ask different things of it. One's answer is not the other's.
	r.checks = digest(checkParts{
		r.spec.SuccessCondition, r.spec.FailureCondition, r.spec.WaitOn, r.kubectl.Subresource, r.kubectl.AllNamespaces,
		r.kubectl.Kubeconfig, r.kubectl.Context, r.kubectl.Cluster, r.kubectl.Server, r.declared,
		r.spec.WaitForCreation, r.kubectl.IgnoreNotFound, !r.kubectl.Wait, r.rules.TrustStale,
	})[:16]
}

func digest[T any](parts T) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(parts) // they are JSON values
	return fmt.Sprintf("%.16x", hash.Sum(nil))
}
