apiVersion: v1
kind: ServiceAccount
metadata: {name: count-words}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: count-words}
subjects: [{kind: ServiceAccount, name: count-words}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: count-words}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: count-words}
rules:
- {apiGroups: [batch], resources: [jobs], verbs: [create, get, watch, delete]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
- {apiGroups: [""], resources: [pods/exec], verbs: [create, get]}
