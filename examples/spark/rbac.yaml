apiVersion: v1
kind: ServiceAccount
metadata: {name: daily-report}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: daily-report}
subjects: [{kind: ServiceAccount, name: daily-report}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: daily-report}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: daily-report}
rules:
- {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications], verbs: [create, get, watch, delete]}
