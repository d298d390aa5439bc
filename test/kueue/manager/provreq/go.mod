// Kueue imports the ProvisioningRequest types by this name. The one package here links to internal/kube/provreq/v1.
module k8s.io/autoscaler/cluster-autoscaler/apis

go 1.26
