apiVersion: v1
kind: ServiceAccount
metadata: {name: step}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: step}
subjects: [{kind: ServiceAccount, name: step}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: step}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: step}
rules:
- {apiGroups: [batch], resources: [jobs], verbs: [create, get]}
- {apiGroups: [""], resources: [pods], resourceNames: [step], verbs: [patch]}
# Optional: to say why something is stuck or has failed.
- {apiGroups: [""], resources: [pods, events], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
# Optional: to react at once; without watch, the step polls.
- {apiGroups: [batch], resources: [jobs], verbs: [watch]}
