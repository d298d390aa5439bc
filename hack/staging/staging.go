//go:build staging

// Package staging keeps every one of Kubernetes' staging modules in go.mod. k8s.io/kubernetes requires
// them at v0.0.0, which does not exist, so each needs a real version here. Without an import, go mod tidy
// would drop the ones that Usher does not use, and go list -m all would fail. Nothing builds this file.
package staging

import (
	_ "k8s.io/cli-runtime/pkg/printers"
	_ "k8s.io/cloud-provider/api"
	_ "k8s.io/cluster-bootstrap/token/api"
	_ "k8s.io/code-generator/pkg/util"
	_ "k8s.io/controller-manager/config"
	_ "k8s.io/cri-api/pkg/apis"
	_ "k8s.io/cri-client/pkg/util"
	_ "k8s.io/cri-streaming/pkg/streaming/portforward"
	_ "k8s.io/csi-translation-lib/plugins"
	_ "k8s.io/endpointslice/util"
	_ "k8s.io/externaljwt/apis/v1"
	_ "k8s.io/kms/apis/v2"
	_ "k8s.io/kube-aggregator/pkg/apis/apiregistration"
	_ "k8s.io/kube-controller-manager/config/v1alpha1"
	_ "k8s.io/kube-proxy/config/v1alpha1"
	_ "k8s.io/kube-scheduler/config/v1"
	_ "k8s.io/kubectl/pkg/util/qos"
	_ "k8s.io/kubelet/pkg/apis"
	_ "k8s.io/kubernetes/pkg/api/legacyscheme"
	_ "k8s.io/metrics/pkg/apis/metrics"
	_ "k8s.io/mount-utils"
	_ "k8s.io/sample-apiserver/pkg/apis/wardle"
)
