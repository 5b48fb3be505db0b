// Package tail keeps the end of a stream of any length in bounded memory.
package tail

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// Buffer is a writer that keeps the last Limit bytes. With no limit it only counts.
type Buffer struct {
	Limit int
	// Total and Lines measure the whole stream, and MidLine says that it does not end in a newline.
	Total, Lines int64
	MidLine      bool
	kept         []byte
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.Lines += int64(bytes.Count(p, []byte{'\n'}))
	if len(p) > 0 {
		b.Total, b.MidLine = b.Total+int64(len(p)), p[len(p)-1] != '\n'
	}
	b.kept = append(b.kept, p...)
	if len(b.kept) > 2*b.Limit {
		b.kept = append(b.kept[:0], b.Bytes()...)
	}
	return len(p), nil
}

// Bytes is valid until the next Write.
func (b *Buffer) Bytes() []byte { return b.kept[max(0, len(b.kept)-b.Limit):] }

// Quote returns the last few lines of a log, short enough for a message. Redact the log first: a value that is
// cut in half would no longer be found.
func Quote(log string) []string {
	const most, widest = 10, 200
	lines := slices.Collect(strings.Lines(strings.ToValidUTF8(log, "?")))
	lines = lines[max(0, len(lines)-most):]
	for i, line := range lines {
		lines[i] = fmt.Sprintf("| %.*s", widest, strings.TrimRight(line, "\r\n"))
	}
	return lines
}
