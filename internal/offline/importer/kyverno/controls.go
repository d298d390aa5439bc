package kyverno

import "github.com/usher-k8s/usher/internal/offline/importer/expr"

// control is one check of the Pod Security Standards.
type control struct {
	// name is Kyverno's, and rule that of the check in k8s.io/pod-security-admission.
	name, rule, message string
	// since is the minor version of Kubernetes that added it.
	since int
	// unless, if set, is true of the pods that it does not apply to.
	unless *expr.Expr
	fields []restrictedField
}

// restrictedField is a field that a control limits.
type restrictedField struct {
	// inPod and inContainers say where path starts: at the pod's spec, at each container, or at both.
	inPod, inContainers bool
	// path has [*] for each element of a list on the way. The field itself may be a list too.
	path    string
	allowed func(value) expr.Expr
	// mayBeAbsent, if set, says when a container may leave the field out. Otherwise it always may.
	mayBeAbsent *expr.Expr
}

func oneOf(values ...string) func(value) expr.Expr {
	return func(v value) expr.Expr { return expr.OneOf(v.Value(), values...) }
}

func isTrue(v value) expr.Expr { return v.Value() }

func isFalse(v value) expr.Expr { return expr.Not(v.Value()) }

func inPod(path string, allowed func(value) expr.Expr) restrictedField {
	return restrictedField{inPod: true, path: path, allowed: allowed}
}

func inContainers(path string, allowed func(value) expr.Expr) restrictedField {
	return restrictedField{inContainers: true, path: path, allowed: allowed}
}

func inBoth(path string, allowed func(value) expr.Expr) restrictedField {
	return restrictedField{inPod: true, inContainers: true, path: path, allowed: allowed}
}

func (f restrictedField) requiredUnless(condition expr.Expr) restrictedField {
	f.mayBeAbsent = &condition
	return f
}

// upTo returns the values that the standards allow in a minor version, from those that each version added.
func upTo(minor int, added map[int][]string) (values []string) {
	for version := range min(minor, latestMinor) + 1 {
		values = append(values, added[version]...)
	}
	return values
}

var (
	safeSysctls = map[int][]string{
		0:  {"kernel.shm_rmid_forced", "net.ipv4.ip_local_port_range", "net.ipv4.ip_unprivileged_port_start", "net.ipv4.ping_group_range", "net.ipv4.tcp_syncookies"},
		27: {"net.ipv4.ip_local_reserved_ports"},
		29: {"net.ipv4.tcp_fin_timeout", "net.ipv4.tcp_keepalive_intvl", "net.ipv4.tcp_keepalive_probes", "net.ipv4.tcp_keepalive_time"},
		32: {"net.ipv4.tcp_rmem", "net.ipv4.tcp_wmem"},
		37: {"net.ipv4.tcp_notsent_lowat", "net.ipv4.tcp_slow_start_after_idle"},
	}
	seLinuxTypes        = map[int][]string{0: {"", "container_t", "container_init_t", "container_kvm_t"}, 31: {"container_engine_t"}}
	defaultCapabilities = []string{
		"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
	}
	confining = oneOf("RuntimeDefault", "Localhost")
)

func baselineControls(pod value, minor int) []control {
	var probes []restrictedField
	for _, handler := range []string{"livenessProbe", "readinessProbe", "startupProbe", "lifecycle.postStart", "lifecycle.preStop"} {
		probes = append(probes, inContainers(handler+".httpGet.host", oneOf("")), inContainers(handler+".tcpSocket.host", oneOf("")))
	}
	annotations := pod.field("metadata").field("annotations")
	appArmorAnnotations := func(value) expr.Expr {
		isConfining := expr.Matches(expr.Name(annotations.Value().Line()+"[key]"), "", "runtime/default", "localhost/*")
		return annotations.OrValue(expr.Name("{}")).All("key", expr.Or(expr.Not(expr.Matches(expr.Name("key"), "container.apparmor.security.beta.kubernetes.io/*")), isConfining))
	}
	return []control{
		{name: "AppArmor", rule: "appArmorProfile", message: "An AppArmor profile must be the runtime's default or a local one.",
			fields: []restrictedField{inBoth("securityContext.appArmorProfile.type", confining), inPod("", appArmorAnnotations)}},
		{name: "Capabilities", rule: "capabilities_baseline", message: "A container may add only the capabilities that runtimes give by default.",
			fields: []restrictedField{inContainers("securityContext.capabilities.add", oneOf(defaultCapabilities...))}},
		{name: "Host Namespaces", rule: "hostNamespaces", message: "hostNetwork, hostPID and hostIPC must not be set.",
			fields: []restrictedField{inPod("hostNetwork", isFalse), inPod("hostPID", isFalse), inPod("hostIPC", isFalse)}},
		{name: "HostPath Volumes", rule: "hostPathVolumes", message: "A volume must not be a hostPath.",
			fields: []restrictedField{inPod("volumes[*].hostPath", oneOf())}},
		{name: "Host Ports", rule: "hostPorts", message: "A container must not set a hostPort.",
			fields: []restrictedField{inContainers("ports[*].hostPort", func(v value) expr.Expr { return expr.Binary(v.Value(), "==", expr.Name("0")) })}},
		{name: "Host Probes / Lifecycle Hooks", rule: "hostProbesAndHostLifecycle", message: "A probe or a lifecycle hook must not set a host.", since: 34, fields: probes},
		{name: "Privileged Containers", rule: "privileged", message: "A container must not be privileged.",
			fields: []restrictedField{inContainers("securityContext.privileged", isFalse)}},
		{name: "/proc Mount Type", rule: "procMount", message: "procMount must be Default.",
			fields: []restrictedField{inContainers("securityContext.procMount", oneOf("Default"))}},
		{name: "Seccomp", rule: "seccompProfile_baseline", message: "A seccomp profile must be RuntimeDefault or Localhost.",
			fields: []restrictedField{inBoth("securityContext.seccompProfile.type", confining)}},
		{name: "SELinux", rule: "seLinuxOptions", message: "seLinuxOptions must have no user and no role, and only a type for containers.", fields: []restrictedField{
			inBoth("securityContext.seLinuxOptions.type", oneOf(upTo(minor, seLinuxTypes)...)),
			inBoth("securityContext.seLinuxOptions.user", oneOf("")), inBoth("securityContext.seLinuxOptions.role", oneOf("")),
		}},
		{name: "Sysctls", rule: "sysctls", message: "Only safe sysctls may be set.",
			fields: []restrictedField{inPod("securityContext.sysctls[*].name", oneOf(upTo(minor, safeSysctls)...))}},
		{name: "HostProcess", rule: "windowsHostProcess", message: "hostProcess must not be set.",
			fields: []restrictedField{inBoth("securityContext.windowsOptions.hostProcess", isFalse)}},
	}
}

func restrictedControls(pod value, minor int) []control {
	spec := pod.field("spec")
	isWindows := expr.And(expr.Bool(minor >= 25), expr.OneOf(spec.Child("os", "name").OrValue(expr.String("")), "windows"))
	isSafeVolume := func(volume value) expr.Expr {
		var types []expr.Expr
		for _, name := range []string{"configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image", "persistentVolumeClaim", "projected", "secret"} {
			types = append(types, volume.Child(name).Has())
		}
		return expr.Or(types...)
	}
	dropsAll := func(capabilities value) expr.Expr {
		return expr.Binary(expr.String("ALL"), "in", capabilities.Child("drop").OrValue(expr.List()))
	}
	return []control{
		{name: "Privilege Escalation", rule: "allowPrivilegeEscalation", message: "Each container must set allowPrivilegeEscalation: false.", unless: &isWindows,
			fields: []restrictedField{inContainers("securityContext.allowPrivilegeEscalation", isFalse).requiredUnless(expr.False)}},
		{name: "Capabilities", rule: "capabilities_restricted", message: "Each container must drop ALL capabilities, and may add only NET_BIND_SERVICE.", since: 22, unless: &isWindows,
			fields: []restrictedField{inContainers("securityContext.capabilities", dropsAll).requiredUnless(expr.False), inContainers("securityContext.capabilities.add", oneOf("NET_BIND_SERVICE"))}},
		{name: "Volume Types", rule: "restrictedVolumes", fields: []restrictedField{inPod("volumes", isSafeVolume)},
			message: "A volume must be a configMap, csi, downwardAPI, emptyDir, ephemeral, image, persistentVolumeClaim, projected or secret."},
		{name: "Running as Non-root", rule: "runAsNonRoot", message: "runAsNonRoot must be true on the pod or on each container, and false nowhere.",
			fields: []restrictedField{inBoth("securityContext.runAsNonRoot", isTrue).requiredUnless(spec.Child("securityContext", "runAsNonRoot").Has())}},
		{name: "Running as Non-root user", rule: "runAsUser", message: "runAsUser must not be 0.", since: 23,
			fields: []restrictedField{inBoth("securityContext.runAsUser", func(v value) expr.Expr { return expr.Binary(v.Value(), "!=", expr.Name("0")) })}},
		{name: "Seccomp", rule: "seccompProfile_restricted", message: "The pod or each container must have the seccomp profile RuntimeDefault or Localhost.", unless: &isWindows,
			fields: []restrictedField{inBoth("securityContext.seccompProfile.type", confining).requiredUnless(spec.Child("securityContext", "seccompProfile", "type").Has())}},
	}
}
