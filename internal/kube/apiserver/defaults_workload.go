package apiserver

import (
	"math"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func defaultWorkloadPart(part any) {
	switch p := part.(type) {
	case *appsv1.DeploymentSpec:
		defaultDeployment(p)
	case *appsv1.StatefulSetSpec:
		defaultStatefulSet(p)
	case *appsv1.DaemonSet:
		defaultDaemonSet(p)
	case *appsv1.ReplicaSetSpec:
		fillPointer(&p.Replicas, 1)
	case *corev1.ReplicationController:
		fillPointer(&p.Spec.Replicas, 1)
		if template := p.Spec.Template; template != nil {
			inheritLabels(&p.Labels, template.Labels)
			inheritLabels(&p.Spec.Selector, template.Labels)
		}
	case *batchv1.Job:
		// The template of a CronJob gets none of these.
		inheritLabels(&p.Labels, p.Spec.Template.Labels)
		defaultJob(&p.Spec)
	case *batchv1.PodFailurePolicyOnPodConditionsPattern:
		fill(&p.Status, corev1.ConditionTrue)
	case *batchv1.CronJobSpec:
		fill(&p.ConcurrencyPolicy, batchv1.AllowConcurrent)
		fillPointer(&p.Suspend, false)
		fillPointer(&p.SuccessfulJobsHistoryLimit, 3)
		fillPointer(&p.FailedJobsHistoryLimit, 1)
	case *autoscalingv1.HorizontalPodAutoscaler:
		fillPointer(&p.Spec.MinReplicas, 1)
		if p.Annotations["autoscaling.alpha.kubernetes.io/metrics"] == "" {
			fillPointer(&p.Spec.TargetCPUUtilizationPercentage, 80)
		}
	case *autoscalingv2.HorizontalPodAutoscalerSpec:
		defaultAutoscaler(p)
	}
}

func inheritLabels(labels *map[string]string, from map[string]string) {
	if len(*labels) == 0 {
		*labels = from
	}
}

func defaultDeployment(spec *appsv1.DeploymentSpec) {
	fillPointer(&spec.Replicas, 1)
	fillPointer(&spec.RevisionHistoryLimit, 10)
	fillPointer(&spec.ProgressDeadlineSeconds, 600)
	strategy := &spec.Strategy
	fill(&strategy.Type, appsv1.RollingUpdateDeploymentStrategyType)
	if strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
		fillPointer(&strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
		fillPointer(&strategy.RollingUpdate.MaxUnavailable, intstr.FromString("25%"))
		fillPointer(&strategy.RollingUpdate.MaxSurge, intstr.FromString("25%"))
	}
}

func defaultStatefulSet(spec *appsv1.StatefulSetSpec) {
	fillPointer(&spec.Replicas, 1)
	fillPointer(&spec.RevisionHistoryLimit, 10)
	fill(&spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
	strategy := &spec.UpdateStrategy
	if strategy.Type == "" {
		strategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		fillPointer(&strategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	}
	if strategy.Type == appsv1.RollingUpdateStatefulSetStrategyType && strategy.RollingUpdate != nil {
		fillPointer(&strategy.RollingUpdate.Partition, 0)
		fillPointer(&strategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
	}
	fillPointer(&spec.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	fill(&spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	fill(&spec.PersistentVolumeClaimRetentionPolicy.WhenScaled, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	for i := range spec.VolumeClaimTemplates {
		spec.VolumeClaimTemplates[i].SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"))
	}
}

func defaultDaemonSet(set *appsv1.DaemonSet) {
	fillKey(&set.Annotations, appsv1.DeprecatedTemplateGeneration, "0")
	fillPointer(&set.Spec.RevisionHistoryLimit, 10)
	strategy := &set.Spec.UpdateStrategy
	fill(&strategy.Type, appsv1.RollingUpdateDaemonSetStrategyType)
	if strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		fillPointer(&strategy.RollingUpdate, appsv1.RollingUpdateDaemonSet{})
		fillPointer(&strategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
		fillPointer(&strategy.RollingUpdate.MaxSurge, intstr.FromInt32(0))
	}
}

func defaultJob(spec *batchv1.JobSpec) {
	if spec.Parallelism == nil {
		spec.Parallelism = new(int32(1))
		fillPointer(&spec.Completions, 1)
	}
	if spec.BackoffLimitPerIndex != nil {
		fillPointer(&spec.BackoffLimit, math.MaxInt32)
	}
	fillPointer(&spec.BackoffLimit, 6)
	if spec.PodFailurePolicy != nil {
		fillPointer(&spec.PodReplacementPolicy, batchv1.Failed)
	}
	fillPointer(&spec.PodReplacementPolicy, batchv1.TerminatingOrFailed)
	fillPointer(&spec.CompletionMode, batchv1.NonIndexedCompletion)
	fillPointer(&spec.Suspend, false)
	fillPointer(&spec.ManualSelector, false)
}

func defaultAutoscaler(spec *autoscalingv2.HorizontalPodAutoscalerSpec) {
	fillPointer(&spec.MinReplicas, 1)
	if len(spec.Metrics) == 0 {
		spec.Metrics = []autoscalingv2.MetricSpec{{
			Type: autoscalingv2.ResourceMetricSourceType,
			Resource: &autoscalingv2.ResourceMetricSource{
				Name:   corev1.ResourceCPU,
				Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: new(int32(80))},
			},
		}}
	}
	if behavior := spec.Behavior; behavior != nil {
		fourPods := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PodsScalingPolicy, Value: 4, PeriodSeconds: 15}
		allPods := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PercentScalingPolicy, Value: 100, PeriodSeconds: 15}
		defaultScaling(&behavior.ScaleUp, fourPods, allPods)
		defaultScaling(&behavior.ScaleDown, allPods)
		fillPointer(&behavior.ScaleUp.StabilizationWindowSeconds, 0)
	}
}

func defaultScaling(rules **autoscalingv2.HPAScalingRules, policies ...autoscalingv2.HPAScalingPolicy) {
	fillPointer(rules, autoscalingv2.HPAScalingRules{})
	fillPointer(&(*rules).SelectPolicy, autoscalingv2.MaxChangePolicySelect)
	if (*rules).Policies == nil {
		(*rules).Policies = policies
	}
}
