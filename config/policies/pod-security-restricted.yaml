# The restricted Pod Security Standard of Kubernetes 1.37, complete on its own. Each rule has the name of the check in
# k8s.io/pod-security-admission that it matches, and uses only what a ValidatingAdmissionPolicy has too.
#
# It needs no edit. To depart from the standard, edit capabilities, sysctls or seLinuxTypes.
apiVersion: usher.dev/v1alpha1
kind: Policy
metadata:
  name: pod-security-restricted
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}

  variables:
  - name: capabilities # that a container may add
    expression: "['NET_BIND_SERVICE']"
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
  - name: containers
    expression: object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([])
  - name: scopes # the pod, which has no name here, and the containers, where they have a securityContext
    expression: ([dyn(object.spec)] + variables.containers).filter(s, has(s.securityContext))
  - name: userNamespace
    expression: "!object.spec.?hostUsers.orValue(true)"
  - name: appArmorAnnotations
    expression: |-
      variables.containers.map(c, 'container.apparmor.security.beta.kubernetes.io/' + c.name).filter(key,
        !(object.metadata.?annotations[?key].orValue('') in ['', 'runtime/default']) &&
        !object.metadata.annotations[key].startsWith('localhost/'))
  - name: probingHosts
    expression: |-
      variables.containers.filter(c,
        [?c.?livenessProbe, ?c.?readinessProbe, ?c.?startupProbe].exists(probe,
          probe.?httpGet.?host.orValue('') != '' || probe.?tcpSocket.?host.orValue('') != '') ||
        has(c.lifecycle) && [?c.lifecycle.?postStart, ?c.lifecycle.?preStop].exists(hook,
          hook.?httpGet.?host.orValue('') != '' || hook.?tcpSocket.?host.orValue('') != ''))
  - name: customSELinux
    expression: |-
      variables.scopes.filter(s, s.securityContext.?seLinuxOptions.optMap(o,
        o.?user.orValue('') != '' || o.?role.orValue('') != '' ||
        o.?type.orValue('') != '' && !(o.type in variables.seLinuxTypes)).orValue(false))
  - name: otherVolumes
    expression: |-
      object.spec.?volumes.orValue([]).filter(v, !(
        has(v.projected) || has(v.configMap) || has(v.secret) || has(v.emptyDir) || has(v.persistentVolumeClaim) ||
        has(v.csi) || has(v.downwardAPI) || has(v.ephemeral) || has(v.image)))
  - name: windows
    expression: object.spec.?os.?name.orValue('') == 'windows'
  - name: podNonRoot
    expression: object.spec.?securityContext.?runAsNonRoot.orValue(false)
  - name: podSeccomp
    expression: object.spec.?securityContext.?seccompProfile.?type.orValue('')

  validations:
  - name: allowPrivilegeEscalation
    fieldPath: spec
    expression: >-
      variables.windows || variables.containers.all(c, !c.?securityContext.?allowPrivilegeEscalation.orValue(true))
    messageExpression: |-
      variables.containers.filter(c, c.?securityContext.?allowPrivilegeEscalation.orValue(true))
      .map(c, 'container ' + c.name).join(', ') +
      ' could gain privileges; set securityContext.allowPrivilegeEscalation: false'

  # It reads the AppArmor annotations by name, so that a pod which already breaks it can still get others.
  - name: appArmorProfile
    fieldPath: spec
    expression: >-
      size(variables.appArmorAnnotations) == 0 &&
      variables.scopes.all(s, s.securityContext.?appArmorProfile.?type.orValue('Localhost') in variables.profiles)
    messageExpression: |-
      (variables.scopes.filter(s, !(s.securityContext.?appArmorProfile.?type.orValue('Localhost') in variables.profiles))
        .map(s, has(s.name) ? 'container ' + s.name : 'the pod') + variables.appArmorAnnotations.map(key, 'annotation ' + key)
      ).join(', ') + ' may not turn AppArmor off; remove the profile, or use the runtime default or a localhost one'

  - name: capabilities_restricted
    fieldPath: spec
    expression: |-
      variables.windows || variables.containers.all(c,
        'ALL' in c.?securityContext.?capabilities.?drop.orValue([]) &&
        c.securityContext.capabilities.?add.orValue([]).all(a, a in variables.capabilities))
    messageExpression: |-
      variables.containers.map(c, (
        ('ALL' in c.?securityContext.?capabilities.?drop.orValue([]) ? [] : ['keeps its default capabilities']) +
        c.?securityContext.?capabilities.?add.orValue([]).filter(a, !(a in variables.capabilities)).map(a, 'adds ' + a)
      ).map(fault, 'container ' + c.name + ' ' + fault).join(', ')).filter(text, text != '').join(', ') +
      '; in securityContext.capabilities, set drop: [ALL] and add at most [' + variables.capabilities.join(', ') + ']'

  - name: hostNamespaces
    fieldPath: spec
    expression: >-
      !object.spec.?hostNetwork.orValue(false) && !object.spec.?hostPID.orValue(false) && !object.spec.?hostIPC.orValue(false)
    messageExpression: |-
      'the pod may not share namespaces with its node; remove ' + (
        (object.spec.?hostNetwork.orValue(false) ? ['hostNetwork'] : []) +
        (object.spec.?hostPID.orValue(false) ? ['hostPID'] : []) +
        (object.spec.?hostIPC.orValue(false) ? ['hostIPC'] : [])).join(', ')

  - name: hostPorts
    fieldPath: spec
    expression: variables.containers.all(c, !has(c.ports) || c.ports.all(p, p.?hostPort.orValue(0) == 0))
    messageExpression: |-
      variables.containers.map(c, c.?ports.orValue([]).filter(p, p.?hostPort.orValue(0) != 0)
        .map(p, 'container ' + c.name + ' takes port ' + string(p.hostPort) + ' of its node').join(', ')
      ).filter(text, text != '').join(', ') + '; remove hostPort and use a Service'

  - name: hostProbesAndHostLifecycle
    fieldPath: spec
    expression: size(variables.probingHosts) == 0
    messageExpression: |-
      variables.probingHosts.map(c, 'container ' + c.name).join(', ') +
      ' may not aim a probe or a lifecycle hook at another host; remove host from httpGet and tcpSocket'

  - name: privileged
    fieldPath: spec
    expression: variables.containers.all(c, !c.?securityContext.?privileged.orValue(false))
    messageExpression: |-
      variables.containers.filter(c, c.?securityContext.?privileged.orValue(false))
      .map(c, 'container ' + c.name).join(', ') + ' may not be privileged; remove securityContext.privileged'

  - name: procMount_restricted
    fieldPath: spec
    expression: variables.containers.all(c, c.?securityContext.?procMount.orValue('Default') == 'Default')
    messageExpression: |-
      variables.containers.filter(c, c.?securityContext.?procMount.orValue('Default') != 'Default')
      .map(c, 'container ' + c.name).join(', ') +
      ' may not unmask /proc; remove securityContext.procMount'

  - name: restrictedVolumes
    fieldPath: spec.volumes
    expression: size(variables.otherVolumes) == 0
    messageExpression: |-
      variables.otherVolumes.map(v, 'volume ' + v.name).join(', ') + ' must be of another type; use configMap, csi, ' +
      'downwardAPI, emptyDir, ephemeral, image, persistentVolumeClaim, projected or secret'

  - name: runAsNonRoot
    fieldPath: spec
    expression: >-
      variables.userNamespace || object.spec.?securityContext.?runAsNonRoot.orValue(true) &&
      variables.containers.all(c, c.?securityContext.?runAsNonRoot.orValue(variables.podNonRoot))
    messageExpression: |-
      ((object.spec.?securityContext.?runAsNonRoot.orValue(true) ? [] : ['the pod']) +
        variables.containers.filter(c, !c.?securityContext.?runAsNonRoot.orValue(variables.podNonRoot)).map(c, 'container ' + c.name)
      ).join(', ') + ' could run as root; set securityContext.runAsNonRoot: true on the pod, and false nowhere'

  - name: runAsUser
    fieldPath: spec
    expression: variables.userNamespace || variables.scopes.all(s, s.securityContext.?runAsUser.orValue(1) != 0)
    messageExpression: |-
      variables.scopes.filter(s, s.securityContext.?runAsUser.orValue(1) == 0)
      .map(s, has(s.name) ? 'container ' + s.name : 'the pod').join(', ') +
      ' may not run as user 0; set securityContext.runAsUser to another, or remove it'

  - name: seccompProfile_restricted
    fieldPath: spec
    expression: >-
      variables.windows || (variables.podSeccomp == '' || variables.podSeccomp in variables.profiles) &&
      variables.containers.all(c, c.?securityContext.?seccompProfile.?type.orValue(variables.podSeccomp) in variables.profiles)
    messageExpression: |-
      ((variables.podSeccomp == '' || variables.podSeccomp in variables.profiles ? [] : ['the pod']) +
        variables.containers.filter(c, !(c.?securityContext.?seccompProfile.?type.orValue(variables.podSeccomp) in variables.profiles))
        .map(c, 'container ' + c.name)
      ).join(', ') + ' could run without seccomp; ' +
      'set securityContext.seccompProfile.type to RuntimeDefault or Localhost on the pod, and to Unconfined nowhere'

  - name: seLinuxOptions
    fieldPath: spec
    expression: size(variables.customSELinux) == 0
    messageExpression: |-
      variables.customSELinux.map(s, has(s.name) ? 'container ' + s.name : 'the pod').join(', ') +
      ' may not have these securityContext.seLinuxOptions; remove user and role, and use no type or one of: ' +
      variables.seLinuxTypes.join(', ')

  - name: sysctls
    fieldPath: spec.securityContext.sysctls
    expression: object.spec.?securityContext.?sysctls.orValue([]).all(s, s.name in variables.sysctls)
    messageExpression: |-
      'only safe sysctls may be set; remove ' +
      object.spec.securityContext.sysctls.filter(s, !(s.name in variables.sysctls)).map(s, s.name).join(', ')

  - name: windowsHostProcess
    fieldPath: spec
    expression: variables.scopes.all(s, !s.securityContext.?windowsOptions.?hostProcess.orValue(false))
    messageExpression: |-
      variables.scopes.filter(s, s.securityContext.?windowsOptions.?hostProcess.orValue(false))
      .map(s, has(s.name) ? 'container ' + s.name : 'the pod').join(', ') +
      ' may not run as a host process; remove securityContext.windowsOptions.hostProcess'
