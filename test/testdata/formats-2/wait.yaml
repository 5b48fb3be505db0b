name: wait
resource:
  action: get
  stepId: frozen
  flags: [--namespace, formats-2, widget/old, "--for=jsonpath={.spec.size}=1", --once]
  tolerateFailures: 1
