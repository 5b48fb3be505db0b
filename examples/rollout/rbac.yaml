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
- {apiGroups: [apps], resources: [deployments], verbs: [create, get, patch]}
# Optional: to say why something is stuck or has failed.
- {apiGroups: [""], resources: [pods, events], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
- {apiGroups: [apps], resources: [replicasets], verbs: [get]}
# Optional: to react at once; without watch, the step polls.
- {apiGroups: [apps], resources: [deployments], verbs: [watch]}
