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

func (m *memo) Place() string { return m.ref().String() }

func (m *memo) Recall(ctx context.Context) (result step.Result, err error) {
	for { // an outage must not read as "never ran"
		saved, err := m.client.Read(ctx, m.ref())
		if err == nil {
			err = json.Unmarshal([]byte(saved.Get("data.result").Str), &result)
		}
		if failure, ok := errors.AsType[*resource.Error](err); !ok || !failure.MayPass() {
			return result, err
		}
	}
}

// Publish only warns of a failure: Argo gets the result all the same, unless the plugin restarts first.
func (m *memo) Publish(ctx context.Context, result step.Result) error {
	if result.Identity == "" || result.Reason == step.ReasonCancelled {
		return nil
	}
	if err := m.save(ctx, result); err != nil {
		m.log.Warnf("if the plugin restarts before Argo has this result, the step will run again: %s", err)
	}
	return nil
}

func (m *memo) save(ctx context.Context, result step.Result) error {
	if slices.ContainsFunc(result.Outputs.Parameters, func(p step.OutputValue) bool { return p.Secret }) {
		return errors.New("an output depends on a Secret")
	}
	var object struct {
		Metadata metadata          `json:"metadata"`
		Data     map[string]string `json:"data"`
	}
	object.Metadata = metadata{Name: m.ref().Name, OwnerReferences: []ownerReference{referenceTo(m.owner)}}
	object.Data = map[string]string{"result": outputs.JSON(result, "")}
	err := m.client.Post(ctx, m.ref(), object)
	if resource.Code(err) == http.StatusConflict {
		err = m.client.Merge(ctx, m.ref(), object)
	}
	return err
}
