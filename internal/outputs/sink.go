package outputs

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/kubestep/kubestep/internal/redact"
	"github.com/kubestep/kubestep/step"
)

// ResultKey is the annotation that holds the phase, the reason and the message.
const ResultKey = "kubestep.io/result"

// Memory is a sink that can give its result back to a restarted step.
type Memory interface {
	Recall(ctx context.Context) (step.Result, error)
	// Place names what a user removes to make it forget.
	Place() string
}

// TooLargeError says that the outputs do not fit a sink. The sink can still take the result without them.
type TooLargeError struct {
	Sink        string
	Size, Limit int
	Parameters  []step.OutputValue
}

func (e *TooLargeError) Error() string {
	text := fmt.Sprintf("%d bytes do not fit %s, whose limit is %d", e.Size, e.Sink, e.Limit)
	if len(e.Parameters) == 0 {
		return text
	}
	largest := slices.MaxFunc(e.Parameters, func(a, b step.OutputValue) int { return len(a.Value) - len(b.Value) })
	advice := "select less"
	if largest.Name == "stdout" || largest.Name == "stderr" {
		advice = "keep less with outputLimit"
	}
	return fmt.Sprintf("%s; the largest output is %q, with %d bytes; %s, or use --outputs-dir", text, largest.Name, len(largest.Value), advice)
}

// Audience decides which outputs a sink that others can read may show.
type Audience struct {
	PublishSecrets bool
	Log            *redact.Log
}

// Visible leaves out, with a warning, the outputs that depend on a Secret.
func (a Audience) Visible(parameters []step.OutputValue, place string) []step.OutputValue {
	visible := []step.OutputValue{}
	for _, parameter := range parameters {
		if parameter.Secret && !a.PublishSecrets {
			a.Log.Warnf("the output %q depends on a Secret, so it is left out of %s; --publish-secrets would include it", parameter.Name, place)
			continue
		}
		visible = append(visible, parameter)
	}
	return visible
}

// AsText returns the value for a sink that holds only text and has no place to name an encoding.
func AsText(parameter step.OutputValue, log *redact.Log) string {
	if utf8.ValidString(parameter.Value) {
		return parameter.Value
	}
	log.Warnf("the output %q is not UTF-8, so it is passed on in base64", parameter.Name)
	return base64.StdEncoding.EncodeToString([]byte(parameter.Value))
}

// JSON encodes one of kubestep's own types, and leaves <, > and & readable.
func JSON(value any, indent string) string {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	_ = encoder.Encode(value) // those types always encode
	return strings.TrimSuffix(out.String(), "\n")
}

func verdictJSON(result step.Result) string {
	return JSON(struct {
		Phase   step.Phase  `json:"phase"`
		Reason  step.Reason `json:"reason"`
		Message string      `json:"message"`
	}{result.Phase, result.Reason, Shorten(result.Message, 16<<10)}, "")
}

// Shorten keeps the start of a message, which holds the cause, and says that the rest is in the log.
func Shorten(message string, limit int) string {
	const mark = "\n... (cut; the step's log has the rest)"
	if len(message) <= limit {
		return message
	}
	return strings.ToValidUTF8(message[:limit-len(mark)], "") + mark
}
