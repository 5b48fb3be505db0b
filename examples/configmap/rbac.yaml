apiVersion: v1
kind: ServiceAccount
metadata: {name: greeting}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: greeting}
subjects: [{kind: ServiceAccount, name: greeting}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: greeting}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: greeting}
rules:
- {apiGroups: [""], resources: [configmaps], verbs: [create, get]}
