apiVersion: tekton.dev/v1beta1
kind: StepAction
metadata: {name: kubestep}
spec:
  description: Runs a kubestep step, and gives its outputs as one JSON step result.
  params:
  - {name: step, type: string, description: "The text of a step file. As in any argument, $$ gives one $."}
  - name: args
    type: array
    default: []
    description: Flags for kubestep run. --tekton-results-dir=/tekton/results also makes each output a Task result.
  - {name: image, type: string, default: "localhost/kubestep:dev"}
  results:
  - {name: outputs, description: The outputs as a JSON object of strings.}
  image: $(params.image)
  command: [kubestep, run]
  args: ["--inline=$(params.step)", "--tekton-result-file=$(step.results.outputs.path)", --annotation-key=, "$(params.args[*])"]
  env:
  - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
  - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
  - {name: KUBESTEP_SHIM_IMAGE, value: $(params.image)}
  securityContext:
    runAsNonRoot: true
    readOnlyRootFilesystem: true
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}
