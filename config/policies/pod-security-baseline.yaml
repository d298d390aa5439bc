# The baseline Pod Security Standard of Kubernetes 1.37. Each rule has the name of the check in
# k8s.io/pod-security-admission that it matches. Where forEach has spec, the rule is about the pod as well as its containers.
#
# It needs no edit. To depart from the standard, edit capabilities, sysctls or seLinuxTypes.
apiVersion: usher.dev/v1alpha1
kind: Policy
metadata:
  name: pod-security-baseline
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}

  variables:
  - name: capabilities # that a container may add
    expression: >-
      ['AUDIT_WRITE', 'CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'MKNOD', 'NET_BIND_SERVICE', 'SETFCAP',
      'SETGID', 'SETPCAP', 'SETUID', 'SYS_CHROOT']
  - name: sysctls
    expression: >-
      ['kernel.shm_rmid_forced', 'net.ipv4.ip_local_port_range', 'net.ipv4.ip_local_reserved_ports',
      'net.ipv4.ip_unprivileged_port_start', 'net.ipv4.ping_group_range', 'net.ipv4.tcp_fin_timeout',
      'net.ipv4.tcp_keepalive_intvl', 'net.ipv4.tcp_keepalive_probes', 'net.ipv4.tcp_keepalive_time',
      'net.ipv4.tcp_notsent_lowat', 'net.ipv4.tcp_rmem', 'net.ipv4.tcp_slow_start_after_idle',
      'net.ipv4.tcp_syncookies', 'net.ipv4.tcp_wmem']
  - name: seLinuxTypes
    expression: "['container_t', 'container_engine_t', 'container_init_t', 'container_kvm_t']"

  - name: profiles # the types of seccomp and AppArmor profile that confine
    expression: "['RuntimeDefault', 'Localhost']"
  - name: userNamespace
    expression: "!object.spec.?hostUsers.orValue(true)"

  validations:
  # It reads the AppArmor annotations by name, so that a pod which already breaks it can still get others.
  - name: appArmorProfile
    forEach: [spec, "spec.containers[*]", "spec.initContainers[*]", "spec.ephemeralContainers[*]"]
    expression: |-
      item.?securityContext.?appArmorProfile.?type.orValue('Localhost') in variables.profiles &&
      (has(item.containers) || [?object.metadata.?annotations[?('container.apparmor.security.beta.kubernetes.io/' + item.name)]]
        .all(profile, profile in ['', 'runtime/default'] || profile.startsWith('localhost/')))
    messageExpression: |-
      (has(item.containers) ? 'the pod' : 'container ' + item.name) + ' may not turn AppArmor off; ' +
      'in securityContext and in the annotation, remove the profile, or use the runtime default or a localhost one'

  - name: capabilities_baseline
    forEach: ["spec.containers[*]", "spec.initContainers[*]", "spec.ephemeralContainers[*]"]
    expression: item.?securityContext.?capabilities.?add.orValue([]).all(a, a in variables.capabilities)
    messageExpression: |-
      'container ' + item.name + ' adds ' + item.securityContext.capabilities.add.filter(a, !(a in variables.capabilities)).join(', ') +
      '; remove each from securityContext.capabilities.add'

  - name: hostNamespaces
    fieldPath: spec
    expression: >-
      !object.spec.?hostNetwork.orValue(false) && !object.spec.?hostPID.orValue(false) && !object.spec.?hostIPC.orValue(false)
    messageExpression: |-
      'the pod may not share namespaces with its node; remove ' + (
        (object.spec.?hostNetwork.orValue(false) ? ['hostNetwork'] : []) +
        (object.spec.?hostPID.orValue(false) ? ['hostPID'] : []) +
        (object.spec.?hostIPC.orValue(false) ? ['hostIPC'] : [])).join(', ')

  - name: hostPathVolumes
    forEach: ["spec.volumes[*]"]
    expression: |-
      !has(item.hostPath)
    messageExpression: |-
      'volume ' + item.name + ' may not be a hostPath; use another type, such as emptyDir or persistentVolumeClaim'

  - name: hostPorts
    forEach: ["spec.containers[*]", "spec.initContainers[*]", "spec.ephemeralContainers[*]"]
    expression: |-
      !has(item.ports) || item.ports.all(p, p.?hostPort.orValue(0) == 0)
    messageExpression: |-
      'container ' + item.name + ' takes ' + item.ports.filter(p, p.?hostPort.orValue(0) != 0).map(p, 'port ' + string(p.hostPort)).join(', ') +
      ' of its node; remove hostPort and use a Service'

  - name: hostProbesAndHostLifecycle
    forEach: ["spec.containers[*]", "spec.initContainers[*]", "spec.ephemeralContainers[*]"]
    expression: |-
      [?item.?livenessProbe, ?item.?readinessProbe, ?item.?startupProbe].all(probe,
        probe.?httpGet.?host.orValue('') == '' && probe.?tcpSocket.?host.orValue('') == '') &&
      (!has(item.lifecycle) || [?item.lifecycle.?postStart, ?item.lifecycle.?preStop].all(hook,
        hook.?httpGet.?host.orValue('') == '' && hook.?tcpSocket.?host.orValue('') == ''))
    messageExpression: |-
      'container ' + item.name + ' may not aim a probe or a lifecycle hook at another host; remove host from httpGet and tcpSocket'

  - name: privileged
    forEach: ["spec.containers[*]", "spec.initContainers[*]", "spec.ephemeralContainers[*]"]
    expression: |-
      !item.?securityContext.?privileged.orValue(false)
    messageExpression: |-
      'container ' + item.name + ' may not be privileged; remove securityContext.privileged'

  - name: procMount
    forEach: ["spec.containers[*]", "spec.initContainers[*]", "spec.ephemeralContainers[*]"]
    expression: item.?securityContext.?procMount.orValue('Default') == 'Default' || variables.userNamespace
    messageExpression: |-
      'container ' + item.name + ' may not unmask /proc; remove securityContext.procMount, or set hostUsers: false on the pod'

  - name: seccompProfile_baseline
    forEach: [spec, "spec.containers[*]", "spec.initContainers[*]", "spec.ephemeralContainers[*]"]
    expression: item.?securityContext.?seccompProfile.?type.orValue('Localhost') in variables.profiles
    messageExpression: |-
      (has(item.containers) ? 'the pod' : 'container ' + item.name) +
      ' may not turn seccomp off; set securityContext.seccompProfile.type to RuntimeDefault or Localhost'

  - name: seLinuxOptions
    forEach: [spec, "spec.containers[*]", "spec.initContainers[*]", "spec.ephemeralContainers[*]"]
    expression: |-
      item.?securityContext.?seLinuxOptions.optMap(o,
        o.?user.orValue('') == '' && o.?role.orValue('') == '' &&
        (o.?type.orValue('') == '' || o.type in variables.seLinuxTypes)).orValue(true)
    messageExpression: |-
      (has(item.containers) ? 'the pod' : 'container ' + item.name) +
      ' may not have these securityContext.seLinuxOptions; remove user and role, and use no type or one of: ' +
      variables.seLinuxTypes.join(', ')

  - name: sysctls
    forEach: ["spec.securityContext.sysctls[*]"]
    expression: item.name in variables.sysctls
    messageExpression: |-
      'only safe sysctls may be set; remove ' + item.name

  - name: windowsHostProcess
    forEach: [spec, "spec.containers[*]", "spec.initContainers[*]", "spec.ephemeralContainers[*]"]
    expression: |-
      !item.?securityContext.?windowsOptions.?hostProcess.orValue(false)
    messageExpression: |-
      (has(item.containers) ? 'the pod' : 'container ' + item.name) +
      ' may not run as a host process; remove securityContext.windowsOptions.hostProcess'
