name: job
job:
  stepId: frozen
  flags: [--namespace, formats-2]
  image: localhost/tiniest:test
  command: [/tiniest, frozen]
  restricted: true
  securityContext: {readOnlyRootFilesystem: true}
  podSecurityContext: {runAsUser: 1000}
  prepare: [[/tiniest]]
outputs:
  parameters:
  - {name: hostname, valueFrom: {path: /etc/hostname}}
  - {name: missing, valueFrom: {path: /missing, default: none}}
