// Package proxy stands on loopback between kubestep and a real API server, records requests and injects faults.
package proxy

import (
	"bytes"
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
)

// Fault is what happens to one request.
type Fault string

// The faults.
const (
	None         Fault = ""
	Reset        Fault = "reset"      // the connection drops before the server has the request
	LostReply    Fault = "lost reply" // the connection drops after the server has acted
	TooMany      Fault = "429"        // with Retry-After
	Internal     Fault = "500"
	Unavailable  Fault = "503"
	LateTimeout  Fault = "504"           // after the server has acted
	Gone         Fault = "410"           // on a watch, as an event inside a 200
	ClosedStream Fault = "closed stream" // a 200 that ends at once, after the server has acted
	Stall        Fault = "stall"         // a watch gets its headers and then nothing; other requests get nothing
	Expired      Fault = "expired token"
)

// CutRefusal is a 409 whose body breaks off.
const CutRefusal Fault = "cut refusal"

// Bookmark is no fault: it is what a server may send on a watch that has nothing to report.
const Bookmark Fault = "bookmark"

// All lists the faults of the network and of the API server itself. Front has those of a gateway.
func All() []Fault {
	return []Fault{Reset, LostReply, TooMany, Internal, Unavailable, LateTimeout, Gone, ClosedStream, Stall, Expired}
}

// Request is a request as the proxy saw it. Number counts from 0.
type Request struct {
	*http.Request
	Number int
	dryRun bool
}

// IsWatch reports a watch.
func (r Request) IsWatch() bool { return r.URL.Query().Get("watch") == "true" }

// IsWrite reports a request that may change something.
func (r Request) IsWrite() bool { return r.Method != http.MethodGet && !r.dryRun }

func (r Request) String() string { return r.Method + " " + r.URL.RequestURI() }

// Proxy is one server. It sends every request on with the credentials that it was made with.
type Proxy struct {
	server   *httptest.Server
	upstream *httputil.ReverseProxy
	decide   func(Request) Fault

	mu        sync.Mutex
	seen      []Request
	answered  []Request
	forbidden []string
}

type connKey struct{}

// New starts a proxy. decide may be nil, and is called for one request at a time.
func New(to *rest.Config, decide func(Request) Fault) (*Proxy, error) {
	target, err := url.Parse(to.Host)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(to)
	quiet := log.New(io.Discard, "", 0)
	p := &Proxy{decide: decide, upstream: &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: quiet,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Del("Authorization")
		},
	}}
	p.upstream.ModifyResponse = p.noteAnswer
	p.server = httptest.NewUnstartedServer(p)
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, quiet
	p.server.Config.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, conn)
	}
	p.server.StartTLS()
	return p, err
}

// Config is how to reach the proxy.
func (p *Proxy) Config() *rest.Config {
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.Certificate().Raw})
	return &rest.Config{Host: p.server.URL, BearerToken: "unused", TLSClientConfig: rest.TLSClientConfig{CAData: authority}}
}

// Drop closes every open connection.
func (p *Proxy) Drop() { p.server.CloseClientConnections() }

// Close stops the proxy.
func (p *Proxy) Close() {
	_ = p.server.Config.Close()
}

// Count returns how many requests so far match.
func (p *Proxy) Count(matches func(Request) bool) (count int) {
	for _, request := range p.Seen() {
		if matches(request) {
			count++
		}
	}
	return count
}

// Seen returns the requests so far.
func (p *Proxy) Seen() []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return append([]Request(nil), p.seen...)
}

// Forbidden returns the bodies of the API server's 403s so far.
func (p *Proxy) Forbidden() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return append([]string(nil), p.forbidden...)
}

// Answered returns the requests that the API server has begun to answer. They have no Number.
func (p *Proxy) Answered() []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return append([]Request(nil), p.answered...)
}

func (p *Proxy) noteAnswer(response *http.Response) (err error) {
	var refusal []byte
	if response.StatusCode == http.StatusForbidden {
		refusal, err = io.ReadAll(response.Body)
		_ = response.Body.Close()
		response.Body = io.NopCloser(bytes.NewReader(refusal))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.answered = append(p.answered, Request{Request: response.Request})
	if refusal != nil {
		p.forbidden = append(p.forbidden, string(refusal))
	}
	return err
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == signInPath {
		pages[HTMLPage].serve(w)
		return
	}
	dryRun := r.URL.Query().Has("dryRun")
	if r.Method == http.MethodDelete { // its options are in the body
		options, _ := io.ReadAll(r.Body) // a cut body fails upstream
		r.Body, dryRun = io.NopCloser(bytes.NewReader(options)), dryRun || bytes.Contains(options, []byte(`"dryRun"`))
	}
	p.mu.Lock()
	request, fault := Request{r.Clone(r.Context()), len(p.seen), dryRun}, None
	if p.seen = append(p.seen, request); p.decide != nil {
		fault = p.decide(request)
	}
	p.mu.Unlock()

	if (fault == LostReply || fault == LateTimeout || fault == ClosedStream) && request.Method != http.MethodGet {
		body, _ := io.ReadAll(r.Body) // so that the write lands even if the client is gone
		detached := r.Clone(context.WithoutCancel(r.Context()))
		detached.Body = io.NopCloser(strings.NewReader(string(body)))
		p.upstream.ServeHTTP(httptest.NewRecorder(), detached)
	}
	switch fault {
	case None:
		p.upstream.ServeHTTP(w, r)
	case Reset, LostReply:
		_ = r.Context().Value(connKey{}).(net.Conn).Close()
	case TooMany:
		w.Header().Set("Retry-After", "1")
		refuse(w, http.StatusTooManyRequests, "TooManyRequests")
	case Internal:
		refuse(w, http.StatusInternalServerError, "InternalError")
	case Unavailable:
		refuse(w, http.StatusServiceUnavailable, "ServiceUnavailable")
	case LateTimeout:
		refuse(w, http.StatusGatewayTimeout, "Timeout")
	case Expired:
		refuse(w, http.StatusUnauthorized, "Unauthorized")
	case Gone:
		if request.IsWatch() {
			fmt.Fprintf(w, `{"type":"ERROR","object":%s}`+"\n", status(http.StatusGone, "Expired"))
		} else {
			refuse(w, http.StatusGone, "Expired")
		}
	case ClosedStream:
	case CutRefusal:
		w.WriteHeader(http.StatusConflict)
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	case Bookmark:
		fmt.Fprintln(w, `{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"1"}}}`)
		fallthrough
	case Stall:
		if request.IsWatch() {
			w.(http.Flusher).Flush()
		}
		<-r.Context().Done()
	default:
		pages[fault].serve(w)
	}
}

func status(code int, reason string) string {
	return fmt.Sprintf(`{"kind":"Status","apiVersion":"v1","status":"Failure","code":%d,"reason":%q,"message":"injected %[2]s"}`, code, reason)
}

func refuse(w http.ResponseWriter, code int, reason string) {
	w.WriteHeader(code)
	_, _ = io.WriteString(w, status(code, reason))
}
