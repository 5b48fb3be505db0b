# Every kind that holds templates, with others between them.
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
---
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {generateName: release-, namespace: shop}
spec:
  entrypoint: main
  serviceAccountName: deployer
  arguments:
    parameters: [{name: image, value: "db-tools:4"}]
  templateDefaults:
    activeDeadlineSeconds: 600
  templates:
  - name: main
    steps:
    - - {name: migrate, template: migrate, arguments: {parameters: [{name: tries, value: 2}]}}
      - {name: announce, template: announce}
      - name: look
        inline:
          resource: {action: get, flags: [service, web]}
  - name: hello
    container: {image: busybox}
  - name: migrate
    serviceAccountName: migrator
    inputs:
      parameters: [{name: tries}]
    resource:
      action: create
      successCondition: status.succeeded > 0
      manifest: |
        apiVersion: batch/v1
        kind: Job
        metadata:
          name: migrate-{{workflow.name}}
        spec:
          backoffLimit: {{inputs.parameters.tries}}
          template: {spec: {containers: [{name: main, image: "{{workflow.parameters.image}}"}]}}
  - name: announce
    plugin:
      kubestep:
        job: {stepId: "{{node.name}}", image: busybox, command: [echo, "{{=sprig.upper(workflow.name)}}"]}
---
apiVersion: v1
kind: List
items:
- apiVersion: argoproj.io/v1alpha1
  kind: CronWorkflow
  metadata: {name: nightly}
  spec:
    workflowSpec:
      templates:
      - name: sweep
        resource: {action: delete, flags: [jobs, -l, "cron={{cronworkflow.name}}"]}
---
apiVersion: argoproj.io/v1alpha1
kind: ClusterWorkflowTemplate
metadata: {name: shared}
spec:
  templateDefaults: {resource: {flags: [service, web]}}
  templates:
  - name: look
    resource: {action: get}
