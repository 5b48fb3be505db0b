# A DAG of ordinary resource templates that pass outputs on. The podSpecPatch is the only change that runs them on
# kubestep; with the layered image (Dockerfile) not even that is needed.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {generateName: dag-}
spec:
  entrypoint: main
  serviceAccountName: workflow
  templates:
  - name: main
    dag:
      tasks:
      - {name: migrate, template: migrate}
      - name: record
        template: record
        depends: migrate
        arguments:
          parameters: [{name: job, value: "{{tasks.migrate.outputs.parameters.job}}"}]

  - name: migrate
    podSpecPatch: '{"containers": [{"name": "main", "image": "localhost/kubestep:dev"}]}'
    resource:
      action: create
      setOwnerReference: true
      successCondition: status.succeeded > 0
      failureCondition: status.failed > 3
      manifest: |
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
    outputs:
      parameters: [{name: job, valueFrom: {jsonPath: "{.metadata.name}"}}]

  - name: record
    podSpecPatch: '{"containers": [{"name": "main", "image": "localhost/kubestep:dev"}]}'
    inputs:
      parameters: [{name: job}]
    resource:
      action: apply
      manifest: |
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: last-migration}
        data: {job: "{{inputs.parameters.job}}"}
    outputs:
      parameters: [{name: recorded, valueFrom: {jqFilter: .data.job}}]
