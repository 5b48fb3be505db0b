package pods

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubestep/kubestep/internal/kube"
	"github.com/kubestep/kubestep/internal/tail"
)

// Diagnose collects what the cluster knows about why an object failed or is not done: warning events, stuck
// pods, exit codes and the end of the log. What the step may not read is named with the rule that would allow it.
func Diagnose(ctx context.Context, client *kube.Client, root kube.Object, options Options) []string {
	const mostEvents, mostPods = 5, 3
	w := workloadOf(client, root)
	if !w.hasPods && !root.Kind().HasStatus() {
		return nil
	}
	var lines, denied []string
	note := func(err error) {
		if e, ok := errors.AsType[*kube.Error](err); ok && e.LacksPermission() && !slices.Contains(denied, "for more detail, "+e.MissingRule()) {
			denied = append(denied, "for more detail, "+e.MissingRule())
		}
	}

	warnings, err := client.List(ctx, warningsIn(root.Ref().Namespace))
	note(err)
	for _, event := range warnings.Objects {
		if line := "warning: " + describeEvent(event); w.concerns(ctx, event) && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	lines = lines[max(0, len(lines)-mostEvents):]

	pods, err := w.list(ctx)
	note(err)
	slices.SortStableFunc(pods, func(a, b kube.Object) int { // newest first
		return strings.Compare(b.Get("metadata.creationTimestamp").Str, a.Get("metadata.creationTimestamp").Str)
	})
	told := 0
	for _, pod := range pods {
		story, err := diagnosePod(ctx, client, pod, options, told == 0)
		note(err)
		lines = append(lines, story...)
		if len(story) > 0 {
			told++
		}
		if told == mostPods {
			break
		}
	}
	return append(lines, denied...)
}

func diagnosePod(ctx context.Context, client *kube.Client, pod kube.Object, options Options, withLog bool) (lines []string, err error) {
	const tailLines, tailBytes = 20, 64 << 10
	for _, obstacle := range obstacles(pod) {
		lines = append(lines, fmt.Sprintf("pod %s: %s", pod.Name(), obstacle))
	}
	unready := pod.Get(`status.conditions.#(type=="Ready").status`).Str != "True"
	for _, container := range Containers(pod) {
		// A termination message can be the end of the log.
		container.Message = forPeople(container.Message, options.Marker)
		if options.Confidential && container.Reason != "StartError" {
			container.Message = ""
		}
		switch {
		case container.Terminated && container.ExitCode != 0:
			lines = append(lines, fmt.Sprintf("pod %s: %s", pod.Name(), container))
		case container.Running && (unready || pod.Get("spec.restartPolicy").Str != "Always"):
			lines = append(lines, fmt.Sprintf("pod %s: container %s is still running", pod.Name(), container.Name))
		case container.ExitCode == 0:
			continue
		}
		if options.Confidential || !withLog {
			continue
		}
		var log string
		log, err = LogTail(ctx, client, pod.Ref(), container.Name, tailLines, tailBytes)
		lines = append(lines, tail.Quote(client.Log().Clean(forPeople(log, options.Marker)))...)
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
