package executor

import (
	"slices"
	"strings"

	"github.com/kubestep/kubestep/step"
)

// permissions lists all that a resource step uses at once, since finding them by trial would start the work half-way.
func (p *plan) permissions() string {
	verbs := map[step.Action][]string{
		step.Create: {"create", "get"}, step.Apply: {"create", "get", "patch"}, step.Patch: {"patch"},
		step.Replace: {"get", "update"}, step.Delete: {"delete", "get"}, step.Get: {"get"},
	}[p.spec.Action]
	if p.selection.ChoosesMany() {
		verbs = append(verbs, "list")
	}
	if p.kubectl.Restart || p.selection.ChoosesMany() && p.spec.Action == step.Patch {
		verbs = append(verbs, "get")
	}
	if !p.goal.Rules.Empty() || p.goal.WaitForCreation {
		verbs = append(verbs, "get", "watch")
	}
	if p.kubectl.Force && p.spec.Action != step.Delete || strings.HasPrefix(string(p.options.IfExists), "recreate") {
		verbs = append(verbs, "create", "delete")
	}
	if p.options.Cleanup != step.CleanupNever {
		verbs = append(verbs, "delete")
	}
	if p.spec.Diff {
		verbs = append(verbs, "get")
	}
	slices.Sort(verbs)
	text := "in all, the step uses these verbs on its objects: " + strings.Join(slices.Compact(verbs), ", ")
	if p.kubectl.Prune {
		text += "; to prune, also list and delete on each kind of the allowlist"
	}
	if p.selection.CronJob != "" {
		text += "; for --from, also get on cronjobs"
	}
	if p.options.Logs {
		text += "; for logs, also list and watch on pods, and get on pods/log"
	}
	return text
}
