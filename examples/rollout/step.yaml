# Roll a Deployment out, and wait until the new revision serves.
name: rollout
inputs:
  parameters:
  - {name: image, value: "busybox:1.37"}
  - {name: replicas, value: 2}
resource:
  action: apply
  manifest: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      replicas: {{inputs.parameters.replicas}}
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec:
          terminationGracePeriodSeconds: 1
          securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
          containers:
          - name: web
            image: {{inputs.parameters.image}}
            command: [httpd, -f, -p, "8080"]
            securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
  successCondition: ready()
  timeout: 5m
outputs:
  parameters:
  - {name: ready, valueFrom: {jsonPath: "{.status.readyReplicas}"}}
  - {name: revision, valueFrom: {jqFilter: '.metadata.annotations["deployment.kubernetes.io/revision"]'}}
