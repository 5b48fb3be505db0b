name: release
resource:
  action: apply
  stepId: frozen
  flags: [--namespace, formats-2, --prune, --selector, app=frozen, --prune-allowlist, core/v1/ConfigMap]
  manifest: |
    {apiVersion: test.kubestep.io/v1, kind: Widget, metadata: {name: old, labels: {app: frozen}}, spec: {size: 2}}
    ---
    {apiVersion: test.kubestep.io/v1, kind: Widget, metadata: {name: new, labels: {app: frozen}}, spec: {size: 3}}
  successCondition: spec.size < 3
  failureCondition: spec.size == 3
  require: 2
  concurrency: 2
  diff: true
  rollback: true
  rollbackTimeout: 5s
  logs: true
  logSelector: app=frozen
  logContainer: main
