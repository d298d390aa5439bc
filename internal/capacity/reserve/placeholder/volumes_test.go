package placeholder_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/usher-k8s/usher/internal/capacity/reserve/placeholder"
)

func TestTheReachOfEachKindOfVolume(t *testing.T) {
	const size = `accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}`
	class := func(metadata, mode, zone string) client.Object {
		return parse[storagev1.StorageClass](t, fmt.Sprintf(`{metadata: {%s}, provisioner: example.com/disk, volumeBindingMode: %s,
 allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [%s]}]}, {matchLabelExpressions: [{key: zone, values: [z]}]}]}`, metadata, mode, zone))
	}
	local := func(node, capacity, phase string) client.Object {
		return parse[corev1.PersistentVolume](t, fmt.Sprintf(`{metadata: {name: %s}, status: {phase: %s}, spec: {storageClassName: local, accessModes: [ReadWriteOnce],
 capacity: {storage: %s}, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: host, operator: In, values: [%[1]s]}]}]}}}}`, node, phase, capacity))
	}
	claim := func(metadata, spec string) client.Object {
		return parse[corev1.PersistentVolumeClaim](t, `{metadata: {namespace: team, `+metadata+`}, spec: {`+spec+`, `+size+`}}`)
	}
	const isDefault = `annotations: {storageclass.kubernetes.io/is-default-class: "true"}`
	volumes := placeholder.NewVolumes(t.Context(), fake.NewClientBuilder().WithObjects(
		class("name: old, creationTimestamp: '2020-01-01T00:00:00Z', "+isDefault, "WaitForFirstConsumer", "a"),
		class("name: new, creationTimestamp: '2021-01-01T00:00:00Z', "+isDefault, "WaitForFirstConsumer", "b"),
		class("name: immediate", "Immediate", "c"),
		parse[storagev1.StorageClass](t, `{metadata: {name: local}, provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}`),
		local("n1", "2Gi", "Available"), local("n2", "1Gi", "Available"), local("n3", "2Gi", "Bound"), local("n4", "3Gi", "Available"),
		claim("name: bound", "volumeName: n3"),
		claim("name: unbound", "storageClassName: old"),
		claim("name: selected, annotations: {volume.kubernetes.io/selected-node: n7}", "storageClassName: old"),
		claim("name: pending", "storageClassName: immediate"),
	).Build(), "team")

	ephemeral := func(class string) string { return `ephemeral: {volumeClaimTemplate: {spec: {` + class + size + `}}}` }
	named := func(name string) string { return `persistentVolumeClaim: {claimName: ` + name + `}` }
	for volume, want := range map[string]string{
		`emptyDir: {}`:                            "",
		ephemeral("storageClassName: old,"):       "zone=[a z]",
		ephemeral(""):                             "zone=[b z]",
		ephemeral("storageClassName: '',"):        "unsure",
		ephemeral("storageClassName: absent,"):    "unsure",
		ephemeral("storageClassName: immediate,"): "zone=[c z] unsure",
		ephemeral("storageClassName: local,"):     "host=[n1 n4] unsure",
		named("bound"):                            "host=[n3]",
		named("unbound"):                          "zone=[a z] unsure",
		named("selected"):                         "metadata.name=[n7]",
		named("absent"):                           "unsure",
		named("pending"):                          "pending",
	} {
		// The second adds nothing.
		reach, err := volumes.Of(t.Context(), *parse[[]corev1.Volume](t, `[{`+volume+`}, {`+volume+`}]`), nil)
		var got []string
		for _, nodes := range reach.Nodes {
			for _, term := range nodes.NodeSelectorTerms {
				for _, r := range append(term.MatchExpressions, term.MatchFields...) {
					got = append(got, fmt.Sprint(r.Key, "=", r.Values))
				}
			}
		}
		switch {
		case errors.Is(err, placeholder.ErrClaimPending):
			got = append(got, "pending")
		case err != nil:
			t.Errorf("%s: %v", volume, err)
		case len(reach.Unsure) > 0:
			got = append(got, "unsure")
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", volume, got, want)
		}
	}
}
