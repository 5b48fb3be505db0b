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
- {apiGroups: [""], resources: [pods], verbs: [create, get, delete]}
# Optional: to say why something is stuck or has failed.
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
- {apiGroups: [""], resources: [events], verbs: [list, watch]}
# Optional: to react at once; without watch, the step polls.
- {apiGroups: [""], resources: [pods], verbs: [watch]}
