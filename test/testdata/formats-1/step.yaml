name: frozen
inputs:
  parameters: [{name: size, value: 3}, {name: colour, default: red, enum: [red, blue], description: paint}]
resource:
  action: create
  manifest: |
    apiVersion: test.kubestep.io/v1
    kind: Widget
    metadata: {generateName: frozen-}
    spec:
      size: {{inputs.parameters.size}}
      colour: "{{inputs.parameters.colour}} <&>"
      ratio: 1.5
  flags: [--namespace, formats, --validate=strict]
  successCondition: spec.size > 2
  failureCondition: status.phase in (Failed, Error)
  waitOn: widget
  staleStatus: trust
  timeout: 1m
  poll: 1s
  stepId: frozen
  ifExists: adopt
  cleanup: never
  logs: false
  setOwnerReference: false
outputs:
  parameters:
  - {name: name, globalName: g, valueFrom: {jsonPath: "{.metadata.name}"}}
  - {name: colour, valueFrom: {jqFilter: .spec.colour, default: none}}
  - {name: fixed, value: 7}
