package test

import (
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/kubestep/kubestep/hack/oci"
)

const postgresImage = "localhost/postgres:test"

// loadPostgres makes an image of Debian's PostgreSQL: its programs, the libraries that they link, and its data files.
func (e *env) loadPostgres() {
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is valid
	if len(installed) == 0 {
		e.Fatal("this test needs Debian's postgresql package; as root, `make test` installs it")
	}
	home := filepath.Dir(filepath.Dir(installed[0]))
	paths := map[string]bool{"/usr/share/zoneinfo/UTC": true}
	for _, program := range []string{"bin/initdb", "bin/postgres", "bin/psql", "lib/plpgsql.so", "lib/dict_snowball.so"} {
		paths[filepath.Join(home, program)] = true
		linked, err := exec.Command("ldd", filepath.Join(home, program)).Output()
		e.must(err)
		for _, library := range regexp.MustCompile(`/\S+`).FindAllString(string(linked), -1) {
			paths[library] = true
		}
	}
	e.must(filepath.WalkDir("/usr/share/postgresql/"+filepath.Base(home), func(path string, _ fs.DirEntry, err error) error {
		if info, statErr := os.Stat(path); statErr == nil && info.Mode().IsRegular() {
			paths[path] = true
		}
		return err
	}))
	image, err := oci.Busybox()
	e.must(err)
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		image.Files = append(image.Files, oci.File{Path: path, Source: path})
	}
	image.Files = append(image.Files, oci.File{Path: "/etc/passwd", Source: e.write("passwd", "postgres:x:999:999::/tmp:/bin/sh\n")})
	image.Arch, image.Config = runtime.GOARCH, oci.Config{User: "999", Env: []string{"PATH=/bin:" + home + "/bin"}}
	e.must(loadImage(postgresImage, image))
}

func TestSQLScriptsExampleAgainstTwoPostgreSQLPods(t *testing.T) {
	e := podEnv(t)
	e.loadPostgres()
	e.post("secrets", `{metadata: {name: db}, stringData: {password: canary-123, users.sql: "create role reporter password 'canary-$456';"}}`)
	e.post("configmaps", configMap("name: schema", `tables.sql: "create table t as select '$(x) `+"`id`"+`' as v; select v from t;"`))
	for _, name := range []string{"db-0", "db-1"} {
		e.post("pods", `{metadata: {name: `+name+`, labels: {app: db}}, spec: {terminationGracePeriodSeconds: 0, containers: [{name: db, image: "postgres:17",
  env: [{name: PGDATA, value: /tmp/data}, {name: password, valueFrom: {secretKeyRef: {name: db, key: password}}}], readinessProbe: {tcpSocket: {port: 5432}, periodSeconds: 1},
  command: [sh, -ec, "echo $password >/tmp/pw; initdb --no-sync -A scram-sha-256 --pwfile /tmp/pw; echo host all all all scram-sha-256 >>$PGDATA/pg_hba.conf;
    exec postgres -h '*' -k /tmp -c jit=off"]}]}}`)
	}
	e.start("", "get", "pods", "-l", "app=db", "--success", "ready()", "--timeout", "2m").exits(0)

	p := e.restricted().runExample("sql-scripts", "grants").exits(0, "2/2 Jobs succeeded")
	for _, pod := range []string{"db-0", "db-1"} {
		e.equal("the output of "+pod, gjson.Get(p.output("stdout"), pod).Str, "$(x) `id`\n1\n")
	}
	e.lacks("the output", p.stdout.String()+p.stderr.String(), "canary")
}
