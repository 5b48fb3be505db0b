# Run a Job, show its logs, and remove it if it succeeds.
name: migrate
inputs:
  parameters: [{name: image, value: "busybox:1.37"}]
resource:
  action: create
  manifest: |
    apiVersion: batch/v1
    kind: Job
    metadata: {generateName: migrate-}
    spec:
      backoffLimit: 1
      template:
        spec:
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
          containers:
          - name: migrate
            image: {{inputs.parameters.image}}
            command: [echo, applied 3 migrations]
            securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
  successCondition: ready()
  timeout: 10m
  logs: true
  cleanup: onSuccess
outputs:
  parameters:
  - {name: job, valueFrom: {jsonPath: "{.metadata.name}"}}
  - {name: took, valueFrom: {jqFilter: "(.status.completionTime|fromdate) - (.status.startTime|fromdate)"}}
