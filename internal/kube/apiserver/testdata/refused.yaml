# Objects that the API server refuses, and every error that we give for each.
- object: {apiVersion: v1, kind: Pod, metadata: {name: a, lables: {}}, spec: {containers: [{name: a, Image: a, zzz: 1}]}}
  errors:
  - 'metadata.lables: unknown field; did you mean "labels"?'
  - 'spec.containers[0].Image: unknown field; did you mean "image"?'
  - 'spec.containers[0].image: Required value'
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
  - 'metadata.name: Required value: name or generateName is required'
  - 'spec.containers: Required value'
- object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a, resources: {requests: {cpu: 2}, limits: {cpu: 1}}}]}}
  errors: ['spec.containers[0].resources.requests.cpu: Invalid value: "2": must be less than or equal to cpu limit of 1']
- object: {apiVersion: v1, kind: PodTemplate, metadata: {name: a}, template: {spec: {containers: [{name: a, image: a, resources: {requests: {nvidia.com/gpu: 1}}}]}}}
  errors: ['template.spec.containers[0].resources.limits: Required value: Limit must be set for non overcommitable resources']
- object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a, resources: {requests: {nvidia.com/gpu: 1}, limits: {nvidia.com/gpu: 2}}}]}}
  errors: ["spec.containers[0].resources.requests['nvidia.com/gpu']: Invalid value: \"1\": must be equal to nvidia.com/gpu limit of 2"]
- object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a, resources: {limits: {nvidia.com/gpu: 0.5}}}]}}
  errors:
  - "spec.containers[0].resources.limits['nvidia.com/gpu']: Invalid value: \"500m\": must be an integer"
  - "spec.containers[0].resources.requests['nvidia.com/gpu']: Invalid value: \"500m\": must be an integer"
- object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a, resources: {limits: {gpu: 1}}}]}}
  errors:
  - 'spec.containers[0].resources.limits.gpu: Invalid value: "gpu": must be a standard resource for containers'
  - 'spec.containers[0].resources.limits.gpu: Invalid value: "gpu": must be a standard resource type or fully qualified'
  - 'spec.containers[0].resources.requests.gpu: Invalid value: "gpu": must be a standard resource for containers'
  - 'spec.containers[0].resources.requests.gpu: Invalid value: "gpu": must be a standard resource type or fully qualified'
- object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a, resources: {requests: {cpu: -1}}}]}}
  errors: ['spec.containers[0].resources.requests.cpu: Invalid value: "-1": must be greater than or equal to 0']
- object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {initContainers: [{name: a, image: a}], containers: [{name: a, image: a}]}}
  errors: ['spec.initContainers[0].name: Duplicate value: "a"']
- object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {volumes: [{name: data}], containers: [{name: a, image: a, volumeMounts: [{name: date, mountPath: /d}]}]}}
  errors: ['spec.containers[0].volumeMounts[0].name: Not found: "date"']
- object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a, imagePullPolicy: always}]}}
  errors: ['spec.containers[0].imagePullPolicy: Unsupported value: "always": supported values: "Always", "IfNotPresent", "Never"']
- object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a, ports: [{containerPort: 70000}]}]}}
  errors: ['spec.containers[0].ports[0].containerPort: Invalid value: 70000: must be between 1 and 65535, inclusive']
- object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {template: &template {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a}]}}}}
  errors:
  - 'spec.selector: Required value'
  - 'spec.template.metadata.labels: Invalid value: {"app":"a"}: `selector` does not match template `labels`'
- object: {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: a}, spec: {selector: {matchLabels: {app: b}}, template: *template}}
  errors: ['spec.template.metadata.labels: Invalid value: {"app":"a"}: `selector` does not match template `labels`']
- object: {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: a}, spec: {replicas: -1, selector: {matchLabels: {app: a}}, template: *template}}
  errors: ['spec.replicas: Invalid value: -1: must be greater than or equal to 0']
- object: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: a.b}, spec: {selector: {matchLabels: {app: a}}, template: *template}}
  errors: ['metadata.name: Invalid value: "a.b": must not contain dots']
- object: {apiVersion: v1, kind: ReplicationController, metadata: {name: a}, spec: {template: {metadata: {labels: {app: a}}}}}
  errors: ['spec.template.spec.containers: Required value']
- object: {apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {template: *template}}
  errors: ['spec.template.spec.restartPolicy: Required value: valid values: "OnFailure", "Never"']
- object:
    apiVersion: batch/v1
    kind: CronJob
    metadata: {name: a-name-of-fifty-three-characters-which-is-one-too-man}
    spec: {schedule: "@daily", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}}
  errors: ['metadata.name: Invalid value: "a-name-of-fifty-three-characters-which-is-one-too-man": must be no more than 52 characters']
- object: {apiVersion: v1, kind: Service, metadata: {name: a}, spec: {}}
  errors: ['spec.ports: Required value']
- object: {apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{port: 1, name: a}, {port: 2}]}}
  errors: ['spec.ports[1].name: Required value']
- object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a/b: "echo $A"}}
  errors: ["data['a/b']: Invalid value: \"a/b\": a valid config key must consist of alphanumeric characters, '-', '_' or '.' (e.g. 'key.name',  or 'KEY_NAME',  or 'key-name', regex used for validation is '[-._a-zA-Z0-9]+')"]
- object: {apiVersion: v1, kind: ConfigMap, metadata: {generateName: A-}}
  errors: ["metadata.name: Invalid value: \"A-xxxxx\": a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', and must start and end with an alphanumeric character (e.g. 'example.com', regex used for validation is '[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*')"]
- object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {a.b/c: "x y"}}}
  errors: ["metadata.labels['a.b/c']: Invalid value: \"x y\": a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', and must start and end with an alphanumeric character (e.g. 'MyValue',  or 'my_value',  or '12345', regex used for validation is '(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?')"]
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
  - 'metadata.name: Invalid value: "gadget.example.com": must be spec.names.plural+"."+spec.group'
  - 'spec.versions: Invalid value: must have exactly one version marked as storage version'
  - 'spec.versions[0].schema.openAPIV3Schema.properties.a.typ: unknown field; did you mean "type"?'
  - 'spec.versions[0].schema.openAPIV3Schema.properties.a.type: Required value: must not be empty for specified object fields'
  - 'status.storedVersions: Invalid value: null: must have at least one stored version'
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
