name: frozen
job:
  stepId: frozen
  flags: [--namespace, formats]
  image: postgres:17
  command: [psql, $(X), -f]
  scripts: [{inline: select 1}, {configMapKeyRef: {name: a, key: b}}, {secretKeyRef: {name: c, key: d}}]
  env: [{name: A, value: b}, {name: C, valueFrom: {secretKeyRef: {name: c, key: e}}}]
  envFrom: [{configMapRef: {name: a}}]
  resources: {limits: {memory: 64Mi}}
  tolerations: [{key: a, operator: Exists}]
  labels: {team: data}
  serviceAccountName: db
  successExitCodes: [0, 3]
  outputLimit: 1024
  copyIn: [{from: step.yaml, to: /step.yaml}]
  prepare: [["true"]]
  copyOut: [{from: /report, to: report}]
  finally: {image: other:1, command: ["true"]}
  gateTimeout: 5m
