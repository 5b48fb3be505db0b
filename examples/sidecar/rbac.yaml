apiVersion: v1
kind: ServiceAccount
metadata: {name: tests}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tests}
subjects: [{kind: ServiceAccount, name: tests}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tests}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: tests}
rules:
- {apiGroups: [""], resources: [pods], verbs: [create, get, watch, delete]}
