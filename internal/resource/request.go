package resource

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tidwall/gjson"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/kubestep/kubestep/internal/tail"
)

// request is one call to the API server.
type request struct {
	verb        string // as RBAC names it
	ref         Ref
	subresource string
	path        string // in place of ref, for discovery
	query       url.Values
	contentType string
	accept      string
	body        []byte
	// once forbids another try after one that may have taken effect.
	once bool
	// keepLast, if set, says that the reply is a log, and how many bytes of its end to keep.
	keepLast int
}

func (r request) method() string {
	switch r.verb {
	case "create":
		return http.MethodPost
	case "update":
		return http.MethodPut
	case "patch", "delete":
		return strings.ToUpper(r.verb)
	}
	return http.MethodGet
}

func (r request) String() string {
	switch {
	case r.path != "":
		return "read " + r.path
	case r.subresource != "":
		return fmt.Sprintf("%s the %s of %s", r.verb, r.subresource, r.ref)
	}
	return r.verb + " " + r.ref.String()
}

func (c *Cluster) url(r request) *url.URL {
	target, ref := *c.base, r.ref
	if r.verb == "watch" || r.verb == "create" && r.subresource == "" {
		ref = ref.collection()
	}
	target.Path = strings.TrimSuffix(target.Path, "/") + cmp.Or(r.path, ref.path())
	if r.subresource != "" {
		target.Path += "/" + r.subresource
	}
	target.RawQuery = r.query.Encode()
	return &target
}

// reply is the body of a successful request.
type reply struct {
	body    string
	created bool
}

// try makes one attempt.
func (c *Client) try(ctx context.Context, r request) (reply, *Error) {
	stream, failure := c.open(ctx, r, 0)
	if failure != nil {
		return reply{}, failure
	}
	defer stream.Close()
	body, err := stream.readAll(r.keepLast)
	if err == nil && r.keepLast == 0 && !gjson.Valid(body) {
		err = errors.New("the reply is not complete JSON")
	}
	if err != nil {
		return reply{}, &Error{request: r, cause: err, Ambiguous: true}
	}
	return reply{body: body, created: stream.response.StatusCode == http.StatusCreated}, nil
}

// stream is a response that fails when it has been silent for too long.
type stream struct {
	response *http.Response
	ctx      context.Context
	cancel   context.CancelCauseFunc
	watchdog *time.Timer
	silence  time.Duration
}

var errSilent = errors.New("no answer in time")

// forever is the silence of a stream on which silence is normal.
const forever = time.Duration(1<<63 - 1)

// open sends the request and returns once the headers have come. After that the body may be silent for as long
// as silence, or if that is 0, for the request timeout.
func (c *Client) open(ctx context.Context, r request, silence time.Duration) (*stream, *Error) {
	ctx, cancel := context.WithCancelCause(ctx)
	s := &stream{ctx: ctx, cancel: cancel, silence: cmp.Or(silence, c.requestTimeout)}
	s.watchdog = time.AfterFunc(c.requestTimeout, func() { cancel(errSilent) })

	var sent atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { sent.Store(true) }})
	outgoing, err := http.NewRequestWithContext(traced, r.method(), c.url(r).String(), bytes.NewReader(r.body))
	if err == nil {
		outgoing.Header.Set("Accept", cmp.Or(r.accept, "application/json"))
		if r.body != nil {
			outgoing.Header.Set("Content-Type", cmp.Or(r.contentType, "application/json"))
		}
		s.response, err = c.roundTrip(outgoing) //nolint:bodyclose // stream.Close does
	}
	if err != nil {
		err = s.explain(err)
		s.Close()
		if errors.Is(err, syscall.ECONNREFUSED) {
			c.lastRefused.Store(time.Now().UnixNano())
		}
		if errors.Is(err, errSilent) {
			utilnet.CloseIdleConnectionsFor(c.http.Transport) // or the next try would take the same dead connection
		}
		return nil, &Error{request: r, cause: err, Ambiguous: sent.Load()}
	}
	c.log.Debugf("%s %s: %s", outgoing.Method, outgoing.URL.RequestURI(), s.response.Status)
	warnings, _ := utilnet.ParseWarningHeaders(s.response.Header["Warning"]) // a malformed warning is not worth one
	for _, warning := range warnings {
		c.log.Warnf("%s: the server warns: %s", r.ref, warning.Text)
	}
	if s.response.StatusCode/100 == 2 {
		s.watchdog.Reset(s.silence)
		return s, nil
	}
	defer s.Close()
	body, err := io.ReadAll(io.LimitReader(s, 1<<20))
	if err != nil { // the code alone does not tell a taken name from a conflict, so this counts as no answer
		return nil, &Error{request: r, cause: err, Ambiguous: s.response.StatusCode >= 500}
	}
	return nil, statusError(r, s.response.StatusCode, string(body), s.response.Header.Get("Retry-After"))
}

// roundTrip returns when the request's context ends, even if a credential plugin hangs, which ignores it.
func (c *Cluster) roundTrip(outgoing *http.Request) (*http.Response, error) {
	if c.config.ExecProvider == nil {
		return c.http.Do(outgoing)
	}
	var response *http.Response
	failed := make(chan error, 1)
	go func() {
		var err error
		response, err = c.http.Do(outgoing) //nolint:bodyclose // the caller does, or else the context's end
		failed <- err
	}()
	select {
	case err := <-failed:
		return response, err
	case <-outgoing.Context().Done():
		return nil, outgoing.Context().Err()
	}
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.response.Body.Read(p)
	if n > 0 {
		s.watchdog.Reset(s.silence)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = s.explain(err)
	}
	return n, err
}

func (s *stream) readAll(keepLast int) (string, error) {
	if keepLast > 0 {
		end := &tail.Buffer{Limit: keepLast}
		_, err := io.Copy(end, s)
		return string(end.Bytes()), err
	}
	var body strings.Builder
	body.Grow(int(min(max(s.response.ContentLength, 0), 4<<20)))
	_, err := io.CopyBuffer(&body, s, make([]byte, 4<<10))
	return body.String(), err
}

func (s *stream) explain(err error) error {
	if errors.Is(context.Cause(s.ctx), errSilent) {
		return errSilent
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

func (s *stream) Close() {
	s.watchdog.Stop()
	if s.response != nil {
		_ = s.response.Body.Close()
	}
	s.cancel(nil)
}
