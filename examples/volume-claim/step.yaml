# Claim a volume and wait until it is bound. A class that binds on first use never is: drop the condition there.
name: scratch
inputs:
  parameters:
  - {name: class, value: standard}
  - {name: size, value: 1Gi}
resource:
  action: create
  manifest:
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {generateName: scratch-}
    spec:
      storageClassName: "{{inputs.parameters.class}}"
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: "{{inputs.parameters.size}}"}}
  successCondition: status.phase == Bound
  timeout: 2m
  cleanup: onFailure
outputs:
  parameters:
  - {name: claim, valueFrom: {jsonPath: "{.metadata.name}"}}
  - {name: size, valueFrom: {jsonPath: "{.status.capacity.storage}"}}
