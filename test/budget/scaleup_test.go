package budget

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
)

func TestAConsumerThatMayCauseAScaleUpIsStillChargedOnce(t *testing.T) {
	t.Parallel()
	tm, b := alone(t, sharedFleet(t), 4)
	// No node has the pool, and the pod is too large for a placeholder, so it is not gated.
	nowhere, reserved, pod := template("nowhere", 1), requestFor("job", "nowhere", 4), consumer("large", "job", 4)
	nowhere.Template.Spec.NodeSelector = map[string]string{"pool": "absent"}
	reserved.Spec.ProvisioningClassName = v1alpha1.ReserveClass
	pod.Spec.SchedulerName, pod.Spec.NodeSelector = "", nowhere.Template.Spec.NodeSelector
	tm.create(nowhere, reserved, pod)
	controlplane.Eventually(t, func() error {
		var stored corev1.Pod
		if tm.must(tm.client.Get(t.Context(), client.ObjectKeyFromObject(pod), &stored)); stored.Annotations[consume] != "" {
			return fmt.Errorf("the pod still has the annotations %v:\n%s", stored.Annotations, tm.fleet.Run(t, "", "events", "-n", tm.namespace))
		}
		return nil
	})
	b.settlesAt(4)
	tm.delete(reserved)
}
