apiVersion: v1
kind: ServiceAccount
metadata: {name: migrate}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: migrate}
subjects: [{kind: ServiceAccount, name: migrate}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: migrate}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: migrate}
rules:
- {apiGroups: [batch], resources: [jobs], verbs: [create, get, delete]}
- {apiGroups: [""], resources: [pods], verbs: [list]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
# Optional: to say why something is stuck or has failed.
- {apiGroups: [""], resources: [events], verbs: [list, watch]}
# Optional: to react at once; without watch, the step polls.
- {apiGroups: [batch], resources: [jobs], verbs: [watch]}
- {apiGroups: [""], resources: [pods], verbs: [watch]}
