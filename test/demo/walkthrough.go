package main

// walkthrough runs in order, and a step may use what an earlier one created.
var walkthrough = []step{
	{"A Policy sets defaults and limits for the teams' GPU requests", []action{
		kubectl("apply -f config/samples/namespace.yaml -f config/samples/policy.yaml"),
		kubectl("wait policy/gpu-requests --for=condition=Ready --timeout=2m"),
		kubectl("get policy/gpu-requests", "True Enforced"),
	}},
	{"A misspelt policy is refused before it can do harm", []action{
		refused("apply -f config/refused-samples/policy-misspelt.yaml",
			"spec.validations[0].expression: line 1, column 17", `did you mean "podSets"?`),
	}},
	{"A request that sets no parameters gets the policy's defaults", []action{
		kubectl("apply -f config/samples/request.yaml"),
		kubectl("get -n team-a provreq/training -o custom-columns=TEAM:.metadata.labels.team,PARAMETERS:.spec.parameters",
			"a map[BookingSeconds:3600 ValidUntilSeconds:900]"),
	}},
	{"A bad request is refused with every reason at once", []action{
		refused("apply -f config/refused-samples/request-oversized.yaml",
			"3 violations", "ValidUntilSeconds", "asks for 128 nvidia.com/gpu", "rule gpu-model"),
	}},
	{"The good request is provisioned: placeholder pods hold its 16 GPUs", []action{
		kubectl("wait -n team-a provreq/training --for=condition=Provisioned --timeout=2m"),
		kubectl("get -n usher-reservations pods -o "+
			`custom-columns=GPUS:..limits.nvidia\.com/gpu,NODE:.spec.nodeName,PLACEHOLDER:.metadata.name`,
			"8 gpu-node-", "8 gpu-node-"),
	}},
	{"A Budget counts what exists, and refuses what would go over it", []action{
		kubectl("apply -f config/samples/budget.yaml"),
		kubectl("wait budget/team-a --for=condition=Ready --timeout=2m"),
		kubectl("get budget/team-a", "nvidia.com/gpu 16/24"),
		refused("apply -f config/refused-samples/request-over-budget.yaml", "would take team-a to 32 of 24 nvidia.com/gpu", "training holds 16"),
	}},
	{"One label makes a Job a gang: Usher reserves for it, and it starts whole", []action{
		kubectl("apply -f config/samples/gang.yaml"),
		kubectl("wait -n team-a job/pretrain --for=jsonpath={.status.active}=2 --timeout=2m"),
		kubectl("wait -n team-a pods -l job-name=pretrain --for=condition=PodScheduled --timeout=2m"),
		kubectl("events -n team-a --for=job/pretrain", "The gang has a place for each of its pods"),
		runUsher("why -n team-a job/pretrain", "waits for nothing: 2 of 2 pods on nodes"),
	}},
	{"A plain Job names no request, and the Budget stops it at one of its four pods", []action{
		kubectl("apply -f config/refused-samples/job-over-budget.yaml",
			"Warning", "some pods will wait for room", "36 of 24 nvidia.com/gpu", "job.batch/finetune created"),
		kubectl("wait -n team-a events --for=create --field-selector=reason=FailedCreate --timeout=2m"),
		kubectl("events -n team-a --for=job/finetune --types=Warning", "denied the request", "would take team-a to 28 of 24 nvidia.com/gpu"),
		kubectl("wait -n team-a job/finetune --for=jsonpath={.status.active}=1 --timeout=2m"),
		kubectl(`wait budget/team-a --for=jsonpath={.status.used.nvidia\.com/gpu}=24 --timeout=2m`),
		runUsher("why -n team-a job/finetune", "Waits for budget team-a", "24 of 24 nvidia.com/gpu used"),
	}},
	{"A Proxy starts, and a page is fetched through it", []action{
		kubectl("apply -f config/samples/proxy-provider.yaml -f config/samples/proxy.yaml"),
		kubectl("wait -n team-a proxy/crawler --for=condition=Ready --timeout=2m"),
		kubectl("get -n team-a proxy/crawler", "Managed local Running"),
		fetchThrough("team-a", "crawler-proxy"),
	}},
	{"A ProxyPool loses a member, and its URL goes on working", []action{
		kubectl("apply -f config/samples/proxy-pool.yaml"),
		kubectl("wait -n team-a proxypool/crawlers --for=condition=Complete --timeout=2m"),
		loseAMember("team-a", "crawlers"),
		kubectl("wait -n team-a proxypool/crawlers --for=condition=Complete --timeout=2m"),
		kubectl("get -n team-a proxypool/crawlers", "crawlers 3 3 3 0 True UpToDate"),
	}},
	{"A GPUClass counts the free devices, and usher status shows it all", []action{
		kubectl("apply -f config/samples/gpuclass.yaml"),
		kubectl("wait gpuclass/h100 --for=jsonpath={.status.free}=16 --timeout=2m"),
		runUsher("status -n team-a", "24 of 24", "ProvisioningRequest training h100 16 0 16 0", "Job finetune h100 4 4 0 0", "Job pretrain h100 4 4 0 0",
			"h100", "24 of 40", "training", "Provisioned", "crawlers", "3/3", "Serving", "crawler", "Running"),
	}},
}
