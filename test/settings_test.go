package test

import (
	"testing"

	"github.com/kubestep/kubestep/test/internal/proxy"
)

func TestDropInRidesOutWhatArgosPatternCallsTransient(t *testing.T) {
	e := newEnv(t)
	e.grant("workflow", taskResults, rule("test.kubestep.io", "widgets", "create"))
	vars := append(e.argoVars(), "TRANSIENT_ERROR_PATTERN=is forbidden", "RESOURCE_STATE_CHECK_INTERVAL=200ms")
	p := e.as("workflow").dropIn("create", e.argoTemplate(manifestField(widget("name: w")), ""), vars...).logs("still waiting")
	e.setStatus("w", "{phase: Done}")
	e.patch("roles", "workflow", "rules: ["+taskResults+","+argoWidgets+"]")
	p.exits(0)
}

func TestEveryRequestCarriesTheTraceContext(t *testing.T) {
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	e, requests := newEnv(t).through(nil)
	p := e.dropIn("create", e.argoTemplate(manifestField(widget("name: w")), ""), append(e.argoVars(), "TRACEPARENT="+parent, "TRACESTATE=a=1,b=2")...)
	e.eventually("a watch", func() bool { return requests.Count(proxy.Request.IsWatch) > 0 })
	e.setStatus("w", "{phase: Done}")
	p.exits(0)
	for _, r := range requests.Seen() {
		e.equal("the headers of "+r.String(), []string{r.Header.Get("Traceparent"), r.Header.Get("Tracestate")}, []string{parent, "a=1,b=2"})
	}
}
