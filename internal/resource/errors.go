package resource

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/kubestep/kubestep/internal/redact"
)

// Error is a request that the cluster refused or did not answer. Its text never quotes a Secret.
type Error struct {
	// Code is the HTTP status, or 0 if no answer came.
	Code int
	// Ambiguous says that this try, or an earlier one, may have taken effect.
	Ambiguous bool

	request    request
	reason     string
	message    string
	cause      error
	retryAfter time.Duration
	hint       string
}

// Interrupted is what an operation returns when its context ends.
type Interrupted struct {
	// While completes "timed out while ...".
	While string
	// Ambiguous says that a write may have taken effect.
	Ambiguous bool
	// Trouble is the last failure of a wait that had lost touch with the cluster.
	Trouble *Error
}

func (i *Interrupted) Error() string { return "interrupted while " + i.While }

func statusError(r request, code int, body, retryAfter string) *Error {
	status := gjson.Parse(body)
	fromServer := status.Get("kind").Str == "Status"
	e := &Error{Code: code, request: r, reason: status.Get("reason").Str, message: status.Get("message").Str}
	if !fromServer {
		e.message = strings.TrimSpace(fmt.Sprintf("%d %s %s", code, http.StatusText(code), redact.Shorten(body, 200)))
	}
	// A proxy's 503 may come after the server took the request; the server's own comes before.
	e.Ambiguous = code >= 500 && (code != http.StatusServiceUnavailable || !fromServer)
	if seconds, err := strconv.Atoi(retryAfter); err == nil {
		e.retryAfter = time.Duration(seconds) * time.Second
	}
	if r.ref.Kind.isSecret() && r.method() != http.MethodGet && !e.quotesNothing() {
		e.message = withheld(code, status)
	}
	return e
}

// quotesNothing knows the messages that the server makes from names alone.
func (e *Error) quotesNothing() bool {
	return e.LacksPermission() || e.reason == "NotFound" || e.reason == "AlreadyExists" || e.reason == "Unauthorized" ||
		e.reason == "Conflict" || e.reason == "Forbidden" && strings.Contains(e.message, "is forbidden: exceeded quota")
}

// withheld keeps the fields that the server names and drops its words, which may hold the whole stored Secret.
func withheld(code int, status gjson.Result) string {
	parts := []string{cmp.Or(status.Get("reason").Str, http.StatusText(code))}
	for _, cause := range status.Get("details.causes").Array() {
		if field := cause.Get("field").Str; field != "" {
			parts = append(parts, field+": "+cause.Get("reason").Str)
		}
	}
	for _, known := range []string{"illegal base64 data", "field is immutable", "cannot unmarshal", "unknown field", "admission webhook"} {
		if strings.Contains(status.Get("message").Str, known) {
			parts = append(parts, known)
		}
	}
	return strings.Join(parts, "; ") + " (the server's own words are withheld, because they may quote the Secret)"
}

// withhold is for errors of patch libraries, which quote the documents that they were given.
func (k Kind) withhold(err error) error {
	if k.isSecret() {
		return errors.New("the details are withheld, because they may quote the Secret")
	}
	return err
}

func (e *Error) Error() string {
	const most = 2000
	text := e.message
	if e.cause != nil {
		text = e.cause.Error()
	}
	if len(text) > most { // the cause tends to come after a quoted object
		text = strings.ToValidUTF8(text[:most/2]+" ... "+text[len(text)-most/2:], "")
	}
	text = fmt.Sprintf("could not %s: %s", e.request, text)
	if e.hint != "" {
		text += "; " + e.hint
	}
	if rule := e.missingRule(); rule != "" {
		text += "\n" + rule
	}
	return text
}

func (e *Error) Unwrap() error { return e.cause }

// LacksPermission tells a refusal by RBAC from other 403s, such as a full quota.
func (e *Error) LacksPermission() bool {
	return e.Code == http.StatusForbidden && strings.Contains(e.message, " cannot ") && strings.Contains(e.message, ` resource "`)
}

// missingRule takes the verb and the resource from the server's words, since they can differ from the request's:
// a server-side apply of an absent object is refused as a create.
func (e *Error) missingRule() string {
	if e.Code == http.StatusForbidden && strings.Contains(e.message, "cannot set blockOwnerDeletion") {
		return "an owner reference with blockOwnerDeletion needs the verb update on the owner's finalizers, such as " +
			`{apiGroups: ["argoproj.io"], resources: ["workflows/finalizers"], verbs: ["update"]}`
	}
	if !e.LacksPermission() {
		return ""
	}
	_, denied, _ := strings.Cut(e.message, " cannot ")
	var verb, resource, group, namespace string
	_, _ = fmt.Sscanf(denied, "%s resource %q in API group %q in the namespace %q", &verb, &resource, &group, &namespace)
	role := "a ClusterRole"
	if namespace != "" {
		role = "a Role in " + namespace
	}
	return fmt.Sprintf("add this rule to %s: {apiGroups: [%q], resources: [%q], verbs: [%q]}", role, group, resource, verb)
}

// Code returns the HTTP status that err reports, or 0.
func Code(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return 0
}

func isNotFound(err error) bool  { return Code(err) == http.StatusNotFound }
func isForbidden(err error) bool { return Code(err) == http.StatusForbidden }

func hasReason(err error, reason string) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.reason == reason
}

func isAmbiguous(err error) bool {
	if i, ok := errors.AsType[*Interrupted](err); ok {
		return i.Ambiguous
	}
	e, ok := errors.AsType[*Error](err)
	return ok && e.Ambiguous
}

// hinted adds advice to an Error.
func hinted(err error, hint string) error {
	if e, ok := errors.AsType[*Error](err); ok {
		e.hint = hint
	}
	return err
}

// oneLine makes an error fit a warning.
func oneLine(err error) string { return strings.ReplaceAll(err.Error(), "\n", "; ") }
