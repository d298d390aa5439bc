# Ordinary mistakes in built-in kinds. Each has a field at which we must report it, and one of: more for a
# Deployment's container, more for its pod, or a whole object. With set, the mistake is in an update of that.
# server is the field that the API server names, if that is neither this one nor a parent of it.
- {at: livenessProbe, container: {livenessProbe: {periodSeconds: 3}}}
- {at: livenessProbe.tcpSocket, container: {livenessProbe: {exec: {command: [a]}, tcpSocket: {port: 1}}}, server: livenessProbe}
- {at: livenessProbe.successThreshold, container: {livenessProbe: {exec: {command: [a]}, successThreshold: 2}}}
- {at: startupProbe.tcpSocket.port, container: {startupProbe: {tcpSocket: {port: "9090"}}}}
- {at: readinessProbe.httpGet.scheme, container: {readinessProbe: {httpGet: {port: 1, scheme: https}}}}
- {at: lifecycle.postStart, container: {lifecycle: {postStart: {}}}}
- {at: 'ports[0].name', container: {ports: [{containerPort: 1, name: prometheus-metrics}]}}
- {at: 'ports[0].protocol', container: {ports: [{containerPort: 1, protocol: tcp}]}}
- {at: 'ports[1].name', container: {ports: [{containerPort: 1, name: web}, {containerPort: 2, name: web}]}}
- {at: 'env[0].name', container: {env: [{name: "A=B"}]}}
- {at: 'env[0].valueFrom', container: {env: [{name: A, value: $HOME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]}}
- {at: 'env[0].valueFrom.fieldRef.fieldPath', container: {env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.nam}}}]}}
- {at: 'env[0].valueFrom.secretKeyRef.key', container: {env: [{name: A, valueFrom: {secretKeyRef: {name: s}}}]}}
- {at: envFrom, container: {envFrom: [{prefix: A}]}}
- {at: resources.requests.cpu, container: {resources: {requests: {cpu: 3, memory: 1Gi}, limits: {cpu: 2}}}}
- {at: resources.limits, container: {resources: {requests: {amd.com/gpu: 1}}}}
- {at: "resources.limits['amd.com/gpu']", container: {resources: {limits: {amd.com/gpu: 1.5}}}}
- {at: 'resources.claims[0].name', container: {resources: {claims: [{name: gpu}]}}}
- {at: securityContext, container: {securityContext: {allowPrivilegeEscalation: false, privileged: true}}}
- {at: securityContext.runAsUser, container: {securityContext: {runAsUser: -1}}}
- {at: securityContext.seccompProfile.localhostProfile, container: {securityContext: {seccompProfile: {type: Localhost}}}}
- {at: terminationMessagePolicy, container: {terminationMessagePolicy: Logs}}
- {at: 'volumeMounts[0].name', container: {volumeMounts: [{name: cache, mountPath: /c}]}}
- {at: 'volumeMounts[0].subPath', container: {volumeMounts: [{name: v, mountPath: /c, subPath: /etc}]}, pod: {volumes: [{name: v}]}, server: volumeMounts}
- {at: 'volumeMounts[1].mountPath', container: {volumeMounts: [{name: v, mountPath: /c}, {name: v, mountPath: /c}]}, pod: {volumes: [{name: v}]}}
- {at: 'volumes[0].name', pod: {volumes: [{name: my_data}]}}
- {at: 'volumes[0].configMap.name', pod: {volumes: [{name: v, configMap: {}}]}}
- {at: 'volumes[0].configMap.defaultMode', pod: {volumes: [{name: v, configMap: {name: a, defaultMode: 755}}]}}
- {at: 'volumes[0].persistentVolumeClaim.claimName', pod: {volumes: [{name: v, persistentVolumeClaim: {}}]}}
- {at: 'volumes[0].hostPath', pod: {volumes: [{name: v, emptyDir: {}, hostPath: {path: /a}}]}}
- {at: 'volumes[0].hostPath.type', pod: {volumes: [{name: v, hostPath: {path: /a, type: Dir}}]}}
- {at: 'tolerations[0].operator', pod: {tolerations: [{value: a}]}}
- {at: 'tolerations[0].effect', pod: {tolerations: [{key: a, effect: NoSchedule, tolerationSeconds: 1}]}}
- {at: 'topologySpreadConstraints[0].maxSkew', pod: {topologySpreadConstraints: [{topologyKey: a, whenUnsatisfiable: DoNotSchedule}]}}
- {at: 'affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution[0].weight', pod: {affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 200, preference: {}}]}}}}
- {at: 'affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].topologyKey', pod: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{}]}}}}
- {at: 'initContainers[0].livenessProbe', pod: {initContainers: [{name: i, image: i, livenessProbe: {exec: {command: [a]}}}]}}
- {at: nodeSelector.zone, pod: {nodeSelector: {os: linux, zone: eu west}}}
- {at: dnsConfig, pod: {dnsPolicy: None}}
- {at: 'hostAliases[0].ip', pod: {hostAliases: [{ip: localhost, hostnames: [a]}]}}
- {at: restartPolicy, pod: {restartPolicy: OnFailure}}
- {at: activeDeadlineSeconds, pod: {activeDeadlineSeconds: 60}}
- {at: serviceAccountName, pod: {serviceAccountName: Builder}}

- at: spec.template.metadata.labels.tier
  object: {apiVersion: apps/v1, kind: Deployment, spec: {selector: &selector {matchLabels: {app: a}}, template: {metadata: {labels: {app: a, tier: a/b}}, spec: &spec {containers: [{name: a, image: a}]}}}}
- at: spec.strategy.rollingUpdate
  object: {apiVersion: apps/v1, kind: Deployment, spec: {selector: *selector, template: &template {metadata: {labels: {app: a}}, spec: *spec}, strategy: {type: Recreate, rollingUpdate: {maxSurge: 1}}}}
- {at: spec.progressDeadlineSeconds, object: {apiVersion: apps/v1, kind: Deployment, spec: {selector: *selector, template: *template, minReadySeconds: 700}}}
- {at: spec.updateStrategy.rollingUpdate.maxUnavailable, object: {apiVersion: apps/v1, kind: DaemonSet, spec: {selector: *selector, template: *template, updateStrategy: {rollingUpdate: {maxUnavailable: 0}}}}}
- {at: spec.podManagementPolicy, object: {apiVersion: apps/v1, kind: StatefulSet, spec: {selector: *selector, template: *template, podManagementPolicy: Ordered}}}
- at: spec.completions
  object: {apiVersion: batch/v1, kind: Job, spec: {completionMode: Indexed, parallelism: 2, template: &once {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}
- {at: spec.schedule, object: {apiVersion: batch/v1, kind: CronJob, spec: {schedule: "61 * * * *", jobTemplate: {spec: {template: *once}}}}}
- {at: spec.timeZone, object: {apiVersion: batch/v1, kind: CronJob, spec: {schedule: "@daily", timeZone: Europe/Atlantis, jobTemplate: {spec: {template: *once}}}}}
- {at: 'spec.ports[0].nodePort', object: {apiVersion: v1, kind: Service, spec: {ports: [{port: 1, nodePort: 30080}]}}}
- {at: spec.externalName, object: {apiVersion: v1, kind: Service, spec: {type: ExternalName}}}
- {at: 'spec.clusterIPs[0]', object: {apiVersion: v1, kind: Service, spec: {type: NodePort, clusterIP: None, selector: {a: b}, ports: [{port: 1}]}}}
- {at: spec.externalTrafficPolicy, object: {apiVersion: v1, kind: Service, spec: {externalTrafficPolicy: Local, ports: [{port: 1}]}}}
- {at: spec.ipFamilyPolicy, object: {apiVersion: v1, kind: Service, spec: {ipFamilies: [IPv4, IPv6], ports: [{port: 1}]}}}
- {at: 'spec.rules[0].http.paths[0].pathType', object: {apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {rules: [{http: {paths: [{path: /, backend: &backend {service: {name: a, port: {number: 1}}}}]}}]}}}
- {at: 'spec.rules[0].host', object: {apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {rules: [{host: "example.com:443"}]}}}
- {at: 'spec.ingress[0].from[0].ipBlock.except[0]', object: {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {ingress: [{from: [{ipBlock: {cidr: 10.0.0.0/24, except: [10.1.0.0/16]}}]}]}}}
- {at: spec.maxReplicas, object: {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}, minReplicas: 3, maxReplicas: 2}}}
- {at: spec, object: {apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {minAvailable: 1, maxUnavailable: 1}}}
- {at: spec.accessModes, object: {apiVersion: v1, kind: PersistentVolumeClaim, spec: {resources: &size {requests: {storage: 1Gi}}}}}
- {at: spec.capacity, object: {apiVersion: v1, kind: PersistentVolume, spec: {accessModes: [ReadWriteOnce], hostPath: {path: /a}}}}
- {at: spec.hard.nodes, object: {apiVersion: v1, kind: ResourceQuota, spec: {hard: {nodes: 1}}}}
- {at: 'spec.limits[0].min.cpu', object: {apiVersion: v1, kind: LimitRange, spec: {limits: [{type: Pod, min: {cpu: 2}, max: {cpu: 1}}]}}}
- {at: data.ssh-privatekey, object: {apiVersion: v1, kind: Secret, type: kubernetes.io/ssh-auth, stringData: {key: a}}}
- {at: 'rules[0].verbs', object: {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, rules: [{apiGroups: [""], resources: [pods]}]}}
- {at: 'subjects[0].kind', object: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: &role {kind: ClusterRole, name: view}, subjects: [{kind: Team, name: a}]}}
- {at: provisioner, object: {apiVersion: storage.k8s.io/v1, kind: StorageClass}}
- {at: value, object: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, value: 2000000000}}
- {at: 'spec.spec.devices.requests[0].exactly.deviceClassName', object: {apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, spec: {spec: {devices: {requests: [{name: a, exactly: {}}]}}}}}
- {at: 'webhooks[0].sideEffects', object: {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, webhooks: [{name: a.example.com, admissionReviewVersions: [v1], clientConfig: {service: {name: a, namespace: a}}}]}}
- {at: spec.validationActions, object: {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, spec: {policyName: a, paramRef: {name: a, parameterNotFoundAction: Deny}}}}
- {at: spec.versionPriority, object: {apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.example.org}, spec: {group: example.org, version: v1, groupPriorityMinimum: 1}}}
- at: spec.versions[0].schema.openAPIV3Schema.properties.size.default
  server: spec.validation
  object:
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: gadgets.example.org}
    spec:
      group: example.org
      scope: Cluster
      names: {kind: Gadget, plural: gadgets}
      versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer, default: large}}}}}]

- {at: spec.selector, set: {spec.selector.matchExpressions: [{key: app, operator: Exists}]}, object: {apiVersion: apps/v1, kind: DaemonSet, spec: {selector: *selector, template: *template}}}
- {at: spec.serviceName, set: {spec.serviceName: b}, object: {apiVersion: apps/v1, kind: StatefulSet, spec: {serviceName: a, selector: *selector, template: *template}}}
- {at: spec.template, set: {'spec.template.spec.containers[0].image': b}, object: {apiVersion: batch/v1, kind: Job, spec: {template: *once}}}
- {at: spec.completions, set: {spec.completions: 2}, object: {apiVersion: batch/v1, kind: Job, spec: {template: *once}}}
- {at: spec, set: {'spec.containers[0].args': [a]}, object: {apiVersion: v1, kind: Pod, spec: *spec}}
- {at: 'spec.clusterIPs[0]', set: {spec.clusterIP: None}, object: {apiVersion: v1, kind: Service, spec: {selector: {a: b}, ports: [{port: 1}]}}}
- {at: spec, set: {spec.storageClassName: slow}, object: {apiVersion: v1, kind: PersistentVolumeClaim, spec: {storageClassName: fast, accessModes: [ReadWriteOnce], resources: *size}}}
- {at: data, set: {data.a: c}, object: {apiVersion: v1, kind: ConfigMap, immutable: true, data: {a: b}}}
- {at: type, set: {type: example.com/other}, object: {apiVersion: v1, kind: Secret}}
- {at: spec.scopes, set: {spec.scopes: [BestEffort]}, object: {apiVersion: v1, kind: ResourceQuota, metadata: {namespace: kube-public}, spec: {hard: {pods: 9}}}}
- {at: roleRef, set: {roleRef.name: edit}, object: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: *role}}
- {at: parameters, set: {parameters.type: hdd}, object: {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: a}}
- {at: value, set: {value: 2}, object: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, value: 1}}
- {at: handler, set: {handler: b}, object: {apiVersion: node.k8s.io/v1, kind: RuntimeClass, handler: a}}
