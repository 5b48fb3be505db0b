package main

import (
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// tool is one way to do a scenario's work.
type tool struct {
	name string
	account
	// command prepares the next run, and returns its argv and its environment.
	command func() (argv, env []string)
	// warm keeps the home folder between runs. Otherwise each run has an empty cache, as a new pod does.
	warm bool
	// exits is the code that each run must end with.
	exits int
}

// run is a started command.
type run struct {
	*exec.Cmd
	output strings.Builder
	began  time.Time
	exits  int
}

func (b *bench) start(t tool, prefix ...string) *run {
	argv, env := t.command()
	argv = append(prefix, argv...)
	home := b.dir
	if !t.warm {
		home = must(os.MkdirTemp(b.dir, "home"))
	}
	r := &run{Cmd: exec.Command(argv[0], argv[1:]...), exits: t.exits}
	r.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "KUBECONFIG=" + t.kubeconfig}, env...)
	r.Stdout, r.Stderr, r.began = &r.output, &r.output, time.Now()
	check(r.Start())
	return r
}

func (r *run) wait() time.Time {
	if err := r.Wait(); r.ProcessState.ExitCode() != r.exits {
		log.Panicf("%.200q: %v\n%.3000s", r.Args, err, &r.output)
	}
	return time.Now()
}

func (r *run) cpu() time.Duration { return r.ProcessState.UserTime() + r.ProcessState.SystemTime() }

func (r *run) stop() {
	_ = r.Process.Kill()
	_ = r.Wait() // it was killed
}

// memory reads VmRSS or VmHWM of a running command, in MiB.
func (r *run) memory(field string) float64 { return must(memoryOf(strconv.Itoa(r.Process.Pid), field)) }

func memoryOf(pid, field string) (mebibytes float64, _ error) {
	status, _ := os.ReadFile("/proc/" + pid + "/status") // the scan fails for a process that has ended
	_, rest, _ := strings.Cut(string(status), field+":")
	_, err := fmt.Sscan(rest, &mebibytes)
	return mebibytes / 1024, err
}

// peakOf samples until stop is called, which returns the highest value.
func peakOf(sample func() float64) (stop func() float64) {
	done, result := make(chan struct{}), make(chan float64)
	go func() {
		for peak := 0.0; ; peak = max(peak, sample()) {
			select {
			case <-done:
				result <- peak
				return
			case <-time.After(2 * time.Millisecond):
			}
		}
	}()
	return func() float64 {
		close(done)
		return <-result
	}
}

// peakIn reads what GNU time has written, in MiB.
func peakIn(file string) float64 {
	return must(strconv.ParseFloat(strings.TrimSpace(string(must(os.ReadFile(file)))), 64)) / 1024
}

type samples []float64

func (s samples) at(fraction float64) float64 {
	sorted := slices.Sorted(slices.Values(s))
	rank := fraction * float64(len(s)-1)
	below, above := sorted[int(rank)], sorted[int(math.Ceil(rank))]
	return below + (above-below)*(rank-math.Floor(rank))
}

func ms(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// report prints each tool's median, its quartiles, and its ratio to the first tool.
func report(measure string, tools []tool, all []samples) {
	for i, s := range all {
		fmt.Printf("  %-16s %-24s %8.1f  (%.1f to %.1f)  %6.1fx\n", measure, tools[i].name, s.at(0.5), s.at(0.25), s.at(0.75), s.at(0.5)/all[0].at(0.5))
	}
}

// compare runs the tools in turns, after one round that is not counted.
func (b *bench) compare(title string, rounds int, tools ...tool) {
	fmt.Printf("\n%s (%d rounds; median, quartiles, ratio)\n", title, rounds)
	wall, cpu, memory, requests := make([]samples, len(tools)), make([]samples, len(tools)), make([]samples, len(tools)), make([]samples, len(tools))
	for round := -1; round < rounds; round++ {
		for i, t := range tools {
			r := b.start(t)
			if ended := r.wait(); round >= 0 {
				wall[i], cpu[i] = append(wall[i], ms(ended.Sub(r.began))), append(cpu[i], ms(r.cpu()))
			}
		}
	}
	// A child of this process would inherit its peak memory, so GNU time, which is small, stands between.
	for range min(rounds, 5) {
		for i, t := range tools {
			peak, before := b.file(""), t.requests()
			b.start(t, "time", "--quiet", "-f", "%M", "-o", peak).wait()
			memory[i] = append(memory[i], peakIn(peak))
			requests[i] = append(requests[i], float64(t.requests()-before))
		}
	}
	report("wall, ms", tools, wall)
	report("CPU, ms", tools, cpu)
	report("peak memory, MiB", tools, memory)
	report("API requests", tools, requests)
}

func (b *bench) tool(name string, argv func() []string) tool {
	return tool{name: name, account: b.account(allVerbs), command: func() ([]string, []string) { return argv(), nil }}
}
