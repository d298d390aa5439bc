package yamldoc

import (
	"testing"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"
)

var deployment = []byte(`apiVersion: apps/v1
kind: Deployment
metadata:
  name: trainer
  namespace: team-a
  labels: {app: trainer, team: a}
spec:
  replicas: 2
  selector:
    matchLabels: {app: trainer}
  template:
    metadata:
      labels: {app: trainer, team: a}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 1000}
      containers:
      - name: trainer
        image: registry.example.com/trainer:1.4.2
        args: [--epochs=90, --data=/data]
        env:
        - {name: LOG_LEVEL, value: info}
        - name: TOKEN
          valueFrom:
            secretKeyRef: {name: trainer, key: token}
        ports:
        - {name: metrics, containerPort: 9090}
        resources:
          requests: {cpu: 500m, memory: 1Gi}
          limits: {memory: 1Gi, nvidia.com/gpu: 1}
        volumeMounts:
        - {name: data, mountPath: /data, readOnly: true}
      volumes:
      - name: data
        persistentVolumeClaim: {claimName: data}
`)

// BenchmarkToJSON gives the figures in the package's comment. The library keeps no positions, so
// its last case also parses for those.
func BenchmarkToJSON(b *testing.B) {
	run := func(name string, convert func() (ok bool)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if !convert() {
					b.Fatal("the Deployment does not convert")
				}
			}
		})
	}
	run("yamldoc", func() bool {
		root, _, _ := Split("a", deployment)[0].Parse()
		_, problem := root.JSON()
		return problem == nil
	})
	run("library", func() bool {
		_, err := kubeyaml.YAMLToJSONStrict(deployment)
		return err == nil
	})
	run("library with positions", func() bool {
		_, err := kubeyaml.YAMLToJSONStrict(deployment)
		return err == nil && yaml.Unmarshal(deployment, &yaml.Node{}) == nil
	})
}
