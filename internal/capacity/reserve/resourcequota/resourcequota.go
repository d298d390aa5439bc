// Package resourcequota holds requests to the ResourceQuotas of their namespace. Their placeholders are in
// another one, so the API server does not. Kubernetes' own evaluator says what a pod uses, and of which quota.
package resourcequota

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/kubernetes/pkg/quota/v1/evaluator/core"
	"k8s.io/utils/clock"

	"github.com/usher-k8s/usher/internal/capacity/pod"
)

var evaluator = core.NewPodEvaluator(nil, clock.RealClock{})

// Pod is what a quota reads of a pod. Pods that are alike give equal values, which share their memory.
type Pod struct{ encoded unique.Handle[string] }

// PodOf returns the Pod of an unfinished pod.
func PodOf(spec *corev1.PodSpec) Pod {
	resources := func(r *corev1.ResourceRequirements) corev1.ResourceRequirements {
		return corev1.ResourceRequirements{Requests: pod.Bounded(r.Requests), Limits: pod.Bounded(r.Limits)}
	}
	containers := func(all []corev1.Container) (kept []corev1.Container) {
		for i := range all {
			kept = append(kept, corev1.Container{Name: all[i].Name, RestartPolicy: all[i].RestartPolicy, Resources: resources(&all[i].Resources)})
		}
		return kept
	}
	kept := corev1.PodSpec{
		Containers: containers(spec.Containers), InitContainers: containers(spec.InitContainers), Overhead: pod.Bounded(spec.Overhead),
		PriorityClassName: spec.PriorityClassName, ActiveDeadlineSeconds: spec.ActiveDeadlineSeconds,
	}
	if spec.Resources != nil {
		kept.Resources = new(resources(spec.Resources))
	}
	if a := spec.Affinity; a != nil {
		kept.Affinity = &corev1.Affinity{PodAffinity: a.PodAffinity, PodAntiAffinity: a.PodAntiAffinity}
	}
	encoded, err := kept.Marshal()
	utilruntime.Must(err)
	return Pod{unique.Make(string(encoded))}
}

// Pods maps each Pod to how many there are of it.
type Pods map[Pod]int64

// usage returns what pods use of a quota. refusal is set if the API server would refuse one of them under it.
func (pods Pods) usage(q *corev1.ResourceQuota) (used corev1.ResourceList, refusal string, _ error) {
	// The evaluator reads the status, which follows the spec after a delay.
	q = &corev1.ResourceQuota{Spec: q.Spec, Status: corev1.ResourceQuotaStatus{Hard: q.Spec.Hard}}
	names := quota.ResourceNames(q.Spec.Hard)
	for p, count := range pods {
		var decoded corev1.Pod
		if err := decoded.Spec.Unmarshal([]byte(p.encoded.Value())); err != nil {
			return nil, "", err
		}
		if matches, err := evaluator.Matches(q, &decoded); err != nil {
			return nil, "", err
		} else if !matches {
			continue
		}
		if err := evaluator.Constraints(names, &decoded); err != nil {
			refusal = max(refusal, err.Error()) // The same one each time.
		}
		one, err := evaluator.Usage(&decoded)
		if err != nil {
			return nil, "", err
		}
		used = pod.AddResources(used, pod.Times(quota.Mask(one, names), count))
	}
	return used, refusal, nil
}

// Request is what a request has yet to spend.
type Request struct {
	// Places are those that no pod has taken.
	Places Pods
	// Consumers are the pods that will take some of them. A quota counts those already.
	Consumers Pods
	// Started means that pods have taken some other places.
	Started bool
}

func (r Request) unspent(q *corev1.ResourceQuota) (corev1.ResourceList, error) {
	places, _, err := r.Places.usage(q)
	if err != nil {
		return nil, err
	}
	consumers, _, err := r.Consumers.usage(q)
	return quota.SubtractWithNonNegativeResult(places, consumers), err
}

// Exceeds says why pods cannot all run at once under quotas, whatever else ends. It returns "" if they can.
func Exceeds(quotas []corev1.ResourceQuota, pods Pods) (string, error) {
	return describe(quotas, func(q *corev1.ResourceQuota) (problems []string, _ error) {
		asked, refusal, err := pods.usage(q)
		if refusal != "" {
			problems = append(problems, "refuses the pods, which "+refusal)
		}
		for name, hard := range pod.Bounded(q.Spec.Hard) {
			if needed := asked[name]; needed.Cmp(hard) > 0 {
				problems = append(problems, fmt.Sprintf("allows %s of %s, and the request needs %s", &hard, name, &needed))
			}
		}
		return problems, err
	})
}

// Lacks says what quotas lack for a request now, beside the others that have their share. It returns "" if it fits.
func Lacks(quotas []corev1.ResourceQuota, request Request, others []Request) (string, error) {
	return describe(quotas, func(q *corev1.ResourceQuota) (problems []string, _ error) {
		places, _, placesErr := request.Places.usage(q)
		asked, err := request.unspent(q)
		if err := errors.Join(placesErr, err); err != nil {
			return nil, err
		}
		var reserved corev1.ResourceList
		for _, other := range others {
			// A request whose pods all exist goes before one that has started, and that needs them to end to go on.
			if other.Started && quota.IsZero(asked) {
				continue
			}
			unspent, err := other.unspent(q)
			if err != nil {
				return nil, err
			}
			reserved = quota.Add(reserved, unspent)
		}
		used := pod.Bounded(q.Status.Used)
		total := quota.Add(quota.Add(used, reserved), asked)
		for name, hard := range pod.Bounded(q.Spec.Hard) {
			if new(places[name]).Sign() > 0 && hard.Cmp(total[name]) < 0 {
				problems = append(problems, fmt.Sprintf("allows %s of %s, of which pods use %s and other requests hold %s, and this one needs %s more",
					&hard, name, new(used[name]), new(reserved[name]), new(asked[name])))
			}
		}
		return problems, nil
	})
}

func describe(quotas []corev1.ResourceQuota, judge func(*corev1.ResourceQuota) ([]string, error)) (string, error) {
	var all []string
	for i := range quotas {
		problems, err := judge(&quotas[i])
		if err != nil {
			return "", fmt.Errorf("evaluating ResourceQuota %s: %w", quotas[i].Name, err)
		}
		for _, problem := range problems {
			all = append(all, "ResourceQuota "+quotas[i].Name+" "+problem)
		}
	}
	slices.Sort(all)
	return strings.Join(all, "; "), nil
}
