apiVersion: v1
kind: ServiceAccount
metadata: {name: grants}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: grants}
subjects: [{kind: ServiceAccount, name: grants}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: grants}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: grants}
rules:
- {apiGroups: [batch], resources: [jobs], verbs: [create, get, delete]}
- {apiGroups: [""], resources: [pods], verbs: [list]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
# Optional: to stop a pod that an injected container keeps running.
- {apiGroups: [""], resources: [pods], verbs: [patch]}
# Optional: to say why something is stuck or has failed.
- {apiGroups: [""], resources: [events], verbs: [list, watch]}
# Optional: to react at once; without watch, the step polls.
- {apiGroups: [batch], resources: [jobs], verbs: [watch]}
- {apiGroups: [""], resources: [pods], verbs: [watch]}
# Optional: to end a Job that cannot start or cannot finish.
- {apiGroups: [batch], resources: [jobs], verbs: [patch]}
