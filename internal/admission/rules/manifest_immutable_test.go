package rules_test

import (
	"strings"
	"testing"
)

func TestAnEditThatTheMemberWillRefuseGetsAWarning(t *testing.T) {
	stored := func(reason, manifest string) string {
		return work("", list(manifest), "status: {manifestStatuses: [{reason: "+reason+"}]}")
	}
	warning := func(field string) []string {
		return list("warning spec.manifests[0]: the member cannot change this " + field + "; give it a new name")
	}
	job, edited := carriedJob("", "", good), carriedJob("", "", good+", hostname: a")
	jobWith := func(field string) string { return strings.Replace(job, "template:", field+", template:", 1) }
	claim := func(class, size string) string {
		return object("v1", "PersistentVolumeClaim", "c", "", "accessModes: [ReadWriteOnce], storageClassName: "+class+", resources: {requests: {storage: "+size+"}}")
	}
	settings := func(value string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, immutable: true, data: {k: " + value + "}}"
	}
	runRecorded(t, map[string]admission{
		"a Job's pods":           {old: stored("Applied", job), object: workOf(edited), want: warning("Job's spec.template")},
		"a claim's class":        {old: stored("Applied", claim("a", "1Gi")), object: workOf(claim("b", "1Gi")), want: warning("PersistentVolumeClaim's spec")},
		"an immutable ConfigMap": {old: stored("Applied", settings("a")), object: workOf(settings("b")), want: warning("ConfigMap's data")},
		"a claim's size":         {old: stored("Applied", claim("a", "1Gi")), object: workOf(claim("a", "2Gi"))},
		"a Job's suspension":     {old: stored("Applied", job), object: workOf(jobWith("suspend: true"))},
		"a Job's parallelism":    {old: stored("Applied", jobWith("parallelism: 2")), object: workOf(jobWith("parallelism: 3"))},
		"a Deployment's pods":    {old: stored("Applied", deployment("", good)), object: workOf(deployment("", good+", hostname: a"))},
		"the edit is taken back": {old: stored("Refused", edited), object: workOf(job)},
		"nothing is applied yet": {old: workOf(job), object: workOf(edited)},
	})
}
