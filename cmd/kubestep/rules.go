package main

import (
	"os"

	"github.com/spf13/pflag"
)

// addRules adds the flag of every command that judges objects.
func addRules(set *pflag.FlagSet, path *string) {
	set.StringVar(path, "rules", "", "A file of entries to lay over the table of kinds that ready() reads. The default is $KUBESTEP_RULES.")
	*path = os.Getenv("KUBESTEP_RULES")
}
