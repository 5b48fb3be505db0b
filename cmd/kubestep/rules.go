package main

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"github.com/kubestep/kubestep/internal/condition"
	"github.com/kubestep/kubestep/internal/document"
)

// rulesFile is the --rules flag, for every command that judges objects.
type rulesFile struct{ path string }

func (r *rulesFile) addFlag(set *pflag.FlagSet) {
	set.StringVar(&r.path, "rules", "", "A file of entries to lay over the table of kinds that ready() reads. The default is $KUBESTEP_RULES.")
}

// load returns nil, which is the built-in table, if no file is named. Standard input is left to the step.
func (r *rulesFile) load(ctx context.Context) (*condition.Kinds, error) {
	path, source := cmp.Or(r.path, os.Getenv("KUBESTEP_RULES")), "--rules"
	if path == "" {
		return nil, nil
	}
	if r.path == "" {
		source = "KUBESTEP_RULES"
	}
	data, err := document.ReadFile(ctx, path, nil)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return condition.ParseKinds(path, data)
}
