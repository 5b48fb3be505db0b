name: command
job:
  stepId: frozen
  flags: [--namespace, formats]
  image: localhost/tiniest:test
  command: [/tiniest, frozen]
