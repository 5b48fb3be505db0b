package resource

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubestep/kubestep/internal/tail"
)

// Diagnose collects what the cluster knows about why an object failed or is not done: warning events, stuck
// pods, exit codes and the end of the log. What the step may not read is named with the rule that would allow it.
// marker is as in ObserveOptions, and quiet leaves out all that the containers wrote.
func (c *Client) Diagnose(ctx context.Context, root Object, marker string, quiet bool) []string {
	const mostEvents, mostPods = 5, 3
	f := c.familyOf(root)
	if !f.hasPods && !root.Kind.HasStatus() {
		return nil
	}
	var lines, denied []string
	note := func(err error) {
		if e, ok := errors.AsType[*Error](err); ok && e.LacksPermission() && !slices.Contains(denied, "for more detail, "+e.missingRule()) {
			denied = append(denied, "for more detail, "+e.missingRule())
		}
	}

	warnings, err := c.List(ctx, warningsIn(root.Namespace))
	note(err)
	for _, event := range warnings.Objects {
		if line := "warning: " + describeEvent(event); f.concerns(ctx, event) && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	lines = lines[max(0, len(lines)-mostEvents):]

	pods, err := f.list(ctx)
	note(err)
	slices.SortStableFunc(pods, func(a, b Object) int { // newest first
		return strings.Compare(b.Get("metadata.creationTimestamp").Str, a.Get("metadata.creationTimestamp").Str)
	})
	told := 0
	for _, pod := range pods {
		story, err := c.diagnosePod(ctx, pod, marker, quiet, told == 0)
		note(err)
		if lines = append(lines, story...); len(story) > 0 {
			told++
		}
		if told == mostPods {
			break
		}
	}
	return append(lines, denied...)
}

func (c *Client) diagnosePod(ctx context.Context, pod Object, marker string, quiet, withLog bool) (lines []string, err error) {
	const tailLines, tailBytes = 20, 64 << 10
	for _, obstacle := range obstacles(pod) {
		lines = append(lines, fmt.Sprintf("pod %s: %s", pod.Name, obstacle))
	}
	unready := pod.Get(`status.conditions.#(type=="Ready").status`).Str != "True"
	for _, container := range Containers(pod) {
		// A termination message can be the end of the log.
		if container.Message = forPeople(container.Message, marker); quiet && container.Reason != "StartError" {
			container.Message = ""
		}
		switch {
		case container.Terminated && container.ExitCode != 0:
			lines = append(lines, fmt.Sprintf("pod %s: %s", pod.Name, container))
		case container.Running && (unready || pod.Get("spec.restartPolicy").Str != "Always"):
			lines = append(lines, fmt.Sprintf("pod %s: container %s is still running", pod.Name, container.Name))
		case container.ExitCode == 0:
			continue
		}
		if quiet || !withLog {
			continue
		}
		var log string
		log, err = c.LogTail(ctx, pod.Ref, container.Name, tailLines, tailBytes)
		lines = append(lines, tail.Quote(c.log.Clean(forPeople(log, marker)))...)
	}
	return lines, err
}

func forPeople(log, marker string) string {
	var kept strings.Builder
	for line := range strings.Lines(log) {
		text, _ := cutMarker(line, marker)
		kept.WriteString(text)
	}
	return kept.String()
}
