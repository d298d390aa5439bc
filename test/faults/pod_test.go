package faults

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// pod does a kubelet's part: it runs a pod's arguments and environment in the image's file system,
// with a token of its account. Only the addresses differ, since all pods share the loopback interface.
type pod struct {
	*controlplane.Process
	in                       *installation
	spec                     *corev1.PodSpec
	name                     string
	webhook, health, metrics string
}

func (in *installation) startPod(spec *corev1.PodSpec) *pod {
	in.Helper()
	p, container := &pod{in: in, spec: spec}, spec.Containers[0]
	for _, address := range []*string{&p.webhook, &p.health, &p.metrics} {
		port, err := controlplane.FreePort()
		in.must(err)
		*address = fmt.Sprint("127.0.0.1:", port)
	}
	p.name = spec.ServiceAccountName + "-" + strings.ToLower(rand.Text()[:5])
	var err error
	p.Process, err = controlplane.StartProcess(p.command())
	in.must(err)
	in.Cleanup(func() {
		if p.Kill(); in.Failed() {
			lines := strings.Split(p.Output(), "\n")
			in.Logf("the log of %s ends:\n%s", spec.ServiceAccountName, strings.Join(lines[max(0, len(lines)-15):], "\n"))
		}
	})
	if spec.ServiceAccountName == "usher-webhooks" {
		go p.keepEndpoint(container.ReadinessProbe)
	}
	return p
}

func (p *pod) command() controlplane.Command {
	in, container := p.in, p.spec.Containers[0]
	command := controlplane.Command{
		Log:  filepath.Join(in.dir, p.name+".log"),
		Args: append(container.DeepCopy().Args, "--webhook-address", p.webhook, "--health-address", p.health, "--metrics-address", p.metrics),
	}
	for _, variable := range container.Env {
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.name" {
			variable.Value = p.name
		}
		command.Env = append(command.Env, variable.Name+"="+variable.Value)
	}
	kubeconfig := "/var/run/kubeconfig"
	if credentials := in.kubeconfigOf(p.spec.ServiceAccountName); strings.HasSuffix(container.Image, ":"+lastRelease) {
		release, err := releaseDir()
		in.must(err)
		command.Path, kubeconfig = filepath.Join(release, "usher"), in.write(p.name+".kubeconfig", string(credentials))
	} else {
		command.Args = append(command.Args, harness.StayOnLoopback)
		mounted := p.configMapFiles()
		mounted[kubeconfig] = credentials
		command.Path, command.Container = in.newContainer(mounted)
	}
	command.Env = append(command.Env, "KUBECONFIG="+kubeconfig)
	return command
}

// configMapFiles has the content of the pod's ConfigMap volumes, by path.
func (p *pod) configMapFiles() map[string][]byte {
	files := map[string][]byte{}
	for _, mount := range p.spec.Containers[0].VolumeMounts {
		for _, volume := range p.spec.Volumes {
			if volume.Name != mount.Name || volume.ConfigMap == nil {
				continue
			}
			var source corev1.ConfigMap
			p.in.must(p.in.Client.Get(p.in.Context(), client.ObjectKey{Namespace: p.in.namespace, Name: volume.ConfigMap.Name}, &source))
			for key, content := range source.Data {
				files[filepath.Join(mount.MountPath, key)] = []byte(content)
			}
		}
	}
	return files
}

func (in *installation) tokenOf(namespace, account string) string {
	return strings.TrimSpace(in.Run(in, "", "create", "token", account, "--namespace", namespace, "--duration", "1h"))
}

func (in *installation) kubeconfigOf(account string) []byte {
	config, err := clientcmd.LoadFromFile(in.Kubeconfig)
	in.must(err)
	config.AuthInfos = map[string]*clientcmdapi.AuthInfo{config.Contexts[config.CurrentContext].AuthInfo: {Token: in.tokenOf(in.namespace, account)}}
	content, err := clientcmd.Write(*config)
	in.must(err)
	return content
}

// keepEndpoint has the Service follow the pod's readiness probe, until the process exits.
func (p *pod) keepEndpoint(probe *corev1.Probe) {
	ticker := time.NewTicker(time.Duration(probe.PeriodSeconds) * time.Second)
	defer ticker.Stop()
	for failures := int32(0); ; {
		select {
		case <-p.Done():
			p.in.service.set(p.webhook, false)
			return
		case <-ticker.C:
		}
		ctx, cancel := context.WithTimeout(context.Background(), time.Duration(probe.TimeoutSeconds)*time.Second)
		_, err := harness.Fetch(ctx, "http://"+p.health+probe.HTTPGet.Path)
		if cancel(); err == nil {
			failures = 0
			p.in.service.set(p.webhook, true)
		} else if failures++; failures >= probe.FailureThreshold {
			p.in.service.set(p.webhook, false)
		}
	}
}

func (p *pod) awaitReady() {
	p.in.Helper()
	p.in.eventually(func(ctx context.Context) error {
		p.wantAlive()
		if _, err := harness.Fetch(ctx, "http://"+p.health+"/readyz"); err != nil {
			return err
		}
		if p.spec.ServiceAccountName == "usher-webhooks" && !p.in.service.has(p.webhook) {
			return fmt.Errorf("the Service lacks %s", p.webhook)
		}
		return nil
	})
}

func (p *pod) wantAlive() {
	p.in.Helper()
	select {
	case <-p.Done():
		p.in.Fatalf("a pod of %s has exited: %v", p.spec.ServiceAccountName, p.Wait())
	default:
	}
}

// replacement starts another pod of the same Deployment, and waits until it is ready.
func (p *pod) replacement() *pod {
	p.in.Helper()
	next := p.in.startPod(p.spec)
	next.awaitReady()
	return next
}

// terminate is the deletion of a pod. The Service hears of it a moment after the process does.
func (p *pod) terminate() {
	p.in.Helper()
	const propagation = time.Second
	defer time.AfterFunc(propagation, func() { p.in.service.drop(p.webhook) }).Stop()
	ctx, cancel := context.WithTimeout(p.in.Context(), time.Duration(*p.spec.TerminationGracePeriodSeconds)*time.Second)
	defer cancel()
	p.in.must(p.Stop(ctx))
}

// unverified is for the metrics, whose certificate a process signs itself, and for load.
var unverified = &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}

func (p *pod) scrape(token string) (status int, body string) {
	p.in.Helper()
	request, err := http.NewRequestWithContext(p.in.Context(), http.MethodGet, "https://"+p.metrics+"/metrics", nil)
	p.in.must(err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := unverified.RoundTrip(request)
	p.in.must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	p.in.must(err)
	return response.StatusCode, string(text)
}

// metricsToken belongs to an account that may read the metrics.
func (in *installation) metricsToken() string {
	in.Run(in, "", "create", "serviceaccount", "prometheus")
	in.Run(in, "", "create", "clusterrolebinding", "prometheus", "--clusterrole", "usher-metrics-reader", "--serviceaccount", "default:prometheus")
	return in.tokenOf("default", "prometheus")
}

// metric reads one series, given with any labels.
func (p *pod) metric(token, series string) (value float64) {
	p.in.Helper()
	status, body := p.scrape(token)
	_, rest, _ := strings.Cut(body, "\n"+series+" ")
	if _, err := fmt.Sscan(rest, &value); err != nil {
		p.in.Fatalf("no %s in an answer with status %d", series, status)
	}
	return value
}

// peakMemory is the most that the process has had resident, in bytes.
func (p *pod) peakMemory() int64 {
	p.in.Helper()
	bytes, err := p.Memory("VmHWM")
	p.in.must(err)
	return bytes
}
