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
# dag.yaml. With watch as well, a step reacts at once where it would poll.
- {apiGroups: [batch], resources: [jobs], verbs: [create, get]}
- {apiGroups: [""], resources: [configmaps], verbs: [create, get, patch]}
# child-workflow.yaml
- {apiGroups: [argoproj.io], resources: [workflows], verbs: [create, get, delete]}
