package jq

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
)

func TestMain(m *testing.M) {
	if os.Args[len(os.Args)-1] == "worker" {
		_ = Serve(os.Stdin, os.Stdout)
		return
	}
	m.Run()
}

func isolate(t *testing.T, command ...string) {
	Isolate(command...)
	t.Cleanup(func() {
		all := isolation.Swap(nil)
		for _, w := range []*worker{&all.quick, &all.patient} {
			if w.process != nil {
				w.stop()
			}
		}
	})
}

func TestAWorkerGivesTheSameResults(t *testing.T) {
	const input = `{"list": [1, 2.50, "<é>", null], "big": 9007199254740993}`
	all := func(filter string) (results []Result, _ error) {
		program, err := Compile(filter)
		if err != nil {
			t.Fatal(err)
		}
		err = program.Run(NewInput(input), func(result Result) error {
			results = append(results, result)
			return nil
		})
		return results, err
	}
	for _, filter := range []string{".", ".list[]", ".big + 1", `"", "true", true`, `"/w==" | @base64d`, `1, error("no")`, "nan", "empty", "env", `"x" * 2e6`} {
		t.Run(filter, func(t *testing.T) {
			want, wantErr := all(filter)
			isolate(t, os.Args[0], "worker")
			got, err := all(filter)
			if !slices.Equal(got, want) || fmt.Sprint(err) != fmt.Sprint(wantErr) || errors.Is(err, ErrLimit) {
				t.Errorf("got %.100v and %v, want %.100v and %v", got, err, want, wantErr)
			}
		})
	}
}

func TestAGreedyProgramFailsAlone(t *testing.T) {
	isolate(t, os.Args[0], "worker")
	var all sync.WaitGroup
	for _, filter := range []string{`"x" * 4e8`, `reduce range(40) as $i ("x"; . + .) | length`, `reduce range(60) as $i (1; [., .])`} {
		all.Go(func() {
			if got := run(filter, "null"); !strings.Contains(got, "the limit of") {
				t.Errorf("%s gives %.100s", filter, got)
			}
		})
		all.Go(func() {
			if got := run("[range(1e5)] | length", "null"); got != "100000" {
				t.Errorf("its neighbour gets %s", got)
			}
		})
	}
	all.Wait()
}

func TestAWorkerThatCannotStartIsNoFalseCondition(t *testing.T) {
	isolate(t, t.TempDir()+"/missing")
	program, _ := Compile("true")
	if err := program.Run(NewInput("null"), nil); !errors.Is(err, ErrLimit) || !strings.Contains(err.Error(), "did not start") {
		t.Errorf("got %v", err)
	}
}
