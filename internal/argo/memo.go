package argo

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/kubestep/kubestep/executor"
	"github.com/kubestep/kubestep/internal/outputs"
	"github.com/kubestep/kubestep/internal/redact"
	"github.com/kubestep/kubestep/internal/resource"
	"github.com/kubestep/kubestep/step"
)

// memo keeps the result of a plugin step that cleans up, in a ConfigMap that the Workflow owns. Once the step's
// objects are gone, nothing else could tell a restarted plugin that the work is done.
type memo struct {
	client *resource.Client
	log    *redact.Log
	key    [sha256.Size]byte
	owner  executor.Owner
}

func (m *memo) ref() resource.Ref {
	return resource.Ref{Kind: resource.ConfigMaps, Namespace: m.owner.Namespace, Name: fmt.Sprintf("kubestep-%.10x", m.key)}
}

func (m *memo) load(ctx context.Context) (result step.Result, found bool) {
	if m == nil {
		return result, false
	}
	saved, err := m.client.Read(ctx, m.ref())
	return result, err == nil && json.Unmarshal([]byte(saved.Get("data.result").Str), &result) == nil
}

func (m *memo) save(ctx context.Context, result step.Result) {
	if result.Reason == step.ReasonCancelled || result.Reason == step.ReasonInvalid {
		return
	}
	err := errors.New("an output depends on a Secret")
	if !slices.ContainsFunc(result.Outputs.Parameters, func(p step.Parameter) bool { return p.Secret }) {
		var object struct {
			Metadata metadata          `json:"metadata"`
			Data     map[string]string `json:"data"`
		}
		object.Metadata = metadata{Name: m.ref().Name, OwnerReferences: []ownerReference{referenceTo(m.owner)}}
		object.Data = map[string]string{"result": outputs.JSON(result, "")}
		err = m.client.Post(ctx, m.ref(), object)
	}
	if err != nil && resource.Code(err) != http.StatusConflict {
		m.log.Warnf("if the plugin restarts before Argo has this result, the step will run again: %s", err)
	}
}
