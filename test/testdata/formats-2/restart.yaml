name: restart
resource:
  action: patch
  stepId: frozen
  flags: [--namespace, formats-2, deployments, --selector, app=frozen, --restart]
