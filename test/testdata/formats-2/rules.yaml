kinds:
- group: test.kubestep.io
  kind: Widget
  successCondition: spec.size == 1
  failureCondition: spec.size > 1
  message: [spec.colour, condition(Ready)]
  pods: widget={name}
  podName: status.pod
  finished: true
  observedGeneration: []
  note: It is done when it is small.
