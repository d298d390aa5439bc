# Objects that the API server refuses, and every error that we give for each.
- object: {apiVersion: v1, kind: Pod, metadata: {name: a, lables: {}}, spec: {containers: [{name: a, Image: a, zzz: 1}]}}
  errors:
  - 'metadata.lables: unknown field; did you mean "labels"?'
  - 'spec.containers[0].Image: unknown field; did you mean "image"?'
  - 'spec.containers[0].image: is required; add it'
  - 'spec.containers[0].zzz: unknown field; remove it, or check its indentation'
- object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a, labels: {a.b/c: 1}}
    spec:
      hostPID: "true"
      priority: 5000000000
      volumes: {}
      containers: [{name: a, image: a, ports: [{containerPort: "80"}], resources: {limits: {memory: 1GB}}, livenessProbe: {tcpSocket: {port: 1.5}}}, 7]
  errors:
  - "metadata.labels['a.b/c']: must be a string, not 1; put the value in quotes"
  - 'spec.containers[0].livenessProbe.tcpSocket.port: must be a whole number or a string, not 1.5'
  - 'spec.containers[0].ports[0].containerPort: must be a whole number, not "80"; remove the quotes'
  - 'spec.containers[0].resources.limits.memory: must be a quantity, such as 2, 500m or 4Gi, not "1GB"'
  - 'spec.containers[1]: must be an object, not 7'
  - 'spec.hostPID: must be true or false, not "true"; remove the quotes'
  - 'spec.priority: must be a whole number that fits in 32 bits, not 5000000000'
  - 'spec.volumes: must be a list, not an object'
- object: {apiVersion: v1, kind: Pod, metadata: {}, spec: {}}
  errors:
  - 'metadata.name: is required; set name or generateName'
  - 'spec.containers: is required; list at least one container'
- object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a, resources: {requests: {cpu: 2}, limits: {cpu: 1}}}]}}
  errors: ['spec.containers[0].resources.requests.cpu: 2 is above the limit of 1; lower the request or raise the limit']
- object: {apiVersion: v1, kind: PodTemplate, metadata: {name: a}, template: {spec: {containers: [{name: a, image: a, resources: {requests: {nvidia.com/gpu: 1}}}]}}}
  errors: ["template.spec.containers[0].resources.requests['nvidia.com/gpu']: cannot be overcommitted; set a limit of 1 too"]
- object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a, resources: {requests: {nvidia.com/gpu: 1}, limits: {nvidia.com/gpu: 2}}}]}}
  errors: ["spec.containers[0].resources.requests['nvidia.com/gpu']: cannot be overcommitted; make the request of 1 equal to the limit of 2"]
- object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a, resources: {limits: {nvidia.com/gpu: 0.5}}}]}}
  errors: ["spec.containers[0].resources.limits['nvidia.com/gpu']: must be a whole number, not 500m"]
- object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a, resources: {limits: {gpu: 1}}}]}}
  errors: ['spec.containers[0].resources.limits.gpu: is not a resource of containers; use cpu, memory, ephemeral-storage or a full name such as nvidia.com/gpu']
- object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a, resources: {requests: {cpu: -1}}}]}}
  errors: ['spec.containers[0].resources.requests.cpu: must be 0 or more, not -1']
- object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {initContainers: [{name: a, image: a}], containers: [{name: a, image: a}]}}
  errors: ['spec.initContainers[0].name: repeats an earlier entry; remove or rename one of them']
- object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {volumes: [{name: data}], containers: [{name: a, image: a, volumeMounts: [{name: date, mountPath: /d}]}]}}
  errors: ['spec.containers[0].volumeMounts[0].name: there is no volume "date"; did you mean "data"?']
- object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a, imagePullPolicy: always}]}}
  errors: ['spec.containers[0].imagePullPolicy: "always" is not allowed; use Always or IfNotPresent or Never']
- object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a, ports: [{containerPort: 70000}]}]}}
  errors: ['spec.containers[0].ports[0].containerPort: must be from 1 to 65535, not 70000']
- object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {template: &template {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a}]}}}}
  errors: ['spec.selector: is required; set matchLabels to labels of the template']
- object: {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: a}, spec: {selector: {matchLabels: {app: b}}, template: *template}}
  errors: ['spec.template.metadata.labels: do not match the selector "app=b"; make the two agree']
- object: {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: a}, spec: {replicas: -1, selector: {matchLabels: {app: a}}, template: *template}}
  errors: ['spec.replicas: must be 0 or more, not -1']
- object: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: a.b}, spec: {selector: {matchLabels: {app: a}}, template: *template}}
  errors: ["metadata.name: \"a.b\" is not a valid name; use at most 63 lower-case letters, digits and '-', with a letter or digit at each end"]
- object: {apiVersion: v1, kind: ReplicationController, metadata: {name: a}, spec: {template: {metadata: {labels: {app: a}}}}}
  errors: ['spec.template.spec.containers: is required; list at least one container']
- object: {apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {template: *template}}
  errors: ['spec.template.spec.restartPolicy: "Always" is not allowed; use OnFailure or Never (Always is the default)']
- object:
    apiVersion: batch/v1
    kind: CronJob
    metadata: {name: a-name-of-fifty-three-characters-which-is-one-too-man}
    spec: {schedule: "@daily", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}}
  errors: ['metadata.name: goes into a label of the pods; shorten it to 52 characters']
- object: {apiVersion: v1, kind: Service, metadata: {name: a}, spec: {}}
  errors: ['spec.ports: is required; list at least one port']
- object: {apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{port: 1, name: a}, {port: 2}]}}
  errors: ['spec.ports[1].name: is required; name each port when there are several']
- object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a/b: "echo $A"}}
  errors: ["data['a/b']: \"a/b\" is not a valid key; use at most 253 letters, digits, '-', '_' and '.'"]
- object: {apiVersion: v1, kind: ConfigMap, metadata: {generateName: A-}}
  errors: ["metadata.generateName: \"A-\" cannot start a name; use at most 253 lower-case letters, digits, '-' and '.', with a letter or digit at each end"]
- object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {a.b/c: "x y"}}}
  errors: ["metadata.labels['a.b/c']: \"x y\" is not a valid label value; use at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"]
- object: {apiVersion: v1, kind: Secret, metadata: {name: a}, data: {a: hunter2!}, stringData: {b: 271828}}
  errors:
  - 'data.a: must be a base64 string; encode the value, or move it to stringData'
  - 'stringData.b: must be a string; put the value in quotes'
- object: {apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: hunter2}
  errors: ['stringData: must be a map']
- object:
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: gadget.example.com}
    spec:
      group: example.com
      scope: Cluster
      names: {kind: Gadget, plural: gadgets}
      versions: [{name: v1, served: true, schema: {openAPIV3Schema: {type: object, properties: {a: {typ: string}}}}}]
  errors:
  - 'metadata.name: must be the plural and the group: gadgets.example.com'
  - 'spec.versions: set storage: true on exactly one version'
  - 'spec.versions[0].schema.openAPIV3Schema.properties.a.typ: unknown field; did you mean "type"?'
  - 'spec.versions[0].schema.openAPIV3Schema.properties.a.type: is required; must not be empty for specified object fields'
- object: {apiVersion: example.com/v1, kind: Widget, metadata: {name: a, lables: {}}, spec: {sise: 1, parts: [{name: a, cuont: 1}]}}
  errors:
  - 'metadata.lables: unknown field; did you mean "labels"?'
  - 'spec.parts[0].cuont: unknown field; did you mean "count"?'
  - 'spec.sise: unknown field; did you mean "size"?'
  - 'spec.size: is required; add it'
- object:
    apiVersion: example.com/v1
    kind: Widget
    metadata: {name: a}
    spec: {size: "1", colour: green, code: A, since: today, zone: 1, port: true, script: "echo $A and a great deal more", tags: [a, b, c, a], weights: {a.b/c: -1}}
  errors:
  - "spec.code: must match '^[a-z]+$'"
  - 'spec.colour: "green" is not allowed; supported values: "red", "blue"'
  - 'spec.port: must be a whole number or a string, not true or false'
  - 'spec.script: may not be more than 20 bytes'
  - 'spec.since: must have the format date-time'
  - 'spec.size: must be a whole number, not a string'
  - 'spec.tags: has 4 entries; must have at most 3 items'
  - 'spec.tags[3]: repeats an earlier entry; remove or rename one of them'
  - "spec.weights['a.b/c']: must be greater than or equal to 0"
  - 'spec.zone: must be a string; put the value in quotes'
- object: {apiVersion: example.com/v1, kind: Widget, metadata: {name: reserved}, spec: {size: 1, replicas: 2, network: x}}
  errors:
  - 'spec: pick another name'
  - 'spec.network: must be a CIDR'
  - 'spec.replicas: lower replicas to the size'
- object: {apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {size: 1, replicas: -1}}
  errors: ['spec.replicas: must be a whole number from 0 to 2147483647']
- object: {apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {size: 1, parts: [{name: a}, {name: a}]}}
  errors: ['spec.parts[1]: repeats an earlier entry; remove or rename one of them']
- object: {apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {size: 1, source: {git: a, image: b}}}
  errors: ['spec.source: must validate one and only one schema (oneOf). Found 2 valid alternatives']
- object: {apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {size: 1, child: {apiVersion: v1}}}
  errors: ['spec.child.kind: is required; add it']
