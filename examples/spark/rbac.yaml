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
- {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications], verbs: [create, get, delete]}
# Optional: to say why something is stuck or has failed.
- {apiGroups: [""], resources: [pods, events], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
# Optional: to react at once; without watch, the step polls.
- {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications], verbs: [watch]}
