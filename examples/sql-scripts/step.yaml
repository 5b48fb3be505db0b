# Run SQL scripts, in order, against every PostgreSQL pod. Run it with --shim-image.
name: grants
job:
  image: postgres:17
  restricted: true
  forEachPod: app=db
  parallelism: 2
  env:
  - {name: PGHOST, value: "$(KUBESTEP_TARGET_HOST)"}
  - {name: PGUSER, value: postgres}
  - {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}
  command: [psql, --quiet, --tuples-only, --no-align, --set=ON_ERROR_STOP=1, --file]
  scripts:
  - configMapKeyRef: {name: schema, key: tables.sql}
  - secretKeyRef: {name: db, key: users.sql}
  - inline: select count(*) from pg_roles where rolname = 'reporter';
  timeout: 10m
  cleanup: onSuccess
