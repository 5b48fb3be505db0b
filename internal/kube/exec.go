package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"
)

// Exec runs argv in a container, once. A nil error does not prove that the command ended well, since a dropped
// connection can look like that; the caller needs evidence in the output.
func (c *Client) Exec(ctx context.Context, pod Ref, container string, argv []string, stdin io.Reader, stdout, stderr io.Writer) error {
	r := Request{Verb: Create, Ref: pod, Subresource: "exec", Query: url.Values{
		"container": {container}, "command": argv, "stdout": {"true"}, "stderr": {"true"}, "stdin": {fmt.Sprint(stdin != nil)},
	}}
	target := c.cluster.url(r)
	websocket, wsErr := remotecommand.NewWebSocketExecutor(c.cluster.config, http.MethodGet, target.String())
	spdy, spdyErr := remotecommand.NewSPDYExecutor(c.cluster.config, http.MethodPost, target)
	if err := errors.Join(wsErr, spdyErr); err != nil {
		return err
	}
	// A failed upgrade comes before the command starts, so falling back cannot run it twice.
	executor, err := remotecommand.NewFallbackExecutor(websocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
	if err == nil {
		quiet := logr.NewContext(ctx, logr.Discard()) // client-go would print each broken stream
		err = executor.StreamWithContext(quiet, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: stderr})
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return Interrupt(ctx, fmt.Sprintf("a command ran in container %s of %s", container, pod))
	case strings.Contains(err.Error(), "is forbidden"):
		return Refusal(r, http.StatusForbidden, metav1.StatusReasonForbidden, err.Error())
	}
	return &Error{request: r, cause: err, Ambiguous: true}
}
