# Release a web server. Show what changes, and put the old version back if the new one does not come up.
#
#   kubestep run step.yaml
#   kubestep run step.yaml --input version=2 --input listen=nowhere:80
name: release
inputs:
  parameters:
  - {name: version, value: 1}
  - {name: listen, value: 8080}
  - {name: deadline, value: 60, description: Seconds that the rollout may stand still before it fails.}
resource:
  action: apply
  diff: true
  rollback: true
  successCondition: ready()
  timeout: 5m
  manifest: |
    # A name for each version, so that the old pods keep their own settings while the new ones start.
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: "shop-{{inputs.parameters.version}}"}
    data:
      index.html: "version {{inputs.parameters.version}}"
      listen: "{{inputs.parameters.listen}}"
    ---
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: shop}
    spec:
      progressDeadlineSeconds: {{inputs.parameters.deadline}}
      selector: {matchLabels: {app: shop}}
      template:
        metadata: {labels: {app: shop}}
        spec:
          terminationGracePeriodSeconds: 1
          securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
          volumes:
          - {name: site, configMap: {name: "shop-{{inputs.parameters.version}}"}}
          containers:
          - name: web
            image: busybox:1.37
            command: [sh, -c, 'exec httpd -f -h /site -p "$(cat /site/listen)"']
            volumeMounts: [{name: site, mountPath: /site}]
            readinessProbe: {httpGet: {port: 8080}, periodSeconds: 2}
            securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
    ---
    apiVersion: v1
    kind: Service
    metadata: {name: shop}
    spec:
      selector: {app: shop}
      ports: [{port: 80, targetPort: 8080}]
