// Package redact is the one way out for a step's messages. It removes every Secret value that the step has seen.
//
// Text that may quote a Secret the step has not seen, or only a part of one, cannot be cleaned by value. Its
// sources withhold it instead: server errors in package resource, jq errors in packages condition and outputs.
package redact

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"
	"github.com/tidwall/gjson"
)

// shortest keeps values such as "1" from garbling every message.
const shortest = 4

const cutMark = "..."

// Log writes one step's messages. It is safe for concurrent use.
type Log struct {
	to logrus.FieldLogger

	mu     sync.Mutex
	values map[string]bool
	said   map[string]bool
}

// NewLog returns a Log that writes to the logger, or nowhere if that is nil.
func NewLog(to logrus.FieldLogger) *Log {
	return &Log{to: to, values: map[string]bool{}, said: map[string]bool{}}
}

// LearnSecret remembers the values of a Secret, or of a patch for one, in JSON.
func (l *Log) LearnSecret(secret string) {
	var walk func(_, value gjson.Result) bool
	walk = func(_, value gjson.Result) bool {
		if value.Type == gjson.JSON {
			value.ForEach(walk)
		} else {
			l.learn(value.String())
		}
		return true
	}
	gjson.Get(secret, `[data,stringData,#(path%"/*ata*")#.value]`).ForEach(walk)
}

func (l *Log) learn(value string) {
	forms := []string{value, base64.StdEncoding.EncodeToString([]byte(value))}
	if len(value) < shortest {
		return
	}
	if decoded, err := base64.StdEncoding.DecodeString(value); err == nil {
		forms = append(forms, string(decoded))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, form := range forms {
		escaped, _ := json.Marshal(form) // a string always encodes
		// Logs arrive line by line, so a value of several lines never shows whole.
		for _, part := range append(strings.Split(form, "\n"), form, string(escaped[1:len(escaped)-1])) {
			if part = strings.TrimSpace(part); len(part) >= shortest && !l.values[part] {
				l.values[strings.Clone(part)] = true
			}
		}
	}
}

// Clean returns text without the known values, and without their parts on either side of "...".
func (l *Log) Clean(text string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.values) == 0 {
		return text
	}
	// Every value is sought in the text as it came, because values overlap: a URL holds the user's name.
	secret := make([]bool, len(text))
	// In a row of dots, only the ends can be cuts.
	cuts := slices.DeleteFunc(indexes(text, cutMark), func(at int) bool {
		return strings.HasSuffix(text[:at], cutMark) && strings.HasPrefix(text[at+len(cutMark):], cutMark)
	})
	for value := range l.values {
		for _, at := range indexes(text, value) {
			mark(secret[at : at+len(value)])
		}
		for _, at := range cuts {
			before, after := strings.TrimSuffix(text[:at], " "), strings.TrimPrefix(text[at+len(cutMark):], " ")
			mark(secret[len(before)-overlap(before, value) : len(before)])
			mark(secret[len(text)-len(after):][:overlap(value, after)])
		}
	}
	var clean strings.Builder
	for i := range len(text) {
		if !secret[i] {
			clean.WriteByte(text[i])
		} else if i == 0 || !secret[i-1] {
			clean.WriteString("[redacted]")
		}
	}
	return clean.String()
}

func mark(bytes []bool) {
	for i := range bytes {
		bytes[i] = true
	}
}

func indexes(text, part string) (all []int) {
	for from := 0; ; from = all[len(all)-1] + len(part) {
		at := strings.Index(text[from:], part)
		if at < 0 {
			return all
		}
		all = append(all, from+at)
	}
}

// overlap is the length of the longest end of a that starts b, or 0 if that is too short to count.
func overlap(a, b string) int {
	const widest = 4096 // more than any cut for a message keeps
	for n := min(len(a), len(b), widest); n >= shortest; n-- {
		if a[len(a)-n:] == b[:n] {
			return n
		}
	}
	return 0
}

// Shorten cuts text that has yet to pass Clean, which knows the mark and removes a value that the cut has split.
func Shorten(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + cutMark
}

// Debugf logs detail.
func (l *Log) Debugf(format string, args ...any) {
	if l.to != nil {
		l.to.Debug(l.Clean(fmt.Sprintf(format, args...)))
	}
}

// Infof logs progress.
func (l *Log) Infof(format string, args ...any) {
	if l.to != nil {
		l.to.Info(l.Clean(fmt.Sprintf(format, args...)))
	}
}

// Warnf logs a warning, unless the same one was logged before.
func (l *Log) Warnf(format string, args ...any) {
	const remembered = 1000
	text := l.Clean(fmt.Sprintf(format, args...))
	l.mu.Lock()
	repeated := l.said[text]
	if len(l.said) == remembered {
		clear(l.said)
	}
	l.said[text] = true
	l.mu.Unlock()
	if l.to != nil && !repeated {
		l.to.Warn(text)
	}
}
