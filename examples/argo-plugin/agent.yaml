# The workflow's account, as Argo's agent needs it. Leave this file out if yours can run plugins already.
apiVersion: v1
kind: ServiceAccount
metadata: {name: plugin-workflow}
---
apiVersion: v1
kind: Secret
metadata:
  name: plugin-workflow.service-account-token
  annotations: {kubernetes.io/service-account.name: plugin-workflow}
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: plugin-workflow}
subjects: [{kind: ServiceAccount, name: plugin-workflow}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: plugin-workflow}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: plugin-workflow}
rules:
- {apiGroups: [argoproj.io], resources: [workflowtasksets], verbs: [list, watch]}
- {apiGroups: [argoproj.io], resources: [workflowtasksets/status], verbs: [patch]}
