apiVersion: v1
kind: ServiceAccount
metadata: {name: pipeline}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: pipeline}
subjects: [{kind: ServiceAccount, name: pipeline}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: pipeline}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: pipeline}
rules:
- {apiGroups: [batch], resources: [jobs], verbs: [create, get, delete]}
# Optional: to say why something is stuck or has failed.
- {apiGroups: [""], resources: [pods, events], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
# Optional: to react at once; without watch, the step polls.
- {apiGroups: [batch], resources: [jobs], verbs: [watch]}
