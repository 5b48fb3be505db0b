apiVersion: v1
kind: ServiceAccount
metadata: {name: grants}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: grants}
subjects: [{kind: ServiceAccount, name: grants}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: grants}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: grants}
rules:
- {apiGroups: [batch], resources: [jobs], verbs: [create, get, watch, delete]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
