package reserve

import (
	"fmt"
	"strings"
)

func zoneAndQuota(p pool) {
	p.apply(fmt.Sprintf(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s}, provisioner: example.com/disk,
 volumeBindingMode: WaitForFirstConsumer, allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [b]}]}]}`, p.name))
	scratch := fmt.Sprintf(`restartPolicy: Never, volumes: [{name: s, ephemeral: {volumeClaimTemplate: {spec: {
 storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]`, p.name)
	p.apply(strings.Replace(p.job("scratch", 1), "restartPolicy: Never", scratch, 1))
	p.awaitEvent("Job scratch", "WaitingForCapacity", "0 of 1 pods placed", "node affinity")
	p.kubectl("", "label", "node", p.name+"-0", "zone=b")
	p.awaitEvent("Pod scratch-", "HandedOver")

	p.kubectl("", "create", "quota", "gpus", "--hard=requests.nvidia.com/gpu=0")
	template, pr := workers(p.name, 4)
	p.Create(template)
	p.Create(pr)
	p.awaitEvent("ProvisioningRequest train", "ExceedsQuota", "allows 0 of requests.nvidia.com/gpu, and the request needs 32")
}
