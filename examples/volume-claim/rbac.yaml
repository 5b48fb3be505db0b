apiVersion: v1
kind: ServiceAccount
metadata: {name: scratch}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: scratch}
subjects: [{kind: ServiceAccount, name: scratch}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: scratch}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: scratch}
rules:
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [create, get, delete]}
# Optional: to say why something is stuck or has failed.
- {apiGroups: [""], resources: [events], verbs: [list, watch]}
# Optional: to react at once; without watch, the step polls.
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [watch]}
