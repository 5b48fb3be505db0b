name: cronjob
resource:
  action: create
  stepId: frozen
  flags: [--namespace, formats-2, job, --from=cronjob/nightly]
