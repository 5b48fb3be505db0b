apiVersion: v1
kind: ServiceAccount
metadata: {name: workflow}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: workflow}
subjects: [{kind: ServiceAccount, name: workflow}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: workflow}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: workflow}
rules:
- {apiGroups: [argoproj.io], resources: [workflowtaskresults], verbs: [create, patch]}
# What the examples act on. Without watch, a step polls.
- {apiGroups: [batch], resources: [jobs], verbs: [create, get, watch, delete]}
- {apiGroups: [""], resources: [configmaps], verbs: [create, get, patch]}
- {apiGroups: [argoproj.io], resources: [workflows], verbs: [create, watch, delete]}
# To tell a deleted step pod from a stopped workflow. child-workflow.yaml needs the first too.
- {apiGroups: [argoproj.io], resources: [workflows], verbs: [get]}
- {apiGroups: [""], resources: [pods], verbs: [get]}
# Optional: to say why a Job is stuck or has failed.
- {apiGroups: [""], resources: [pods, events], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
