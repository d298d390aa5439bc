# Objects that the API server accepts.
- {apiVersion: v1, kind: Pod, metadata: {name: minimal}, spec: {containers: [{name: a, image: nginx}]}}
- {apiVersion: v1, kind: Pod, metadata: {generateName: generated-}, spec: {containers: [{name: a, image: "nginx:1", resources: {limits: {cpu: 1, memory: 1Gi}}}]}}
- apiVersion: v1
  kind: Pod
  metadata:
    name: rich
    labels: {app: a, tier: b}
    annotations:
      Example.com/Upper: x
      container.apparmor.security.beta.kubernetes.io/main: localhost/mine
      container.apparmor.security.beta.kubernetes.io/init: runtime/default
    finalizers: [example.com/keep]
    creationTimestamp: null
  spec:
    hostNetwork: true
    serviceAccount: runner
    terminationGracePeriodSeconds: -5
    schedulingGates: [{name: example.com/gate}]
    affinity:
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: zone, labelSelector: {}, matchLabelKeys: [app, absent], mismatchLabelKeys: [tier]}
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 1, podAffinityTerm: {topologyKey: zone, labelSelector: {}, matchLabelKeys: [app]}}
    topologySpreadConstraints:
    - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}, matchLabelKeys: [app]}
    initContainers:
    - {name: init, image: "localhost:5000/init", restartPolicy: Always, resources: {limits: {cpu: 0.5}}}
    containers:
    - name: main
      image: app:latest@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
      args: ["echo $HOME ${USER} $(POD)"]
      stdin: false
      ports: [{containerPort: 80}, {containerPort: 53, protocol: UDP}]
      env:
      - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
      - {name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
      - {name: FILE, valueFrom: {fileKeyRef: {volumeName: bare, path: env, key: K}}}
      - {name: EMPTY, value: ""}
      resources:
        limits: {cpu: 2000m, memory: 1024Mi, nvidia.com/gpu: 2, hugepages-2Mi: 4Mi}
        requests: {cpu: "0.0001", ephemeral-storage: 1e3}
      livenessProbe: {httpGet: {port: http}}
      readinessProbe: {grpc: {port: 9}}
      startupProbe: {tcpSocket: {port: 80}, periodSeconds: 2}
      lifecycle: {preStop: {httpGet: {port: 80}}}
      volumeMounts: [{name: bare, mountPath: /bare, readOnly: false}]
    - {name: digest, image: "app@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
    - {name: unparsable, image: Upper/Case}
    - {name: near-latest, image: "app:latest-1"}
    volumes:
    - {name: bare}
    - {name: host, hostPath: {path: /x}}
    - {name: secret, secret: {secretName: s}}
    - {name: config, configMap: {name: c}}
    - {name: image, image: {reference: data}}
    - {name: downward, downwardAPI: {items: [{path: p, fieldRef: {fieldPath: metadata.name}}]}}
    - {name: projected, projected: {sources: [{serviceAccountToken: {path: t}}]}}
    - {name: iscsi, iscsi: {targetPortal: "10.0.0.1:3260", iqn: "iqn.2001-04.com.example:disk", lun: 0}}
    - {name: rbd, rbd: {monitors: [m], image: i}}
    - {name: azure, azureDisk: {diskName: d, diskURI: "https://example.com/d.vhd"}}
    - {name: scaleio, scaleIO: {gateway: g, system: s, volumeName: v, secretRef: {name: s}}}
    - name: ephemeral
      ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}}}
  status: {phase: Running}
- apiVersion: v1
  kind: Pod
  metadata: {name: pod-limits}
  spec:
    resources: {limits: {cpu: 2, memory: 1Gi}}
    containers: [{name: a, image: a, resources: {requests: {cpu: 1}, limits: {hugepages-2Mi: 2Mi}}}]
- apiVersion: v1
  kind: Pod
  metadata: {name: pod-requests}
  spec:
    resources: {requests: {cpu: 3}}
    containers: [{name: a, image: a, resources: {limits: {cpu: 1, memory: 1Gi}}}]
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: minimal}
  spec: &replicated
    selector: &selector {matchLabels: {app: a}}
    template: &template
      metadata: {labels: {app: a}}
      spec: {hostNetwork: true, containers: [{name: a, image: a, ports: [{containerPort: 80}], resources: {limits: {cpu: 1}}}]}
- {apiVersion: apps/v1, kind: Deployment, metadata: {name: recreate}, spec: {<<: *replicated, replicas: 0, strategy: {type: Recreate}}, status: {replicas: 3}}
- {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: minimal}, spec: *replicated}
- {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: minimal}, spec: *replicated}
- {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: on-delete}, spec: {<<: *replicated, updateStrategy: {type: OnDelete}}}
- {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: minimal}, spec: *replicated}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: claims}
  spec:
    selector: *selector
    updateStrategy: {type: RollingUpdate}
    template:
      metadata: {labels: {app: a}}
      spec: {containers: [{name: a, image: a, volumeMounts: [{name: data, mountPath: /data}]}]}
    volumeClaimTemplates: [{metadata: {name: data}, spec: &claim {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
- {apiVersion: v1, kind: ReplicationController, metadata: {name: minimal}, spec: {template: *template}}
- {apiVersion: v1, kind: PodTemplate, metadata: {name: minimal}, template: *template}
- {apiVersion: batch/v1, kind: Job, metadata: {name: minimal}, spec: &job {template: {spec: &once {restartPolicy: Never, containers: [{name: a, image: a}]}}}}
- {apiVersion: batch/v1, kind: Job, metadata: {name: labelled}, spec: {parallelism: 2, template: {metadata: {labels: {app: a}}, spec: *once}}}
- {apiVersion: batch/v1, kind: Job, metadata: {name: same-labels, labels: {app: a}}, spec: {template: {metadata: {labels: {app: a}}, spec: *once}}}
- {apiVersion: batch/v1, kind: Job, metadata: {name: manual, labels: {b: c}}, spec: {manualSelector: true, selector: *selector, template: {metadata: {labels: {app: a}}, spec: *once}}}
- apiVersion: batch/v1
  kind: Job
  metadata: {generateName: indexed-}
  spec:
    <<: *job
    completions: 4
    completionMode: Indexed
    backoffLimitPerIndex: 1
    podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
- {apiVersion: batch/v1, kind: CronJob, metadata: {name: minimal}, spec: {schedule: "@daily", jobTemplate: {spec: *job}}}
- {apiVersion: v1, kind: Service, metadata: {name: 1st}, spec: {selector: {app: a}, ports: [{port: 80}]}}
- {apiVersion: v1, kind: Service, metadata: {name: headless}, spec: {clusterIP: None}}
- {apiVersion: v1, kind: Service, metadata: {name: external}, spec: {type: ExternalName, externalName: example.com}}
- {apiVersion: v1, kind: Service, metadata: {name: external-ips}, spec: {externalIPs: [192.0.2.1], ports: [{port: 80}]}}
- {apiVersion: v1, kind: Service, metadata: {name: balanced}, spec: {type: LoadBalancer, sessionAffinity: ClientIP, ports: [{port: 80, targetPort: http}]}}
- {apiVersion: v1, kind: Secret, metadata: {name: mixed}, data: {a: YQ==, b: Yg==}, stringData: {b: "$other", c: c}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: empty}, data: {}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: full}, data: {run.sh: "echo ${A}"}, binaryData: {b: Yg==}}
- {apiVersion: v1, kind: Namespace, metadata: {name: team, namespace: ignored}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: runner}}
- {apiVersion: v1, kind: Node, metadata: {name: node}, status: {capacity: {cpu: 4}}}
- {apiVersion: v1, kind: ResourceQuota, metadata: {name: quota}, spec: {hard: {cpu: 1.5}}}
- {apiVersion: v1, kind: LimitRange, metadata: {name: range}, spec: {limits: [{type: Container, max: {cpu: 2}, min: {memory: 1Mi}}, {type: Pod, max: {cpu: 4}}]}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: minimal}, spec: *claim}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: clone}, spec: {<<: *claim, dataSource: {kind: PersistentVolumeClaim, name: a}}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: populated}, spec: {<<: *claim, dataSourceRef: {apiGroup: example.com, kind: Widget, name: a}}}
- {apiVersion: v1, kind: PersistentVolume, metadata: {name: volume}, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /x}}}
- {apiVersion: v1, kind: Endpoints, metadata: {name: ends}, subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}]}
- {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: slice}, addressType: IPv4, endpoints: [{addresses: [192.0.2.1]}], ports: [{port: 80}]}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "Team:Reader"}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: {name: "team:readers"}
  roleRef: {kind: Role, name: reader}
  subjects: [{kind: User, name: u}, {kind: Group, name: g}, {kind: ServiceAccount, name: s}]
- {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: minimal}, spec: {}}
- {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: egress}, spec: {egress: [{ports: [{port: 53}]}]}}
- {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web}, spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}}
- {apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: web}, spec: {controller: example.com/c, parameters: {kind: K, name: a}}}
- {apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: old}, spec: &scaled {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}}
- {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: minimal}, spec: *scaled}
- {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: behavior}, spec: {<<: *scaled, behavior: {scaleDown: {selectPolicy: Min}}}}
- {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: Any_Name}, spec: {minAvailable: 50%, selector: *selector}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 10}
- {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: kata}, handler: kata}
- {apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: lease}}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: example.com/disk}
- {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: disk.example.com}, spec: {}}
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaimTemplate
  metadata: {name: gpu}
  spec: {spec: {devices: {requests: [{name: a, exactly: {deviceClassName: gpu, tolerations: [{key: k}]}}, {name: b, firstAvailable: [{name: c, deviceClassName: gpu}]}]}}}
- {apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: FlowSchema, metadata: {name: flow}, spec: {priorityLevelConfiguration: {name: level}}}
- {apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: PriorityLevelConfiguration, metadata: {name: level}, spec: {type: Limited, limited: {limitResponse: {type: Queue, queuing: {}}}}}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata: {name: policy}
  spec:
    matchConstraints: {resourceRules: &rules [{apiGroups: [absent.example.com], apiVersions: [v1], operations: [CREATE], resources: [things]}]}
    validations: [{expression: "true"}]
- {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: binding}, spec: {policyName: policy, validationActions: [Deny], matchResources: {}}}
- apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingWebhookConfiguration
  metadata: {name: hook}
  webhooks: &hooks [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {name: a, namespace: b}}, rules: *rules}]
- {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: hook}, webhooks: *hooks}
- {apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.metrics.example.com}, spec: {group: metrics.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {name: a, namespace: b}}}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: gadgets.example.com}
  spec:
    group: example.com
    scope: Cluster
    names: {kind: Gadget, plural: gadgets}
    versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, properties: {a: {type: array, items: {type: string, default: $A, pattern: '^\$[A-Z]$'}}, b: {type: object, additionalProperties: true}}}}
- {apiVersion: example.com/v1, kind: Widget, metadata: {name: minimal}, spec: {size: 1}, status: {replicas: 4}}
- apiVersion: example.com/v1
  kind: Widget
  metadata: {generateName: rich-, labels: {}}
  spec:
    size: 3
    ratio: 0.5
    colour: null
    code: null
    note: null
    port: http
    script: echo $A
    parts: [{name: a}, {name: b, count: 1}]
    extra: {any: {thing: "${A}"}}
    child: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: b}}
- {apiVersion: example.com/v1beta1, kind: Widget, metadata: {name: open}, spec: {size: 1}}
- {apiVersion: usher.dev/v1alpha1, kind: Proxy, metadata: {name: minimal}, spec: {}}
- apiVersion: autoscaling.x-k8s.io/v1
  kind: ProvisioningRequest
  metadata: {name: minimal}
  spec: {provisioningClassName: reserve.usher.dev, podSets: [{count: 1, podTemplateRef: {name: a}}]}
