# The smallest step: it creates an object and takes two outputs. It needs no pods.
name: greeting
inputs:
  parameters: [{name: who, value: world}]
resource:
  action: create
  manifest:
    apiVersion: v1
    kind: ConfigMap
    metadata: {generateName: greeting-}
    data: {text: "hello, {{inputs.parameters.who}}"}
outputs:
  parameters:
  - {name: name, valueFrom: {jsonPath: "{.metadata.name}"}}
  - {name: loud, valueFrom: {jqFilter: ".data.text | ascii_upcase"}}
