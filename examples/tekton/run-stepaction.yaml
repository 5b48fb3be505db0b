# With the StepAction, a Task can declare each output as a result of its own.
apiVersion: tekton.dev/v1
kind: TaskRun
metadata: {name: migrate-action}
spec:
  serviceAccountName: pipeline
  taskSpec:
    results: [{name: job}]
    steps:
    - name: migrate
      ref: {name: kubestep}
      params:
      - {name: args, value: [--tekton-results-dir=/tekton/results]}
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
