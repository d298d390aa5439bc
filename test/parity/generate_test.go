package parity

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

type (
	fields = map[string]any
	list   = []any
)

// generator makes objects, most of them well-formed. A flaw is one that the schema or a built-in
// rule refuses; the policies are broken by ordinary choices.
type generator struct {
	*rand.Rand
	made int
}

func pick(g *generator, choices ...any) any { return choices[g.IntN(len(choices))] }

// mostly returns one of the flaws now and then.
func (g *generator) mostly(sound any, flaws ...any) any {
	if g.IntN(30) == 0 {
		return pick(g, flaws...)
	}
	return sound
}

// present drops the fields that were chosen to be absent.
func present(all fields) fields {
	for key, value := range all {
		if value == nil {
			delete(all, key)
		}
	}
	return all
}

func (g *generator) object(apiVersion, kind string, spec fields) *unstructured.Unstructured {
	g.made++
	labels := present(fields{
		"app":   g.mostly("demo", "not a label"),
		"owner": pick(g, nil, "ana", "ana", "nobody"),
		"mesh":  pick(g, nil, nil, "wanted", "joined"),
	})
	spec["colour"] = g.mostly(nil, "red")
	return &unstructured.Unstructured{Object: runtime.DeepCopyJSON(fields{
		"apiVersion": apiVersion, "kind": kind, "spec": present(spec),
		"metadata": fields{
			"name": fmt.Sprintf("%s-%d", strings.ToLower(kind), g.made), "namespace": pick(g, "research", "web", "sandbox"), "labels": labels,
		},
	})}
}

func (g *generator) number(choices ...int64) any { return choices[g.IntN(len(choices))] }

func (g *generator) request() *unstructured.Unstructured {
	var sets list
	for range 1 + g.IntN(2) {
		sets = append(sets, fields{
			"podTemplateRef": fields{"name": g.mostly(pick(g, "trainer", "loader"), "absent")},
			"count":          g.mostly(g.number(1, 1, 2, 3, 9), int64(0), "two"),
		})
	}
	return g.object("autoscaling.x-k8s.io/v1", "ProvisioningRequest", fields{
		"provisioningClassName": pick(g, "best-effort-atomic-scale-up.autoscaling.x-k8s.io", "queued-provisioning.gke.io", "reserve.usher.io"),
		"podSets":               sets,
		"parameters":            pick(g, nil, nil, fields{"ValidUntilSeconds": "60"}, fields{"ValidUntilSeconds": pick(g, "90", "soon")}),
	})
}

func (g *generator) proxy() *unstructured.Unstructured {
	if g.IntN(3) == 0 {
		return g.object("usher.dev/v1alpha1", "Proxy", fields{
			"mode": "External", "endpoint": pick(g, nil, fields{"host": "proxy.example"}, fields{"host": "proxy.example", "port": int64(8080)}),
		})
	}
	return g.object("usher.dev/v1alpha1", "Proxy", fields{
		"mode":                g.mostly(nil, "Shared"),
		"provider":            pick(g, nil, nil, nil, "local", "local", "elsewhere"),
		"port":                g.mostly(pick(g, nil, nil, int64(8080), int64(80)), int64(70000)),
		"allowedSources":      g.mostly(pick(g, nil, list{"192.0.2.0/24"}), list{"192.0.2.0/33"}),
		"allowedDestinations": pick(g, nil, list{"example.org"}),
	})
}

func (g *generator) podSpec(restartPolicy any) fields {
	var containers list
	for i := range 1 + g.IntN(2) {
		containers = append(containers, present(fields{
			"name":  g.mostly(fmt.Sprint("c", i), "Main"),
			"image": pick(g, "registry.example/app:1", "registry.example/app:1", "registry.example/app:2", "registry.example/app", "other.example/app:1"),
			"resources": pick(g, nil, fields{"limits": fields{"memory": "2Gi"}}, fields{"limits": fields{"memory": "1024Mi", "cpu": int64(8)}},
				fields{"requests": fields{"cpu": 0.5}, "limits": fields{"memory": "0.5Gi", "nvidia.com/gpu": int64(1)}}),
			"ports": pick(g, nil, list{fields{"containerPort": int64(8080 + i)}}),
			"readinessProbe": g.mostly(pick(g, nil, fields{"httpGet": fields{"port": int64(8080)}}),
				fields{"periodSeconds": int64(5)}, fields{"httpGet": fields{"port": "8080"}}),
			"env":          pick(g, nil, list{fields{"name": "NODE", "valueFrom": fields{"fieldRef": fields{"fieldPath": "spec.nodeName"}}}}),
			"volumeMounts": g.mostly(nil, list{fields{"name": "absent", "mountPath": "/data"}}),
		}))
	}
	return present(fields{
		"containers":     containers,
		"initContainers": pick(g, nil, nil, list{fields{"name": "setup", "image": "registry.example/setup:1"}}),
		"volumes":        pick(g, nil, list{fields{"name": "scratch"}, fields{"name": "settings", "configMap": fields{"name": "caps"}}}),
		"restartPolicy":  g.mostly(restartPolicy, "Sometimes"),
	})
}

func (g *generator) pod() *unstructured.Unstructured {
	return g.object("v1", "Pod", g.podSpec(pick(g, nil, "Never")))
}

func (g *generator) template(restartPolicy any) fields {
	return fields{"metadata": fields{"labels": present(fields{"app": "demo", "mesh": pick(g, nil, "joined")})}, "spec": g.podSpec(restartPolicy)}
}

func (g *generator) workload() *unstructured.Unstructured {
	switch kind := pick(g, "Deployment", "Deployment", "StatefulSet", "ReplicaSet", "DaemonSet", "Job", "CronJob").(string); kind {
	case "Job":
		return g.object("batch/v1", kind, fields{"template": g.template("Never"), "parallelism": pick(g, nil, int64(3))})
	case "CronJob":
		return g.object("batch/v1", kind, fields{"schedule": g.mostly("0 3 * * *", "0 3 * *"), "jobTemplate": fields{"spec": fields{"template": g.template("OnFailure")}}})
	default:
		spec := fields{"template": g.template(nil), "selector": fields{"matchLabels": fields{"app": g.mostly("demo", "other")}}}
		if kind != "DaemonSet" {
			spec["replicas"] = g.mostly(pick(g, nil, int64(2), int64(3), int64(4), int64(12)), int64(-1), "many")
		}
		return g.object("apps/v1", kind, spec)
	}
}

func (g *generator) service() *unstructured.Unstructured {
	port := fields{"port": g.mostly(g.number(22, 80, 443), int64(70000)), "targetPort": pick(g, nil, "http"), "protocol": pick(g, nil, nil, "UDP")}
	return g.object("v1", "Service", fields{
		"type": g.mostly(pick(g, nil, "NodePort", "LoadBalancer"), "Public"), "selector": fields{"app": "demo"}, "ports": list{present(port)},
	})
}

// other makes the kinds that no policy is about, and so only the server has rules for. One in four is flawed.
func (g *generator) other() *unstructured.Unstructured {
	often := func(sound, flaw any) any { return pick(g, sound, sound, sound, flaw) }
	switch kind := pick(g, "Ingress", "NetworkPolicy", "HorizontalPodAutoscaler", "PodDisruptionBudget").(string); kind {
	case "Ingress":
		path := fields{"path": "/", "pathType": "Prefix", "backend": fields{"service": fields{"name": "demo", "port": fields{"number": int64(80)}}}}
		return g.object("networking.k8s.io/v1", kind, fields{"rules": list{fields{"host": often("a.example", "a.example/"), "http": fields{"paths": list{path}}}}})
	case "NetworkPolicy":
		return g.object("networking.k8s.io/v1", kind, fields{"egress": list{fields{"to": list{fields{"ipBlock": fields{"cidr": often("10.0.0.0/8", "10.0.0.0")}}}}}})
	case "HorizontalPodAutoscaler":
		return g.object("autoscaling/v2", kind, fields{
			"scaleTargetRef": fields{"apiVersion": "apps/v1", "kind": "Deployment", "name": "demo"}, "minReplicas": often(nil, int64(5)), "maxReplicas": int64(4),
		})
	default:
		return g.object("policy/v1", kind, fields{"minAvailable": "50%", "maxUnavailable": often(nil, int64(1))})
	}
}

func (g *generator) objects(count int) []*unstructured.Unstructured {
	makers := []func() *unstructured.Unstructured{g.request, g.proxy, g.pod, g.workload, g.workload, g.service, g.other}
	objects := make([]*unstructured.Unstructured, count)
	for i := range objects {
		objects[i] = makers[i%len(makers)]()
	}
	return objects
}

// edited returns the next version of a manifest.
func (g *generator) edited(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	object.SetAnnotations(map[string]string{"example.com/revision": "2"})
	spec := object.Object["spec"].(fields)
	switch object.GetKind() {
	case "Deployment", "StatefulSet":
		spec["replicas"] = g.number(1, 2, 4, 9, 12, 12)
		if g.IntN(2) == 0 {
			spec["template"] = g.template(nil)
		}
		if spec["replicas"] == int64(2) && g.IntN(2) == 0 {
			spec["selector"].(fields)["matchExpressions"] = list{fields{"key": "app", "operator": "Exists"}}
		}
	case "Service":
		spec["type"] = pick(g, "NodePort", "LoadBalancer")
	case "ProvisioningRequest":
		if g.IntN(3) == 0 {
			spec["podSets"].(list)[0].(fields)["count"] = int64(5)
		}
	}
	return object
}
