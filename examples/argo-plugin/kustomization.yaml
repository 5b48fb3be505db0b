# Install in each namespace that runs workflows: kubectl apply -k examples/argo-plugin -n NAMESPACE
# Argo's controller needs ARGO_EXECUTOR_PLUGINS=true.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [plugin.yaml, agent.yaml]
