apiVersion: v1
kind: ServiceAccount
metadata: {name: report}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: report}
subjects: [{kind: ServiceAccount, name: report}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: report}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: report}
rules:
- {apiGroups: [batch], resources: [jobs], verbs: [create, get, watch]}
- {apiGroups: [""], resources: [pods], verbs: [patch]}
