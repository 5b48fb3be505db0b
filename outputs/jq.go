package outputs

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/kubestep/kubestep/internal/jq"
	"github.com/kubestep/kubestep/internal/redact"
)

type jqFilter struct{ program *jq.Program }

func compileJQ(filter string) (expression, error) {
	program, err := jq.Compile(filter)
	if err != nil {
		return nil, fmt.Errorf("jqFilter: %w", err)
	}
	return jqFilter{program}, nil
}

// evaluate formats as Argo does: strings raw, the rest as compact JSON, one result per line, and the whole trimmed.
func (f jqFilter) evaluate(ctx context.Context, from *snapshot) (evaluation, error) {
	input, err := from.forJQ()
	if err != nil {
		return evaluation{}, err
	}
	var text boundedText
	missing := true
	err = f.program.Run(input, func(result any) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		missing = missing && result == nil
		if raw, isText := result.(string); isText {
			_, err := fmt.Fprintln(&text, raw)
			return err
		}
		if room := maxValue; !fits(result, &room, 0) {
			return errTooLong
		}
		return json.NewEncoder(&text).Encode(result)
	})
	if err != nil {
		return evaluation{}, fmt.Errorf("jqFilter: %s", redact.Shorten(err.Error(), 500))
	}
	return evaluation{strings.TrimSpace(text.String()), missing}, nil
}

// fits measures a value before it is encoded: shared parts let a small value in memory encode to terabytes.
func fits(value any, room *int, depth int) bool {
	const maxDepth = 10000
	*room--
	if *room < 0 || depth > maxDepth {
		return false
	}
	switch value := value.(type) {
	case string:
		*room -= len(value)
	case []any:
		for _, item := range value {
			if !fits(item, room, depth+1) {
				return false
			}
		}
	case map[string]any:
		for key, item := range value {
			*room -= len(key)
			if !fits(item, room, depth+1) {
				return false
			}
		}
	}
	return *room >= 0
}
