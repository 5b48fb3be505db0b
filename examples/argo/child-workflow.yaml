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
      successCondition: status.phase == Succeeded
      failureCondition: status.phase in (Failed, Error)
      manifest: |
        apiVersion: argoproj.io/v1alpha1
        kind: Workflow
        metadata: {generateName: child-}
        spec:
          entrypoint: hello
          serviceAccountName: workflow
          templates:
          - name: hello
            container: {image: "busybox:1.37", command: [echo, hello]}
    outputs:
      parameters: [{name: child, valueFrom: {jsonPath: "{.metadata.name}"}}]
