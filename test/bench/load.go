package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"

	"github.com/kubestep/kubestep/test/internal/cluster"
)

func (b *bench) waitFor(name string, flags ...string) *run {
	r := b.start(b.tool("", func() []string {
		return append([]string{b.kubestep, "get", "widget", name, "--success", "status.phase == Done, status.count > 0"}, flags...)
	}))
	time.Sleep(time.Second)
	return r
}

// churn shows whether a wait keeps anything of the versions that it has seen.
func (b *bench) churn() {
	b.do(http.MethodPost, "widgets", "", widget("churn"))
	r := b.waitFor("churn")
	defer r.stop()
	fmt.Println("\nMemory of a wait whose object keeps changing")
	for count := 1; count <= 20000; count++ {
		if b.do(http.MethodPatch, "widgets", "churn/status", fmt.Sprintf("status: {phase: p%d}", count)); count%5000 == 0 {
			fmt.Printf("  after %5d changes: %.1f MiB\n", count, r.memory("VmRSS"))
		}
	}
}

// largeObject first takes what the real server can deliver. That is less than 50 versions a second on a small
// machine, so a stand-in then replays the server's own JSON at that rate.
func (b *bench) largeObject() {
	var fields strings.Builder
	for i := 0; fields.Len() < 1e6; i++ {
		fmt.Fprintf(&fields, `{"index":%d,"text":"%s"},`, i, strings.Repeat("x", 80))
	}
	b.do(http.MethodPost, "widgets", "", strings.Replace(widget("large"), "metadata:", "spec: {list: ["+fields.String()+"]}, metadata:", 1))
	fmt.Println("\nA wait on an object of 1 MB")
	measure := func(source string, r *run, versions int, change func(count int, phase string)) {
		began := time.Now()
		for count := 1; count < versions; count++ {
			change(count, "Running")
			time.Sleep(time.Until(began.Add(time.Duration(count) * time.Second / 50)))
		}
		peak, last := r.memory("VmHWM"), time.Now()
		change(versions, "Done")
		fmt.Printf("  %-12s %4.1f versions a second: exit %.0f ms after the last, %.1f ms of CPU for each, peak %.1f MiB\n",
			source, float64(versions)/last.Sub(began).Seconds(), ms(r.wait().Sub(last)), ms(r.cpu())/float64(versions), peak)
	}
	var object string
	measure("real server", b.waitFor("large"), 100, func(count int, phase string) {
		object = b.do(http.MethodPatch, "widgets", "large/status", fmt.Sprintf("status: {phase: %s, count: %d}", phase, count)).Raw
	})

	version := func(count int, phase string) string {
		return strings.NewReplacer(`"phase":"Done"`, `"phase":"`+phase+`"`, `"resourceVersion":"`, fmt.Sprint(`"resourceVersion":"`, count)).Replace(strings.TrimSpace(object))
	}
	events := make(chan string, 500)
	standIn := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/widgets/large"):
			_, _ = io.WriteString(w, version(0, "Running"))
		case strings.HasSuffix(r.URL.Path, "/widgets"):
			for w.(http.Flusher).Flush(); ; w.(http.Flusher).Flush() {
				select {
				case event := <-events:
					fmt.Fprintf(w, `{"type":"MODIFIED","object":%s}`+"\n", event)
				case <-r.Context().Done():
					return
				}
			}
		case strings.HasSuffix(r.URL.Path, "/events"):
			w.WriteHeader(http.StatusForbidden)
		default:
			_, _ = io.WriteString(w, must(b.admin.Text(r.Method, r.URL.Path, "")))
		}
	}))
	defer standIn.Close()
	measure("stand-in", b.waitFor("large", "--server", standIn.URL, "--insecure-skip-tls-verify"), 500, func(count int, phase string) { events <- version(count, phase) })
}

// plugin plays Argo's agent, with its 16 workers, but asks again without its pause.
func (b *bench) plugin() {
	const waits, address = 1000, "127.0.0.1:24355"
	r := b.start(b.tool("", func() []string {
		return []string{b.kubestep, "plugin", "--port=24355", "--loglevel=warn", "--token-file", b.file("token")}
	}))
	defer r.stop()
	time.Sleep(time.Second)
	bodies := make([]string, waits)
	for i := range bodies {
		bodies[i] = string(must(yaml.YAMLToJSON(fmt.Appendf(nil, `{workflow: {metadata: {name: w, namespace: %s, uid: u}}, template: {plugin: {kubestep: {resource: {
  stepId: s%d, action: create, successCondition: status.phase == Done, manifest: %s}}}}}`, namespace, i, widget(fmt.Sprint("plugin-", i))))))
	}
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}
	each := func(do func(i int)) {
		var workers sync.WaitGroup
		for worker := range 16 {
			workers.Go(func() {
				for i := worker; i < waits; i += 16 {
					do(i)
				}
			})
		}
		workers.Wait()
	}
	until := func(i int, wanted string) {
		for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
			request := must(http.NewRequest(http.MethodPost, "http://"+address+"/api/v1/template.execute", strings.NewReader(bodies[i])))
			request.Header.Set("Authorization", "Bearer token")
			response, err := client.Do(request)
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
	each(func(i int) { until(i, "waiting for") })
	time.Sleep(3 * time.Second)
	waiting := r.memory("VmRSS")
	each(func(i int) { b.finish(fmt.Sprint("plugin-", i)) })
	last := time.Now()
	each(func(i int) { until(i, `"phase":"Succeeded"`) })
	fmt.Printf("\n%d waits in one plugin process\n  %.1f MiB while waiting, peak %.1f MiB; all verdicts read %.0f ms after the last change\n",
		waits, waiting, r.memory("VmHWM"), ms(time.Since(last)))
}

// workflow needs Argo's controller with plugins on, and the image localhost/kubestep:dev on the node.
func (b *bench) workflow() {
	const rounds, steps = 3, 3
	if !strings.Contains(os.Getenv("KUBESTEP_TEST_ENGINES"), "argo") {
		fmt.Println("\nWhole workflow: left out, because KUBESTEP_TEST_ENGINES does not name argo")
		return
	}
	must(b.admin.Kubectl("", "-n", namespace, "apply", "-k", "examples/argo-plugin"))
	podSteps := b.account(allVerbs).name
	tools := []tool{{name: "Argo's executor"}, {name: "drop-in"}, {name: "plugin"}}
	variants := [][2]string{
		{podSteps, "resource: {" + shortResource + "}"},
		{podSteps, "resource: {" + shortResource + `}, podSpecPatch: '{"containers": [{"name": "main", "image": "localhost/kubestep:dev"}]}'`},
		{"plugin-workflow", `plugin: {kubestep: {resource: {stepId: "{{node.name}}", ` + shortResource + "}}}"},
	}
	all := make([]samples, len(tools))
	for range rounds {
		for i, variant := range variants {
			var sequence string
			for step := range steps {
				sequence += fmt.Sprintf("[{name: s%d, template: short}],", step)
			}
			began := time.Now()
			workflow := b.do(http.MethodPost, "workflows", "", fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: Workflow, metadata: {generateName: w-},
  spec: {entrypoint: main, serviceAccountName: %s, templates: [{name: main, steps: [%s]}, {name: short, %s, %s}]}}`, variant[0], sequence, variant[1], shortOutputs))
			for workflow.Get("status.finishedAt").Type != gjson.String {
				time.Sleep(200 * time.Millisecond)
				workflow = must(b.admin.Do(http.MethodGet, cluster.Path("workflows", namespace, workflow.Get("metadata.name").Str), ""))
			}
			if workflow.Get("status.phase").Str != "Succeeded" {
				log.Panicf("the workflow on %s failed: %s", tools[i].name, workflow.Get("status.nodes.@values.#.message"))
			}
			all[i] = append(all[i], time.Since(began).Seconds())
		}
	}
	fmt.Printf("\nA workflow of %d short steps in sequence (%d rounds)\n", steps, rounds)
	report("wall, s", tools, all)
}
