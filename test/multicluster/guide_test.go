package multicluster

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// writeAdminKubeconfig returns a kubeconfig such as people have. Its current context is the hub, the
// context east names files, and west runs a plugin.
func writeAdminKubeconfig(t *testing.T) string {
	t.Helper()
	folder, config := t.TempDir(), clientcmdapi.NewConfig()
	write := func(name string, data []byte) string {
		must(t, os.WriteFile(filepath.Join(folder, name), data, 0o600))
		return filepath.Join(folder, name)
	}
	for name, c := range map[string]*harness.Cluster{"hub": hub, "east": east, "west": west} {
		config.Clusters[name] = &clientcmdapi.Cluster{Server: c.Config.Host, CertificateAuthorityData: c.Config.CAData}
		config.AuthInfos[name] = &clientcmdapi.AuthInfo{ClientCertificateData: c.Config.CertData, ClientKeyData: c.Config.KeyData}
		config.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	}
	config.CurrentContext = "hub"
	config.Clusters["east"] = &clientcmdapi.Cluster{Server: east.Config.Host, CertificateAuthority: write("ca.crt", east.Config.CAData)}
	config.AuthInfos["east"] = &clientcmdapi.AuthInfo{ClientCertificate: write("admin.crt", east.Config.CertData), ClientKey: write("admin.key", east.Config.KeyData)}
	const apiVersion = "client.authentication.k8s.io/v1"
	credential, err := json.Marshal(map[string]any{"apiVersion": apiVersion, "kind": "ExecCredential", "status": map[string]string{
		"clientCertificateData": string(west.Config.CertData), "clientKeyData": string(west.Config.KeyData),
	}})
	must(t, err)
	config.AuthInfos["west"] = &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
		APIVersion: apiVersion, Command: "cat", Args: []string{write("credential.json", credential)}, InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
	}}
	must(t, clientcmd.WriteToFile(*config, filepath.Join(folder, "kubeconfig")))
	return filepath.Join(folder, "kubeconfig")
}

// reader is someone who follows a guide, at the root of the repository.
type reader struct {
	*testing.T
	root, kubeconfig string
	// sections are the guide's that are still to come.
	sections []string
}

func newReader(t *testing.T, page string) *reader {
	t.Helper()
	r := &reader{T: t, root: t.TempDir(), kubeconfig: writeAdminKubeconfig(t)}
	r.sections = strings.Split(string(read(t, filepath.Join(controlplane.Root(), page))), "\n## ")[1:]
	usher, err := harness.Binary()
	must(t, err)
	kubectl, err := controlplane.Binary("kubectl")
	must(t, err)
	for name, target := range map[string]string{"usher": usher, "kubectl": kubectl, "config": filepath.Join(controlplane.Root(), "config")} {
		must(t, os.Symlink(target, filepath.Join(r.root, name)))
	}
	return r
}

var shellBlock = regexp.MustCompile("(?ms)^```sh\n(.*?)^```$")

// follow runs the commands of the next section, which must have this heading, and returns their output.
func (r *reader) follow(heading string) (output string) {
	r.Helper()
	if len(r.sections) == 0 || !strings.HasPrefix(r.sections[0], heading+"\n") {
		r.Fatalf("the guide's next section is not %q", heading)
	}
	for _, block := range shellBlock.FindAllStringSubmatch(r.sections[0], -1) {
		output += r.run(block[1])
	}
	r.sections = r.sections[1:]
	return output
}

func (r *reader) run(commands string) string {
	r.Helper()
	shell := exec.CommandContext(r.Context(), "sh", "-ec", commands)
	shell.Dir = r.root
	shell.Env = append(shell.Environ(), "PATH="+r.root+string(os.PathListSeparator)+os.Getenv("PATH"),
		"KUBECONFIG="+r.kubeconfig, "KUBECACHEDIR="+filepath.Join(r.root, "cache"), "KUBERC=off")
	output, err := shell.CombinedOutput()
	if err != nil {
		r.Fatalf("%s\n%v:\n%s", commands, err, output)
	}
	return string(output)
}

// addGPUNode adds a node with eight devices of a resource, until the test ends.
func addGPUNode(t *testing.T, member *harness.Cluster, name string, gpu corev1.ResourceName, labels map[string]string) {
	t.Helper()
	must(t, member.AddNode(t.Context(), name, corev1.ResourceList{gpu: resource.MustParse("8")}, labels))
	t.Cleanup(func() {
		must(t, member.Client.Delete(context.Background(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	})
}

// awaitDevices waits for a member's numbers of a class, given as "free/total, most on a node", or "none".
func awaitDevices(t *testing.T, member, class, want string) *v1alpha1.MemberCluster {
	t.Helper()
	var cluster v1alpha1.MemberCluster
	controlplane.Eventually(t, func() error {
		cluster = v1alpha1.MemberCluster{}
		must(t, hub.Client.Get(t.Context(), client.ObjectKey{Name: member}, &cluster))
		got := "none"
		for _, c := range cluster.Status.GPUClasses {
			if c.Name == class {
				got = fmt.Sprintf("%d/%d, %d", c.Free, c.Total, c.MaxFreePerNode)
			}
		}
		if got != want {
			return fmt.Errorf("%s has %s of %s, want %s: %+v", member, got, class, want, cluster.Status)
		}
		return nil
	})
	return &cluster
}

// The guide has fixed names, so this does not run in parallel, and takes its GPUClass away again.
func TestTheGuide(t *testing.T) {
	controlplane.UseShared(t)
	h100 := map[string]string{"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"}
	addGPUNode(t, east, "guide", "nvidia.com/gpu", h100)
	addGPUNode(t, west, "guide", "nvidia.com/gpu", h100)
	t.Cleanup(func() {
		for _, object := range []client.Object{
			&v1alpha1.Work{ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: "evaluation"}},
			&v1alpha1.GPUClass{ObjectMeta: metav1.ObjectMeta{Name: "h100"}}, &v1alpha1.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: "west"}},
		} {
			must(t, client.IgnoreNotFound(hub.Client.Delete(context.Background(), object)))
		}
	})
	r := newReader(t, "docs/guides/member-clusters.md")

	harness.Contains(t, r.follow("Join a member"), "MemberCluster east is Ready", "spec.cluster: east in the namespace team-a")
	awaitDevices(t, "east", "h100", "8/8, 8")
	harness.Contains(t, r.follow("Run a Job"), "\nMEMBER ", "\ntraining  east")
	// The member's own controllers have made the pod, and found it a node.
	if got := awaitDevices(t, "east", "h100", "0/8, 0").Status.Summary; got != "h100 0/8" {
		t.Errorf("the summary is %q", got)
	}
	harness.Contains(t, r.run("usher why work/training -n team-a"), "Waits for the member east")
	harness.Contains(t, r.follow("Add a team or a kind"), "created RoleBinding team-b/", "team-a or team-b")

	r.follow("Join through GitOps")
	awaitDevices(t, "west", "h100", "8/8, 8")
	harness.Contains(t, string(read(t, filepath.Join(r.root, "west-hub.yaml"))), "#   usher join west --member-context west --secret-only\n")
	harness.Lacks(t, r.run("usher join west --member-context west"), "created", "updated")

	// east is full.
	harness.Contains(t, r.follow("Let Usher choose the member"), "\nevaluation   west")
	awaitDevices(t, "west", "h100", "6/8, 6")

	harness.Contains(t, r.follow("Replace the token"), "updated Secret usher-system/member-east", "is Ready")
	r.follow("Let go of a lost member")
	r.follow("Remove a member")
	harness.Lacks(t, east.Run(t, "", "get", "clusterroles,clusterrolebindings,rolebindings,secrets", "-A", "-o", "name"), ":east", "east-token")
	harness.Contains(t, east.Run(t, "", "get", "jobs", "-n", "team-a"), "train")
	if len(r.sections) > 0 {
		t.Errorf("no test follows %.40q", r.sections[0])
	}
}
