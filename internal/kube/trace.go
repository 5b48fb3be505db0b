package kube

import (
	"net/http"
	"os"
	"regexp"
	"strings"

	"k8s.io/client-go/rest"
)

// joinTrace sends the W3C trace context of the environment with every request, so that the API server's spans join
// the caller's trace. As that standard asks, a malformed value is left out.
func joinTrace(config *rest.Config) {
	parent, state := strings.TrimSpace(os.Getenv("TRACEPARENT")), strings.TrimSpace(os.Getenv("TRACESTATE"))
	if parent == "" || !regexp.MustCompile(`^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}(-[!-~]*)?$`).MatchString(parent) {
		return
	}
	if strings.ContainsFunc(state, func(r rune) bool { return r != '\t' && (r < ' ' || r > '~') }) {
		state = "" // net/http would refuse every request
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return tracing{next, parent, state} })
}

type tracing struct {
	next          http.RoundTripper
	parent, state string
}

func (t tracing) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Traceparent", t.parent)
	if t.state != "" {
		request.Header.Set("Tracestate", t.state)
	}
	return t.next.RoundTrip(request)
}

// WrappedRoundTripper lets client-go reach the connections, to close idle ones.
func (t tracing) WrappedRoundTripper() http.RoundTripper { return t.next }
