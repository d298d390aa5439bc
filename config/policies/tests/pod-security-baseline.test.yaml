policies: [../pod-security-baseline.yaml]

tests:
- name: a compliant pod
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers:
      - name: app
        image: app
  expect: {verdict: Allow}

- name: AppArmor turned off
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers:
      - name: app
        image: app
        securityContext: {appArmorProfile: {type: Unconfined}}
  expect:
    verdict: Deny
    rules: [appArmorProfile]
    messages: ["container app may not turn AppArmor off"]

- name: host namespaces
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      hostPID: true
      hostIPC: true
      containers:
      - name: app
        image: app
  expect:
    verdict: Deny
    rules: [hostNamespaces]
    messages: ["remove hostPID, hostIPC"]

- name: a host port
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers:
      - name: app
        image: app
        ports: [{containerPort: 80, hostPort: 8080}]
  expect:
    verdict: Deny
    rules: [hostPorts]
    messages: ["container app takes port 8080 of its node"]

- name: a probe of another host
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers:
      - name: app
        image: app
        livenessProbe: {tcpSocket: {host: other.test, port: 80}}
  expect:
    verdict: Deny
    rules: [hostProbesAndHostLifecycle]
    messages: ["container app may not aim a probe"]

- name: an SELinux type
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      securityContext: {seLinuxOptions: {type: spc_t}}
      containers:
      - name: app
        image: app
  expect:
    verdict: Deny
    rules: [seLinuxOptions]
    messages: ["the pod may not have these"]

- name: an unsafe sysctl
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      securityContext: {sysctls: [{name: net.ipv4.tcp_rmem, value: "1"}, {name: kernel.msgmax, value: "1"}]}
      containers:
      - name: app
        image: app
  expect:
    verdict: Deny
    rules: [sysctls]
    messages: ["remove kernel.msgmax"]

- name: a Windows host process
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      hostNetwork: true
      securityContext: {windowsOptions: {hostProcess: true}}
      containers:
      - name: app
        image: app
  expect:
    verdict: Deny
    rules: [windowsHostProcess, hostNamespaces]
    messages: ["the pod may not run as a host process"]

- name: a privileged init container
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers:
      - name: app
        image: app
      initContainers:
      - name: setup
        image: app
        securityContext: {privileged: true}
  expect:
    verdict: Deny
    rules: [privileged]
    messages: ["spec.initContainers[0]: container setup may not be privileged"]

- name: an added capability
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers:
      - name: app
        image: app
        securityContext: {capabilities: {add: [CHOWN, SYS_ADMIN]}}
  expect:
    verdict: Deny
    rules: [capabilities_baseline]
    messages: ["spec.containers[0]: container app adds SYS_ADMIN;"]

- name: a hostPath
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      volumes: [{name: root, hostPath: {path: /}}]
      containers:
      - name: app
        image: app
  expect:
    verdict: Deny
    rules: [hostPathVolumes]
    messages: ["volume root may not be a hostPath"]

# The API server itself refuses this in a Pod, but does not look into a custom kind's template.
- name: an unmasked /proc
  object:
    apiVersion: kubeflow.org/v1
    kind: PyTorchJob
    metadata: {name: a}
    spec:
      pytorchReplicaSpecs:
        Master:
          template:
            spec:
              containers:
              - name: app
                image: app
                securityContext: {procMount: Unmasked}
  expect:
    verdict: Deny
    rules: [procMount]
    messages: ["container app may not unmask /proc"]

- name: an unmasked /proc in a user namespace
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      hostUsers: false
      containers:
      - name: app
        image: app
        securityContext: {procMount: Unmasked}
  expect: {verdict: Allow}

- name: seccomp turned off
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      securityContext: {seccompProfile: {type: Unconfined}}
      containers:
      - name: app
        image: app
  expect:
    verdict: Deny
    rules: [seccompProfile_baseline]
    messages: ["the pod may not turn seccomp off"]

- name: an older pod can still be labelled
  oldObject:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers:
      - name: app
        image: app
        securityContext: {privileged: true}
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a, labels: {edited: "yes"}}
    spec:
      containers:
      - name: app
        image: app
        securityContext: {privileged: true}
  expect:
    verdict: Warn
    rules: [privileged]

- name: or annotated
  oldObject:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app, securityContext: {appArmorProfile: {type: Unconfined}}}]
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a, annotations: {edited: "yes"}}
    spec:
      containers: [{name: app, image: app, securityContext: {appArmorProfile: {type: Unconfined}}}]
  expect:
    verdict: Warn
    rules: [appArmorProfile]

- name: but cannot get another image
  oldObject:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers:
      - name: app
        image: app
        securityContext: {privileged: true}
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers:
      - name: app
        image: other
        securityContext: {privileged: true}
  expect:
    verdict: Deny
    rules: [privileged]
