package main

func (d *demo) exportLine() string {
	return "export KUBECONFIG=" + shellWords(fromRoot(d.cluster.Kubeconfig))
}

// suggest prints commands with no prompt, so that they can be pasted as one block.
func (d *demo) suggest() {
	const proxyURL = `bin/kubectl get -n team-a secret/crawler-proxy -o go-template='{{.data.HTTP_PROXY | base64decode}}'`
	d.out.heading("Things to try, in another terminal at the root of the repository")
	for _, line := range []string{
		d.exportLine(),
		"bin/kubectl get usher -A",
		"bin/kubectl describe -n team-a provreq/training",
		"bin/kubectl describe -n team-a job/finetune",
		"bin/kubectl explain policy.spec.defaults",
		"bin/kubectl apply -f config/refused-samples/proxy-invalid.yaml",
		// Many machines list loopback in NO_PROXY, and curl would then go around the proxy.
		`curl -sS --noproxy '' --proxy "$(` + proxyURL + `)" ` + d.site.URL,
	} {
		d.out.text("%s", line)
	}
	d.out.heading("The demo is up. Press Ctrl-C to stop it.")
	d.out.text("Its nodes have no kubelet, so pods are scheduled but stay Pending. The logs are in %s.", fromRoot(d.dir))
}
