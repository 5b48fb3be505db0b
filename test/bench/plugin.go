package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/kubestep/kubestep/test/internal/cluster"
)

// agent plays Argo's agent, but asks again without its pause.
type agent struct {
	*run
	account
	client *http.Client
}

func (b *bench) startPlugin() agent {
	t := b.tool("", func() []string {
		return []string{b.kubestep, "plugin", "--port=24355", "--loglevel=error", "--token-file", b.file("token")}
	})
	a := agent{b.start(t), t.account, &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}}
	time.Sleep(time.Second)
	return a
}

func pluginRequest(name, condition string) string {
	return string(must(yaml.YAMLToJSON(fmt.Appendf(nil, `{workflow: {metadata: {name: w, namespace: %s, uid: u}}, template: {plugin: {kubestep: {resource: {
  stepId: %s, action: create, successCondition: %q, manifest: %s}}}}}`, namespace, name, condition, widget(name)))))
}

func (a agent) until(body, wanted string) {
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		request := must(http.NewRequest(http.MethodPost, "http://127.0.0.1:24355/api/v1/template.execute", strings.NewReader(body)))
		request.Header.Set("Authorization", "Bearer token")
		response, err := a.client.Do(request)
		check(err)
		reply := string(must(io.ReadAll(response.Body)))
		if check(response.Body.Close()); strings.Contains(reply, wanted) {
			return
		}
		if time.Since(began) > time.Minute {
			log.Panicf("the plugin answers %s", reply)
		}
	}
}

// manyWaits finishes one object while the API server comes back, to see that the waits have resumed.
func (b *bench) manyWaits() {
	const waits = 10000
	a := b.startPlugin()
	defer a.stop()
	name := func(i int) string { return fmt.Sprint("plugin-", i) }
	bodies := make([]string, waits)
	for i := range bodies {
		bodies[i] = pluginRequest(name(i), "status.phase == Done")
	}
	inParallel(waits, func(i int) { a.until(bodies[i], "waiting for") })
	time.Sleep(3 * time.Second)
	before := a.memory("VmHWM")
	fmt.Printf("\n%d waits in one plugin process\n  waiting:  peak %.0f MiB, %d watches opened\n", waits, before, a.logged("watch"))

	a.client.CloseIdleConnections()
	time.Sleep(time.Second)
	requests, sockets := a.requests(), peakOf(a.sockets)
	check(exec.Command("sh", "-c", os.Getenv("KUBESTEP_TEST_KILL_APISERVER")).Run())
	for err := io.EOF; err != nil; time.Sleep(time.Second) {
		_, err = b.admin.Do(http.MethodPatch, cluster.Path("widgets", namespace, name(0)+"/status"), "status: {phase: Done}")
	}
	a.until(bodies[0], `"phase":"Succeeded"`)
	time.Sleep(10 * time.Second)
	fmt.Printf("  restart:  peak %.0f MiB (%.2fx), at most %.0f sockets at once, %d requests\n",
		a.memory("VmHWM"), a.memory("VmHWM")/before, sockets(), a.requests()-requests)

	inParallel(waits, func(i int) { b.finish(name(i)) })
	last := time.Now()
	inParallel(waits, func(i int) { a.until(bodies[i], `"phase":"Succeeded"`) })
	fmt.Printf("  verdicts: peak %.0f MiB, all read %.0f ms after the last change\n", a.memory("VmHWM"), ms(time.Since(last)))
	b.do(http.MethodDelete, "widgets", "", "")
}

func (a agent) sockets() (count float64) {
	for _, path := range must(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", a.Process.Pid))) {
		if target, _ := os.Readlink(path); strings.HasPrefix(target, "socket:") { // it may be closed by now
			count++
		}
	}
	return count
}

// memoryWithWorkers counts the pages of the binary once for each process.
func (a agent) memoryWithWorkers() float64 {
	total := a.memory("VmRSS")
	for _, path := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", a.Process.Pid))) {
		children, _ := os.ReadFile(path) // a thread or a worker may end at any time
		for pid := range strings.FieldsSeq(string(children)) {
			worker, _ := memoryOf(pid, "VmRSS")
			total += worker
		}
	}
	return total
}

func (b *bench) greedyJQ() {
	a := b.startPlugin()
	defer a.stop()
	conditions := []string{`"x" * 2e9 | length > 0`, `[range(1e9)] | length > 0`, `reduce range(40) as $i ("x"; . + .) | length > 0`, `[range(1e4)] | length > 0`}
	bodies := make([]string, 4*len(conditions))
	for i := range bodies {
		bodies[i] = pluginRequest(b.name("jq"), "jq: "+conditions[i%len(conditions)])
	}
	peak := peakOf(a.memoryWithWorkers)
	inParallel(len(bodies), func(i int) {
		if i%len(conditions) == len(conditions)-1 {
			a.until(bodies[i], `"phase":"Succeeded"`)
		} else {
			a.until(bodies[i], "past the limit")
		}
	})
	fmt.Printf("\nTwelve greedy jq filters beside four modest ones, in the plugin\n  only the greedy fail; peak %.0f MiB with the workers, %.0f MiB without\n", peak(), a.memory("VmHWM"))
}
