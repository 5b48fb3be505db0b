apiVersion: v1
kind: ServiceAccount
metadata: {name: release}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: release}
subjects: [{kind: ServiceAccount, name: release}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: release}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: release}
rules:
- {apiGroups: [apps], resources: [deployments], verbs: [create, get, patch, watch, delete]}
- {apiGroups: [""], resources: [configmaps, services], verbs: [create, get, patch, watch, delete]}
# Only to say why a release failed.
- {apiGroups: [apps], resources: [replicasets], verbs: [list]}
- {apiGroups: [""], resources: [pods, events], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
