policies: [../pod-security-restricted.yaml]

tests:
- name: a compliant pod
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: app
        image: app
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
  expect: {verdict: Allow}

- name: AppArmor turned off
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: app
        image: app
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, appArmorProfile: {type: Unconfined}}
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
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: app
        image: app
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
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
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: app
        image: app
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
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
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: app
        image: app
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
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
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}, seLinuxOptions: {type: spc_t}}
      containers:
      - name: app
        image: app
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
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
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}, sysctls: [{name: net.ipv4.tcp_rmem, value: "1"}, {name: kernel.msgmax, value: "1"}]}
      containers:
      - name: app
        image: app
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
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
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}, windowsOptions: {hostProcess: true}}
      containers:
      - name: app
        image: app
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
  expect:
    verdict: Deny
    rules: [windowsHostProcess, hostNamespaces]
    messages: ["the pod may not run as a host process"]

- name: a pod that sets nothing
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      containers: [{name: app, image: app}]
  expect:
    verdict: Deny
    rules: [allowPrivilegeEscalation, capabilities_restricted, runAsNonRoot, seccompProfile_restricted]
    messages:
    - "container app could gain privileges"
    - "container app keeps its default capabilities"
    - "container app could run as root"
    - "container app could run without seccomp"

- name: a privileged init container
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: app
        image: app
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      initContainers:
      - name: setup
        image: app
        securityContext: {privileged: true, capabilities: {drop: [ALL]}}
  expect:
    verdict: Deny
    rules: [privileged, allowPrivilegeEscalation]
    messages: ["spec.initContainers[0]: container setup may not be privileged"]

- name: an added capability
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: app
        image: app
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL], add: [NET_BIND_SERVICE, CHOWN]}}
  expect:
    verdict: Deny
    rules: [capabilities_restricted]
    messages: ["spec.containers[0]: container app adds CHOWN;"]

- name: an NFS volume
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      volumes: [{name: tmp, emptyDir: {}}, {name: data, nfs: {server: nfs.example.com, path: /}}]
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: app
        image: app
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
  expect:
    verdict: Deny
    rules: [restrictedVolumes]
    messages: ["spec.volumes[1]: volume data must be of another type"]

- name: user 0
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: app
        image: app
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, runAsUser: 0}
  expect:
    verdict: Deny
    rules: [runAsUser]
    messages: ["container app may not run as user 0"]

- name: root in a user namespace
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      hostUsers: false
      securityContext: {runAsUser: 0, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: app
        image: app
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
  expect: {verdict: Allow}

- name: an unmasked /proc, even in a user namespace
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      hostUsers: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: app
        image: app
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, procMount: Unmasked}
  expect:
    verdict: Deny
    rules: [procMount_restricted]

- name: a Windows pod needs none of the Linux settings
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: a}
    spec:
      os: {name: windows}
      securityContext: {runAsNonRoot: true}
      containers: [{name: app, image: app}]
  expect: {verdict: Allow}
