package why_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/test/fixture"
)

const (
	noGPUs   = "0/3 nodes are available: 2 Insufficient nvidia.com/gpu"
	refusal  = "would take ml to 24 of 16 nvidia.com/gpu; 0 are free"
	consumes = ", annotations: {autoscaling.x-k8s.io/consume-provisioning-request: r}"
	isGang   = ", labels: {usher.dev/gang: 'true'}"
	queued   = ", labels: {kueue.x-k8s.io/queue-name: gpus}"
	inPool   = "nodeSelector: {pool: h100}"
)

var (
	ofTrain       = ownedBy("Job", "train")
	unschedulable = status("PodScheduled", "False", "Unschedulable", noGPUs+". preemption: not helpful")
	pending       = status("Provisioned", "False", "Unschedulable", "1 of 2 pods placed: "+noGPUs)
	// full is a cluster whose pool h100, and whose budget, have nothing left.
	full = []string{
		node("a", "h100"), node("b", "h100"), node("c", "t4"),
		pod("name: sweep-0"+ownedBy("Job", "sweep"), 6, "nodeName: a"), pod("name: secret, namespace: other", 10, "nodeName: c"),
		pod("name: held, namespace: usher-reservations, labels: {usher.dev/request-uid: theirs}, annotations: {usher.dev/request: other/theirs}", 8, "nodeName: b"),
		pod("name: done", 8, "nodeName: a", "status: {phase: Succeeded}"),
		object("v1 PodTemplate", "name: worker", "template: {"+podSpec(8, inPool)+"}"),
		object("usher.dev/v1alpha1 Budget", "name: ml", "spec: {namespaceSelector: {}, limits: {nvidia.com/gpu: 16, cpu: 9}}, status: {used: {nvidia.com/gpu: 16}}"),
	}
	tenant = []string{"list Node", "list Namespace", "list Pod in all", "list ProvisioningRequest in all", "list Budget"}
)

const (
	nodeHolders = `
  14 of 16 nvidia.com/gpu used on the nodes that match
  HOLDER                            HELD  RESOURCE
  ProvisioningRequest other/theirs  8     nvidia.com/gpu
  Job team/sweep                    6     nvidia.com/gpu`
	budgetHolders = `
  16 of 16 nvidia.com/gpu used
  HOLDER            HELD  RESOURCE
  Pod other/secret  10    nvidia.com/gpu
  Job team/sweep    6     nvidia.com/gpu`
)

// question is about the first of objects, which join those of full.
type question struct {
	objects, denied []string
	// want is the text without its empty lines, and then the notes.
	want string
}

func ask(t *testing.T, questions map[string]question) {
	t.Helper()
	for name, q := range questions {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, slices.Concat(q.objects, full)...)
			c.denied = q.denied
			answer, err := c.explain(t)
			var text strings.Builder
			if err != nil || answer.WriteText(&text, false) != nil {
				t.Fatal(err)
			}
			got := strings.ReplaceAll(text.String(), "\n\n", "\n")
			for _, note := range answer.Notes {
				got += "note: " + note + "\n"
			}
			if diff := cmp.Diff(strings.Split(q.want+"\n", "\n"), strings.Split(got, "\n")); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if encoded, err := json.Marshal(answer); err != nil || strings.Contains(string(encoded), "null") {
				t.Errorf("the JSON is %s, with error %v", encoded, err)
			}
		})
	}
}

func list(documents ...string) []string { return documents }

func TestPods(t *testing.T) {
	const waiting = "Pod team/p is waiting: it has no node\n"
	stuck, consumer := pod("name: p", 8, inPool, unschedulable), pod("name: p"+consumes, 8, gates("usher.dev/reservation"))
	ask(t, map[string]question{
		"running":  {objects: list(pod("name: p", 1, "nodeName: c")), want: "Pod team/p waits for nothing: it is on node c"},
		"finished": {objects: list(pod("name: p", 1, "", "status: {phase: Failed}")), want: "Pod team/p waits for nothing: it has finished, in phase Failed"},
		"no image": {
			objects: list(pod("name: p", 1, "nodeName: c", `status: {phase: Pending, containerStatuses: [{name: main, state: {waiting: {reason: ErrImagePull, message: "no\ntag"}}}]}`)),
			want:    "Pod team/p is waiting: it is on node c\nWaits for its containers to start\n  container main: ErrImagePull: no tag",
		},
		"capacity": {objects: list(stuck), want: waiting + "Waits for capacity\n  " + noGPUs + "." + nodeHolders},
		"capacity, for a tenant": {
			objects: list(stuck), denied: tenant, want: waiting + "Waits for capacity\n  " + noGPUs + ".\nnote: you may not list nodes, so who holds them is left out",
		},
		"capacity, for one who may list nodes": {objects: list(stuck), denied: list("list Pod in all"), want: waiting + "Waits for capacity\n  " + noGPUs + `.
  HOLDER          HELD  RESOURCE
  Job team/sweep  6     nvidia.com/gpu
note: you may not list the pods of all namespaces, so only this namespace's holders of the nodes are shown`},
		"another's gate": {
			objects: list(pod("name: p"+consumes, 8, gates("example.com/data", "usher.dev/reservation"))),
			want:    waiting + "Waits for the scheduling gate example.com/data\n  the scheduling gate is not Usher's, and whoever added it must lift it",
		},
		"a missing request": {objects: list(consumer), want: waiting + `Waits for ProvisioningRequest r
  ProvisioningRequest "r" does not exist; create it, or remove the pod's annotation autoscaling.x-k8s.io/consume-provisioning-request to run without one`},
		"an unreadable one": {objects: list(consumer), denied: list("get ProvisioningRequest"), want: waiting + `Waits for ProvisioningRequest r
  the pod is gated until ProvisioningRequest "r" hands it a place
note: you may not get provisioningrequests, so the request's state is unknown`},
		"a pending one": {
			objects: list(consumer, request("name: r", pending)),
			want:    waiting + "Waits for capacity\n  ProvisioningRequest \"r\" is not provisioned yet: 1 of 2 pods placed: " + noGPUs + nodeHolders,
		},
		"an expired one": {
			objects: list(consumer, request("name: r", status("BookingExpired", "True", "BookingExpired", ""))),
			want:    waiting + "Waits for Usher's controller\n  the gate usher.dev/reservation is yet to be lifted; if this lasts, check that Usher's controllers run",
		},
	})
}

func TestRequests(t *testing.T) {
	const waiting = "ProvisioningRequest team/r is waiting: it is not provisioned yet\n"
	yielded := list(request("name: r", status("Provisioned", "False", "WaitingForOlderRequest", "it goes first", "provisioningClassDetails: {WaitingFor: theirs}")),
		request("name: theirs, namespace: other"))
	ask(t, map[string]question{
		"capacity":     {objects: list(request("name: r", pending)), want: waiting + "Waits for capacity\n  1 of 2 pods placed: " + noGPUs + nodeHolders},
		"an older one": {objects: yielded, want: waiting + "Waits for an older request, other/theirs\n  it goes first"},
		"another tenant's": {objects: yielded, denied: tenant, want: waiting + `Waits for an older request
  it goes first
note: you may not list the provisioningrequests of all namespaces, so the older request is not named`},
		"a quota": {
			objects: list(request("name: r", status("Provisioned", "False", "WaitingForQuota", "ResourceQuota gpus allows 8 of requests.nvidia.com/gpu")),
				object("v1 ResourceQuota", "name: gpus", "spec: {hard: {requests.nvidia.com/gpu: 8}}")),
			denied: list("get ResourceQuota"),
			want: waiting + `Waits for ResourceQuota gpus
  ResourceQuota gpus allows 8 of requests.nvidia.com/gpu
note: you may not get resourcequotas, so the quota's use and holders are left out`,
		},
		"a claim": {
			objects: list(request("name: r", status("Provisioned", "False", "WaitingForClaim", "data is not bound"))),
			want:    waiting + "Waits for a PersistentVolumeClaim\n  data is not bound",
		},
		"another class": {
			objects: list(strings.Replace(request("name: r"), "reserve.usher.dev", "example.com", 1)),
			want:    waiting + "Waits for the provisioner of class example.com\n  nothing has accepted the request; check that an autoscaler serves its class",
		},
		"failed": {
			objects: list(request("name: r", status("Failed", "True", "TimedOut", "too late"))),
			want:    "ProvisioningRequest team/r waits for nothing: it has ended with Failed (TimedOut): too late",
		},
	})
}

func TestWorkloads(t *testing.T) {
	const overQuota = "exceeded quota: gpus, requested: requests.nvidia.com/gpu=8"
	refused := event("train", "FailedCreate", refusal+" (budget ml)", 2)
	running := func(name string) string { return pod("name: "+name+ofTrain, 0, "nodeName: c") }
	ask(t, map[string]question{
		"a budget": {
			objects: list(job("", ""), running("w0"), refused, event("train", "FailedCreate", "earlier", 1), event("sweep", "FailedCreate", "another's", 3)),
			want:    "Job team/train is waiting: 1 of 2 pods on nodes\nWaits for budget ml\n  " + refusal + " (budget ml)" + budgetHolders,
		},
		"a budget, for a tenant": {objects: list(job("", ""), refused), denied: tenant[:4], want: "Job team/train is waiting: 0 of 2 pods on nodes\nWaits for budget ml\n  " + refusal + ` (budget ml)
  16 of 16 nvidia.com/gpu used
  HOLDER          HELD  RESOURCE
  Job team/sweep  6     nvidia.com/gpu
note: showing only the holders in namespace team, since you may not list all namespaces and their pods`},
		"a refusal that is over": {objects: list(job("", ""), running("w0"), running("w1"), refused), want: "Job team/train waits for nothing: 2 of 2 pods on nodes"},
		"its last pod":           {objects: list(job("", "", "status: {succeeded: 1}"), running("w1"), refused), want: "Job team/train waits for nothing: 1 of 1 pod on nodes"},
		"finished":               {objects: list(job("", "", status("Complete", "True", "Done", "")), refused), want: "Job team/train waits for nothing: it has finished"},
		"an index that has failed for good": {
			objects: list(job("", "", "status: {failedIndexes: '0'}"), running("w1")), want: "Job team/train waits for nothing: 1 of 1 pod on nodes",
		},
		"a quota, below a Deployment": {
			objects: list(object("apps/v1 Deployment", "name: web", "spec: {template: {"+podSpec(8, "")+"}}"), object("apps/v1 ReplicaSet", "name: web-1"+ownedBy("Deployment", "web")),
				event("web-1", "FailedCreate", overQuota, 1),
				object("v1 ResourceQuota", "name: gpus", "spec: {hard: {requests.nvidia.com/gpu: 8, pods: 9}}, status: {used: {requests.nvidia.com/gpu: 6}}")),
			want: "Deployment team/web is waiting: 0 of 1 pod on nodes\nWaits for ResourceQuota gpus\n  " + overQuota + `
  6 of 8 requests.nvidia.com/gpu used
  HOLDER          HELD  RESOURCE
  Job team/sweep  6     requests.nvidia.com/gpu`,
		},
		"a rollout": {
			objects: list(object("apps/v1 Deployment", "name: web", "spec: {replicas: 0, template: {}}", status("ReplicaFailure", "True", "FailedCreate", "violates PodSecurity"))),
			want:    "Deployment team/web is waiting: 0 of 0 pods on nodes\nWaits for its pods to be created\n  violates PodSecurity",
		},
		"pods that wait alike": {
			objects: list(job("", ""), pod("name: w0"+ofTrain, 8, inPool, unschedulable), pod("name: w1"+ofTrain, 8, inPool, unschedulable)),
			want:    "Job team/train is waiting: 0 of 2 pods on nodes\nWaits for capacity (2 pods)\n  " + noGPUs + "." + nodeHolders,
		},
		"suspended": {
			objects: list(job("", "suspend: true")),
			want:    "Job team/train is waiting: 0 of 2 pods on nodes\nWaits for someone to resume it\n  the Job is suspended; set spec.suspend to false",
		},
		"a CronJob": {
			objects: list(object("batch/v1 CronJob", "name: nightly", "status: {active: [{name: train}]}"), job("", "")),
			want:    "CronJob team/nightly is waiting: Job train: 0 of 2 pods on nodes\nWaits for its pods to be created\n  the workload's controller is yet to create 2 pods",
		},
		"a custom kind": {
			objects: list(object("example.com/v1 Trainer", "name: t", "spec: {template: {}}"), job(ownedBy("Trainer", "t"), ""), running("w0"),
				object("usher.dev/v1alpha1 WorkloadKind", "name: trainers.example.com", "spec: {podSets: [{template: spec.template}]}")),
			want: "Trainer team/t waits for nothing: 1 of 1 pod on nodes",
		},
		"unreadable pods": {
			objects: list(job("", "")), denied: list("list Pod"),
			want: "Job team/train may be waiting: its pods cannot all be read\nnote: you may not list pods, so what they wait for is unknown",
		},
	})
}

func TestKueue(t *testing.T) {
	workload := func(owner, state string) string {
		return object("kueue.x-k8s.io/v1beta2 Workload", "name: wl"+owner, state)
	}
	const waiting = "Job team/train is waiting: 0 of 2 pods on nodes\nWaits for Kueue, in the queue gpus\n"
	suspended := job(queued, "suspend: true")
	ask(t, map[string]question{
		"no quota": {
			objects: list(suspended, workload(ofTrain, status("QuotaReserved", "False", "Pending", "insufficient quota"))),
			want:    waiting + "  Kueue has not admitted Workload wl: insufficient quota",
		},
		"no Kueue": {objects: list(suspended), want: waiting + "  it is in a queue, but the cluster has no Kueue"},
		"its request": {
			objects: list(suspended, request("name: r"+ownedBy("Workload", "wl"), pending),
				workload(ofTrain, status("QuotaReserved", "True", "Reserved", "", "admissionChecks: [{name: reserve, state: Pending}]"))),
			want: waiting + "  Kueue has not admitted Workload wl: admission check reserve is Pending\n" +
				"Waits for capacity\n  Kueue waits for ProvisioningRequest r: 1 of 2 pods placed: " + noGPUs + nodeHolders,
		},
		"a budget keeps its gate on": {
			objects: list(pod("name: p"+queued, 8, gates("kueue.x-k8s.io/admission", "kueue.x-k8s.io/topology")), workload(ownedBy("Pod", "p"), status("Admitted", "True", "Admitted", ""))),
			want: `Pod team/p is waiting: it has no node
Waits for budget ml
  Kueue has admitted Workload wl, but is yet to start it, and there is no room for a pod's 8 nvidia.com/gpu in budget ml` + budgetHolders,
		},
	})
}

func TestGangs(t *testing.T) {
	const (
		waiting = "Job team/train is waiting: 0 of 2 pods on nodes\n"
		behind  = "The gang is behind Job first, which is older and also waits for nvidia.com/gpu in budget ml"

		untilLifted  = "The gang waits until the scheduling gate example.com/data is lifted from all of its pods"
		overQuota    = "ResourceQuota gpus allows 8 of requests.nvidia.com/gpu"
		quotaHolders = `
  6 of 8 requests.nvidia.com/gpu used
  HOLDER          HELD  RESOURCE
  Job team/sweep  6     requests.nvidia.com/gpu`
	)
	quota := object("v1 ResourceQuota", "name: gpus", "spec: {hard: {requests.nvidia.com/gpu: 8}}, status: {used: {requests.nvidia.com/gpu: 6}}")
	forGate, forPods := event("train", "WaitingForGate", untilLifted, 2), event("train", "WaitingForPods", "The gang has its places", 2)
	member := pod("name: w0"+ofTrain, 8, inPool+", "+gates("usher.dev/gang", "usher.dev/reservation"))
	forBudget := event("train", "WaitingForBudget", "The gang "+refusal, 2)
	ask(t, map[string]question{
		"a budget": {
			objects: list(job(isGang, ""), member, event("train", "BackingOff", "earlier", 1), forBudget),
			want:    waiting + "Waits for budget ml (1 pod)\n  The gang " + refusal + budgetHolders,
		},
		"asked of a pod": {
			objects: list(member, job(isGang, ""), forBudget),
			want:    "Pod team/w0 is waiting: it has no node\nWaits for budget ml\n  The gang " + refusal + budgetHolders,
		},
		"an older gang, with pods refused meanwhile": {
			objects: list(job(isGang, ""), event("train", "WaitingForOlderGang", behind, 1), event("train", "FailedCreate", "no places yet", 2)),
			want:    waiting + "Waits for an older gang\n  " + behind + budgetHolders,
		},
		"its request": {
			objects: list(job(isGang, ""), member, forBudget, request("name: r"+ofTrain, pending)),
			want:    waiting + "Waits for capacity (1 pod)\n  The gang waits for ProvisioningRequest r: 1 of 2 pods placed: " + noGPUs + nodeHolders,
		},
		"its next try": {
			objects: list(job(isGang, ""), member, event("train", "BackingOff", "The gang tries again", 1)),
			want:    waiting + "Waits for capacity (1 pod)\n  The gang tries again" + nodeHolders,
		},
		"another's gate": {
			objects: list(job(isGang, ""), member, pod("name: w1"+ofTrain, 8, gates("example.com/data", "usher.dev/gang")), forGate),
			want:    waiting + "Waits for the scheduling gate example.com/data (1 pod)\n  the scheduling gate is not Usher's, and whoever added it must lift it",
		},
		"that gate on another pod": {
			objects: list(member, job(isGang, ""), forGate),
			want:    "Pod team/w0 is waiting: it has no node\nWaits for the scheduling gate example.com/data\n  " + untilLifted,
		},
		"a quota that it exceeds": {
			objects: list(job(isGang, ""), quota, event("train", "BackingOff", overQuota, 1)),
			want:    waiting + "Waits for ResourceQuota gpus\n  " + overQuota + quotaHolders,
		},
		"a quota, of which it holds nothing": {
			objects: list(job(isGang, ""), quota, request("name: r"+ofTrain, status("Provisioned", "False", "WaitingForQuota", overQuota))),
			want:    waiting + "Waits for ResourceQuota gpus\n  The gang waits for ProvisioningRequest r: " + overQuota + quotaHolders,
		},
		"its pods, once it has places": {
			objects: list(job(isGang, ""), event("train", "FailedCreate", "no places yet", 1), forPods),
			want:    waiting + "Waits for its pods to be created\n  The gang has its places",
		},
		"which are refused for another reason": {
			objects: list(job(isGang, ""), forPods, event("train", "FailedCreate", "violates PodSecurity", 3)),
			want:    waiting + "Waits for its pods to be created\n  violates PodSecurity",
		},
		"no controller": {
			objects: list(job(isGang, ""), member),
			want:    waiting + "Waits for Usher's controller (1 pod)\n  the gate usher.dev/gang is yet to be lifted; if this lasts, check that Usher's controllers run",
		},
	})
}

func TestManyHoldersShareARow(t *testing.T) {
	objects := list(pod("name: p", 8, "", unschedulable), node("a", "h100"))
	for i := range 12 {
		objects = append(objects, pod(fmt.Sprintf("name: small-%02d", i), 1, "nodeName: a"))
	}
	answer, err := newCluster(t, objects...).explain(t)
	var text strings.Builder
	if err != nil || answer.WriteText(&text, false) != nil {
		t.Fatal(err)
	}
	if len(answer.Waits[0].Holders) != 12 || !strings.HasSuffix(text.String(), "small-09  1     nvidia.com/gpu\n  and 2 more         2     nvidia.com/gpu\n") {
		t.Errorf("got:\n%s", &text)
	}
}

func TestFailures(t *testing.T) {
	if _, err := newCluster(t, object("v1 ConfigMap", "name: c")).explain(t); err == nil || !strings.Contains(err.Error(), "is no workload") {
		t.Errorf("a ConfigMap gives %v", err)
	}
	c := newCluster(t, job("", ""))
	c.failing = "list Event"
	if _, err := c.explain(t); !errors.Is(err, fixture.ErrAway) {
		t.Errorf("a failed read gives %v", err)
	}
}
