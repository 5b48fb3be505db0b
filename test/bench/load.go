package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"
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
