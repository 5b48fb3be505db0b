# kubestep as a pod's container: it runs a Job, and writes two outputs to the pod's own annotation.
apiVersion: v1
kind: Pod
metadata: {name: step}
spec:
  serviceAccountName: step
  restartPolicy: Never
  containers:
  - name: kubestep
    image: localhost/kubestep:dev
    env:
    - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
    securityContext:
      runAsNonRoot: true
      readOnlyRootFilesystem: true
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}
    args:
    - run
    - --inline
    - |
      resource:
        action: create
        setOwnerReference: true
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
        successCondition: status.succeeded > 0
        failureCondition: status.failed > 3
        timeout: 10m
      outputs:
        parameters:
        - {name: job, valueFrom: {jsonPath: "{.metadata.name}"}}
        - {name: pods, valueFrom: {jqFilter: ".status.succeeded + (.status.failed // 0)"}}
