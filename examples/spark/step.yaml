# Run a custom resource that reports its state in a field of its own. It needs the Spark operator.
name: daily-report
resource:
  action: create
  manifest:
    apiVersion: sparkoperator.k8s.io/v1beta2
    kind: SparkApplication
    metadata: {name: daily-report}
    spec:
      type: Scala
      mode: cluster
      image: spark:4.0.0
      sparkVersion: 4.0.0
      mainClass: org.apache.spark.examples.SparkPi
      mainApplicationFile: local:///opt/spark/examples/jars/spark-examples.jar
      driver:
        cores: 1
        memory: 512m
        serviceAccount: spark
        securityContext: &restricted
          runAsNonRoot: true
          runAsUser: 185
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
      executor: {instances: 2, cores: 1, memory: 512m, securityContext: *restricted}
  ifExists: recreate # yesterday's run has the same name
  successCondition: status.applicationState.state == COMPLETED
  failureCondition: status.applicationState.state in (FAILED, SUBMISSION_FAILED)
  timeout: 2h
  cleanup: onFailure # also after a timeout or a cancellation
outputs:
  parameters:
  - {name: application, valueFrom: {jsonPath: "{.status.sparkApplicationId}"}}
  - {name: error, valueFrom: {jsonPath: "{.status.applicationState.errorMessage}", default: none}}
