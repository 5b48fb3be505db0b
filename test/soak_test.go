package test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubestep/kubestep/step"
	"github.com/kubestep/kubestep/test/internal/proxy"
)

type soakTally struct{ faults, kills, wrong, duplicates, lost, hangs atomic.Int64 }

// TestSoak runs steps under random faults, kills them at random points and restarts them. KUBESTEP_TEST_SOAK is
// the number of steps, and KUBESTEP_TEST_SEED picks the faults; timing still varies from run to run.
func TestSoak(t *testing.T) {
	e := newEnv(t)
	steps, err := strconv.Atoi(cmp.Or(os.Getenv("KUBESTEP_TEST_SOAK"), "40"))
	e.must(err)
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("KUBESTEP_TEST_SEED"), "1"), 10, 64)
	e.must(err)
	operator := e.operate()
	var tally soakTally
	var next atomic.Int64
	var workers sync.WaitGroup
	for range 8 {
		workers.Go(func() {
			for i := next.Add(1); i <= int64(steps); i = next.Add(1) {
				t.Run(fmt.Sprint(i), func(t *testing.T) { soakOne(e.in(t), operator, rand.New(rand.NewPCG(seed, uint64(i))), &tally) })
			}
		})
	}
	workers.Wait()
	t.Logf("seed %d: %d steps, %d faults, %d kills: %d wrong verdicts, %d duplicates, %d lost results, %d hangs", seed, steps,
		tally.faults.Load(), tally.kills.Load(), tally.wrong.Load(), tally.duplicates.Load(), tally.lost.Load(), tally.hangs.Load())
	if tally.faults.Load() == 0 || tally.kills.Load() == 0 {
		t.Error("the soak injected nothing")
	}
}

func soakOne(e *env, operator *operator, dice *rand.Rand, tally *soakTally) {
	token := "w" + random()
	e = e.idlePod(token)
	end, wantCode := "Done", 0
	if dice.IntN(3) == 0 {
		end, wantCode = "Failed", 1
	}
	verb, metadata := "create", "generateName: "+token+"-"
	if choice := dice.IntN(4); choice < 2 {
		verb, metadata = []string{"create", "apply"}[choice], "name: "+token
	}
	cleanup := []string{"never", "always"}[dice.IntN(2)]

	var p *process
	for kills := dice.IntN(3); ; kills-- {
		// The kill comes a moment after a random request has reached the proxy.
		killAt, killAfter, inARow := dice.IntN(7), time.Duration(dice.IntN(20_000))*time.Microsecond, 0
		faults, due := rand.New(rand.NewPCG(dice.Uint64(), 0)), make(chan struct{})
		via, _ := e.through(func(r proxy.Request) proxy.Fault {
			if r.Number == killAt && kills > 0 {
				time.AfterFunc(killAfter, func() { close(due) })
			}
			// Five 500s in a row are a refusal by design, so runs of faults stay shorter.
			if inARow++; faults.IntN(4) != 0 || inARow > 3 {
				inARow = 0
				return proxy.None
			}
			tally.faults.Add(1)
			return proxy.All()[faults.IntN(len(proxy.All()))]
		})
		p = via.act(verb, operated(metadata, token, end), done, "--failure", "status.phase == Failed", "--cleanup", cleanup,
			"--outputs-dir", token, "--output-param", "o={.spec.token} {.status.phase}", "--request-timeout", "500ms")
		select {
		case <-due:
			p.kill()
		case <-p.ended:
		case <-time.After(patience):
			tally.hangs.Add(1)
			e.Fatalf("the step hangs:\n%s", &p.stderr)
		}
		if p.wait() != -1 {
			break
		}
		tally.kills.Add(1)
	}

	count := func(tally *atomic.Int64, wrong bool, what string) {
		if wrong {
			tally.Add(1)
			e.Errorf("%s:\n%s%s", what, &p.stderr, &p.stdout)
		}
	}
	var saved step.Result
	file, _ := os.ReadFile(filepath.Join(e.dir, token, "result.json")) // if it is missing, it does not decode
	value := token + " " + end
	count(&tally.wrong, p.wait() != wantCode || p.output("o") != value, "a wrong verdict")
	count(&tally.duplicates, operator.creations(token) != 1, "not created exactly once")
	count(&tally.lost, json.Unmarshal(file, &saved) != nil || saved.ExitCode != wantCode ||
		annotation(e.get("pods", token), "kubestep.io/outputs") != `{"parameters":[{"name":"o","value":"`+value+`"}]}`, "a lost result")
	if len(saved.Objects) == 1 {
		e.equal("whether the object remains", e.get("widgets", saved.Objects[0].Name).Exists(), cleanup == "never")
	}
	e.delete("pods", token)
}
