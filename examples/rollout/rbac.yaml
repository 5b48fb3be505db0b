apiVersion: v1
kind: ServiceAccount
metadata: {name: rollout}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: rollout}
subjects: [{kind: ServiceAccount, name: rollout}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: rollout}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: rollout}
rules:
- {apiGroups: [apps], resources: [deployments], verbs: [create, get, patch, watch]}
