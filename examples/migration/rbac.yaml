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
- {apiGroups: [batch], resources: [jobs], verbs: [create, get, watch, delete]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
