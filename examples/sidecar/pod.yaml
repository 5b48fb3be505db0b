# A dependency that lives exactly as long as the pod. The sidecar creates it, await holds the main container
# back until it is ready, and the sidecar removes it when the pod ends.
apiVersion: v1
kind: Pod
metadata: {name: tests}
spec:
  serviceAccountName: tests
  restartPolicy: Never
  securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
  volumes: [{name: outputs, emptyDir: {}}]
  initContainers:
  - name: dependency
    image: localhost/kubestep:dev
    restartPolicy: Always
    env: [{name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}]
    volumeMounts: [{name: outputs, mountPath: /outputs}]
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
    args:
    - run
    - --hold
    - --outputs-dir=/outputs
    - --inline
    - |
      resource:
        action: create
        manifest:
          apiVersion: v1
          kind: Pod
          metadata: {generateName: server-}
          spec:
            terminationGracePeriodSeconds: 1
            securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
            containers:
            - name: server
              image: busybox:1.37
              command: [sh, -c, "echo pong > /tmp/ping && httpd -f -p 8080 -h /tmp"]
              readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        successCondition: ready()
        timeout: 5m
        cleanup: always
      outputs:
        parameters: [{name: host, valueFrom: {jsonPath: "{.status.podIP}"}}]
  - name: await
    image: localhost/kubestep:dev
    args: [await, /outputs, --timeout=6m]
    volumeMounts: [{name: outputs, mountPath: /outputs}]
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
  containers:
  - name: tests
    image: busybox:1.37
    command: [sh, -c, 'wget -qO- "http://`cat /outputs/host`:8080/ping"']
    volumeMounts: [{name: outputs, mountPath: /outputs}]
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
