// Package webhook is a real mutating admission webhook for one namespace. It is served on loopback, so the API
// server must share the test's network.
package webhook

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/kubestep/kubestep/test/internal/cluster"
)

const configurations = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"

// Request is a write that awaits admission. For a DELETE, Object is the one that would go.
type Request struct {
	Operation, User string
	DryRun          bool
	Object          gjson.Result
	details         metav1.StatusDetails
}

// Answer is what the webhook does about a request. The zero value lets it pass.
type Answer struct {
	patch    string
	warnings []string
	refusal  *metav1.Status
	down     bool
}

// Down breaks the connection, so that the API server gets no answer.
func Down() Answer { return Answer{down: true} }

// Warn lets the request pass with warnings.
func Warn(warnings ...string) Answer { return Answer{warnings: warnings} }

// Refuse says no. With the code 404, its reason and details are those of the API server for a missing object.
func (r Request) Refuse(code int32, message string) Answer {
	status := &metav1.Status{Code: code, Message: message}
	if code == http.StatusNotFound {
		status.Reason, status.Details = metav1.StatusReasonNotFound, &r.details
	}
	return Answer{refusal: status}
}

// StripAnnotations removes all annotations.
func (r Request) StripAnnotations() Answer {
	if r.Operation == "DELETE" || !r.Object.Get("metadata.annotations").Exists() {
		return Answer{}
	}
	return Answer{patch: `[{"op":"remove","path":"/metadata/annotations"}]`}
}

// Place is a position among a pod's containers.
type Place string

// The places.
const (
	First Place = "0"
	Last  Place = "-"
)

// Inject adds a container, given as JSON, to a new Pod or to a new Job's template.
func (r Request) Inject(place Place, container string) Answer {
	if r.Operation != "CREATE" {
		return Answer{}
	}
	spec := "/spec"
	if r.Object.Get("spec.template").Exists() {
		spec = "/spec/template/spec"
	}
	return Answer{patch: fmt.Sprintf(`[{"op":"add","path":"%s/containers/%s","value":%s}]`, spec, place, container)}
}

// Webhook is one server and its registration.
type Webhook struct {
	cluster   *cluster.Cluster
	server    *httptest.Server
	name      string
	resources []string
	decide    func(Request) Answer
	called    atomic.Bool
}

// Install returns once the API server asks decide about every write to these resources, such as "pods", in the
// namespace, except to objects with the label "webhook: skip". Calls of decide may overlap.
func Install(c *cluster.Cluster, namespace string, resources []string, decide func(Request) Answer) (*Webhook, error) {
	w := &Webhook{cluster: c, resources: resources, decide: decide}
	w.server = httptest.NewUnstartedServer(w)
	w.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	w.server.StartTLS()
	w.name = namespace + "-" + w.server.URL[strings.LastIndex(w.server.URL, ":")+1:]
	authority, err := cert.EncodeCertificates(w.server.Certificate())
	if err != nil {
		return w, err
	}
	// A dry run for a LimitRange, which no test writes, shows when the registration has taken effect.
	_, err = c.Do(http.MethodPost, configurations, fmt.Sprintf(`
metadata: {name: %s}
webhooks:
- name: policy.test.kubestep.io
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 30
  clientConfig: {url: %q, caBundle: %s}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}
  objectSelector: {matchExpressions: [{key: webhook, operator: NotIn, values: [skip]}]}
  rules: [{operations: [CREATE, UPDATE, DELETE], apiGroups: ["*"], apiVersions: ["*"], resources: [limitranges, %s]}]`,
		w.name, w.server.URL, base64.StdEncoding.EncodeToString(authority), namespace, strings.Join(resources, ", ")))
	for began := time.Now(); err == nil && !w.called.Load(); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			return w, errors.New("the API server does not call the webhook")
		}
		_, err = c.Do(http.MethodPost, cluster.Path("limitranges", namespace, "")+"?dryRun=All", "metadata: {name: probe}")
	}
	return w, err
}

// Close removes the registration and stops the server.
func (w *Webhook) Close() {
	_, _ = w.cluster.Do(http.MethodDelete, configurations+"/"+w.name, "") // it may never have been made
	w.server.Close()
}

func (w *Webhook) ServeHTTP(reply http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // the API server has hung up on a cut request
	review := gjson.GetBytes(body, "request")
	request := Request{
		Operation: review.Get("operation").Str, User: review.Get("userInfo.username").Str, DryRun: review.Get("dryRun").Bool(),
		Object:  review.Get("object"),
		details: metav1.StatusDetails{Name: review.Get("name").Str, Group: review.Get("resource.group").Str, Kind: review.Get("resource.resource").Str},
	}
	if request.Operation == "DELETE" {
		request.Object = review.Get("oldObject")
	}
	w.called.Store(true)
	var answer Answer
	if slices.Contains(w.resources, request.details.Kind) {
		answer = w.decide(request)
	}
	if answer.down {
		panic(http.ErrAbortHandler)
	}
	response := map[string]any{"uid": review.Get("uid").Str, "allowed": answer.refusal == nil, "status": answer.refusal, "warnings": answer.warnings}
	if answer.patch != "" {
		response["patchType"], response["patch"] = "JSONPatch", []byte(answer.patch)
	}
	reply.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(reply).Encode(map[string]any{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}
