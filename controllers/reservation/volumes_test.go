package reservation_test

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const oneGi = `accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}`

// addClass adds the test's StorageClass, which serves one zone.
func (f *fixture) addClass(zone string) {
	f.Helper()
	var class storagev1.StorageClass
	f.parse(`{metadata: {name: `+f.name+`}, provisioner: example.com/disk, volumeBindingMode: WaitForFirstConsumer,
 allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [`+zone+`]}]}]}`, &class)
	f.Create(&class)
}

func (f *fixture) addClaim(name string) *corev1.PersistentVolumeClaim {
	f.Helper()
	var claim corev1.PersistentVolumeClaim
	f.parse(`{metadata: {name: `+name+`, namespace: `+f.name+`}, spec: {`+oneGi+`}}`, &claim)
	f.Create(&claim)
	return &claim
}

// bind does what the volume controller would.
func (f *fixture) bind(claim *corev1.PersistentVolumeClaim, zone string) {
	f.Helper()
	var volume corev1.PersistentVolume
	f.parse(`
metadata: {name: `+f.name+"-"+claim.Name+`}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  csi: {driver: example.com, volumeHandle: data}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [`+zone+`]}]}]}}`, &volume)
	f.Create(&volume)
	f.Patch(claim, `{"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": %q}}`, volume.Name)
	f.patchStatus(claim, `{"phase": "Bound"}`)
}

func TestWaitsForTheZoneOfAVolumeToCome(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.addNodes("a", "a1")
	f.addClass("b")
	f.addTemplate("scratch", gpus(1)+`
volumes: [{name: s, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: `+f.name+`, `+oneGi+`}}}}]`)
	ephemeral := f.addRequest("ephemeral", "scratch", 1)
	claim := f.addClaim("data")
	f.addTemplate("named", gpus(1)+"\nvolumes: [{name: d, persistentVolumeClaim: {claimName: data}}]")
	named := f.addRequest("named", "named", 1)
	f.await(named, "Provisioned=False WaitingForClaim", "PersistentVolumeClaim data is not bound yet")
	f.bind(claim, "b")
	f.clock.Step(5 * time.Second)
	for _, pr := range []*request{ephemeral, named} {
		f.await(pr, "Provisioned=False Unschedulable")
	}
	f.addNodes("b", "b1")
	for _, pr := range []*request{ephemeral, named} {
		f.awaitPlaceholder(pr, f.on("b1"))
	}
}

func TestOnlyAGangWaitsForAMissingClaim(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.addNodes("a", "a1")
	f.addTemplate("named", gpus(1)+"\nvolumes: [{name: d, persistentVolumeClaim: {claimName: data}}]")
	f.await(f.addRequest("written", "named", 1), "Provisioned=True")
	derived := f.addRequest("derived", "named", 1, ofGang("{}"))
	f.await(derived, "Provisioned=False WaitingForClaim", "PersistentVolumeClaim data does not exist")
	f.bind(f.addClaim("data"), "a")
	f.clock.Step(5 * time.Second)
	f.await(derived, "Provisioned=True")
}

func TestEachPodOfAStatefulSetGetsAPlaceNearItsOwnVolume(t *testing.T) {
	f := newFixture(t)
	f.start()
	for _, zone := range []string{"a", "b", "c"} {
		f.addNodes(zone, zone)
	}
	f.addClass("c")
	var set appsv1.StatefulSet
	f.parse(`
metadata: {name: db, namespace: `+f.name+`}
spec:
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: main, image: db}]}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: `+f.name+`, `+oneGi+`}}]`, &set)
	f.Create(&set)
	f.bind(f.addClaim("data-db-1"), "b")
	f.bind(f.addClaim("data-db-2"), "a")
	spec := func(ordinal int) string {
		return fmt.Sprintf("%s\nvolumes: [{name: data, persistentVolumeClaim: {claimName: data-db-%d}}]", gpus(1), ordinal)
	}
	f.addTemplate("db", spec(1))
	pr := f.addRequest("db", "db", 3, func(pr *request) {
		pr.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "StatefulSet", Name: set.Name, UID: set.UID}}
	})
	f.await(pr, "Provisioned=True")
	f.awaitEvent(f.addPod("db-2", spec(2), consuming("db")), "Normal", "HandedOver", f.node("a").Name)
	f.awaitEvent(f.addPod("db-1", spec(1), consuming("db")), "Normal", "HandedOver", f.node("b").Name)
	f.awaitPlaceholder(pr, f.on("c"))
}
