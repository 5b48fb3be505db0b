# Start another Workflow, wait for it, and stop it if this one is stopped.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {generateName: parent-}
spec:
  entrypoint: child
  serviceAccountName: workflow
  templates:
  - name: child
    podSpecPatch: '{"containers": [{"name": "main", "image": "localhost/kubestep:dev"}]}'
    resource:
      action: create
      flags: [--cleanup=onFailure, --timeout=1h]
      successCondition: ready() # it fails when the child does, with the child's message
      manifest: |
        apiVersion: argoproj.io/v1alpha1
        kind: Workflow
        metadata: {generateName: child-}
        spec:
          entrypoint: hello
          serviceAccountName: workflow
          templates:
          - name: hello
            podSpecPatch: '{"containers": [{"name": "main", "image": "localhost/kubestep:dev"}]}'
            resource:
              action: apply
              manifest: "{apiVersion: v1, kind: ConfigMap, metadata: {name: greeting}, data: {text: hello}}"
    outputs:
      parameters: [{name: child, valueFrom: {jsonPath: "{.metadata.name}"}}]
