name: called-off
job:
  stepId: frozen
  flags: [--namespace, formats-2]
  command: [/tiniest]
  manifest: {apiVersion: batch/v1, kind: Job, spec: {suspend: true, template: {spec: {containers: [{name: main, image: "localhost/tiniest:test"}]}}}}
