apiVersion: tekton.dev/v1
kind: TaskRun
metadata: {name: migrate-task}
spec:
  serviceAccountName: pipeline
  taskRef: {name: kubestep}
  params:
  - name: step
    value: |
      resource:
        action: create
        manifest:
          apiVersion: batch/v1
          kind: Job
          metadata: {generateName: migrate-}
          spec:
            template:
              spec:
                restartPolicy: Never
                securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
                containers:
                - name: migrate
                  image: busybox:1.37
                  command: [echo, applied 3 migrations]
                  securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        successCondition: ready()
        cleanup: onFailure # also when the run is cancelled
      outputs:
        parameters: [{name: job, valueFrom: {jsonPath: "{.metadata.name}"}}]
