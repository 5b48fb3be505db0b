package quota

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/kubestep/kubestep/internal/kube"
)

func TestUsageIsWhatTheDeletionFrees(t *testing.T) {
	const cpu = `"resources":{"requests":{"cpu":"%s"}}`
	pod := func(format string, args ...any) kube.Object {
		return kube.NewObject(kube.Pods, `{"apiVersion":"v1","kind":"Pod",`+fmt.Sprintf(format, args...)+"}")
	}
	service := kube.NewObject(kube.Services, `{"spec":{"type":"LoadBalancer","ports":[{"nodePort":1},{},{"nodePort":2}]}}`)
	claim := kube.NewObject(kube.Kind{Plural: "persistentvolumeclaims"}, `{"spec":{"storageClassName":"fast","resources":{"requests":{"storage":"2"}}}}`)
	for _, c := range []struct {
		object kube.Object
		entry  string
		frees  int
	}{
		{service, "count/services", 1},
		{service, "services.loadbalancers", 1},
		{service, "services.nodeports", 2},
		{claim, "requests.storage", 2},
		{claim, "fast.storageclass.storage.k8s.io/persistentvolumeclaims", 1},
		{claim, "slow.storageclass.storage.k8s.io/requests.storage", 0},
		{pod(`"status":{"phase":"Running"}`), "pods", 1},
		{pod(`"status":{"phase":"Succeeded"}`), "pods", 0},
		{pod(`"spec":{"containers":[{`+cpu+`},{`+cpu+`}]}`, "1500m", "500m"), "cpu", 2},
		{pod(`"spec":{"containers":[{`+cpu+`}]}`, "1"), "limits.cpu", 0},
		{pod(`"spec":{"initContainers":[{"restartPolicy":"Always",`+cpu+`},{`+cpu+`}],"containers":[{`+cpu+`}]}`, "1", "4", "2"), "requests.cpu", 5},
		{pod(`"spec":{`+cpu+`,"overhead":{"cpu":"1"},"containers":[{`+cpu+`}]}`, "3", "1"), "requests.cpu", 4},
	} {
		for _, needed := range []int{c.frees, c.frees + 1} {
			refusal := fmt.Sprintf("exceeded quota: q, requested: %[1]s=%d, used: %[1]s=9, limited: %[1]s=9", c.entry, needed)
			if got := FitsWithout(c.object, refusal); got != (needed == c.frees) {
				t.Errorf("%s without %s: got %t", refusal, c.object.JSON(), got)
			}
		}
	}
	if FitsWithout(service, "") {
		t.Error("another error was taken for a quota's")
	}
}

func FuzzRefusal(f *testing.F) {
	f.Add(`pods "a" is forbidden: exceeded quota: q, requested: pods=1,requests.cpu=500m, used: pods=2,requests.cpu=1, limited: pods=2,requests.cpu=1`)
	pod := kube.NewObject(kube.Pods, `{"apiVersion":"v1","kind":"Pod","spec":{"containers":[{"resources":{"requests":{"cpu":"500m"}}}]}}`)
	hugeExponent := regexp.MustCompile(`[eE][+-]?\d{4}`) // Quantity takes time for each power of ten, in the server too
	f.Fuzz(func(t *testing.T, refusal string) {
		if hugeExponent.MatchString(refusal) {
			return
		}
		if FitsWithout(pod, refusal) && !strings.Contains(refusal, "exceeded quota") {
			t.Fatal("that is no quota's refusal")
		}
	})
}
