# Recorded; do not edit. Its keys and passwords are throwaway ones. See ../../README.md.
objects:
  /registry/autoscaling.x-k8s.io/provisioningrequests/team/spare:
    apiVersion: autoscaling.x-k8s.io/v1
    kind: ProvisioningRequest
    metadata:
      annotations:
        usher.dev/defaulted: '["metadata.labels.team","spec.parameters.BookingSeconds"]'
        usher.dev/demand: '{"resources":{"cpu":"1500m","nvidia.com/gpu":"8","pods":"1"},"templates":{"trainer":"aef3fe8b165e14787a7dcf20fb018822"}}'
      creationTimestamp: "2026-12-30T06:39:45Z"
      generation: 1
      labels:
        team: a
      managedFields:
      - apiVersion: autoscaling.x-k8s.io/v1
        fieldsType: FieldsV1
        fieldsV1:
          f:spec:
            .: {}
            f:podSets: {}
            f:provisioningClassName: {}
        manager: kubectl-create
        operation: Update
        time: "2026-12-30T06:39:45Z"
      name: spare
      namespace: team
      resourceVersion: "300"
      uid: bddb5b4b-3c02-43b5-8c31-e3007b9165af
    spec:
      parameters:
        BookingSeconds: "3600"
      podSets:
      - count: 1
        podTemplateRef:
          name: trainer
      provisioningClassName: check-capacity.autoscaling.x-k8s.io
  /registry/autoscaling.x-k8s.io/provisioningrequests/team/training:
    apiVersion: autoscaling.x-k8s.io/v1
    kind: ProvisioningRequest
    metadata:
      annotations:
        usher.dev/defaulted: '["metadata.labels.team","spec.parameters.BookingSeconds"]'
        usher.dev/demand: '{"resources":{"cpu":"4500m","nvidia.com/gpu":"24","pods":"3"},"templates":{"trainer":"aef3fe8b165e14787a7dcf20fb018822"}}'
      creationTimestamp: "2026-12-30T06:39:45Z"
      generation: 1
      labels:
        team: a
      managedFields:
      - apiVersion: autoscaling.x-k8s.io/v1
        fieldsType: FieldsV1
        fieldsV1:
          f:spec:
            .: {}
            f:podSets: {}
            f:provisioningClassName: {}
        manager: kubectl-create
        operation: Update
        time: "2026-12-30T06:39:45Z"
      - apiVersion: autoscaling.x-k8s.io/v1
        fieldsType: FieldsV1
        fieldsV1:
          f:status:
            .: {}
            f:conditions:
              .: {}
              k:{"type":"Accepted"}:
                .: {}
                f:lastTransitionTime: {}
                f:message: {}
                f:observedGeneration: {}
                f:reason: {}
                f:status: {}
                f:type: {}
              k:{"type":"Provisioned"}:
                .: {}
                f:lastTransitionTime: {}
                f:message: {}
                f:observedGeneration: {}
                f:reason: {}
                f:status: {}
                f:type: {}
            f:provisioningClassDetails:
              .: {}
              f:HandedOverPods: {}
              f:HandedOverSlots: {}
              f:PlacedPods: {}
              f:RequestedPods: {}
              f:TemplateHash: {}
        manager: usher
        operation: Update
        subresource: status
        time: "2026-12-30T06:39:54Z"
      name: training
      namespace: team
      resourceVersion: "356"
      uid: fed2703b-1ff0-4b26-bfe9-ab3f111f16e6
    spec:
      parameters:
        BookingSeconds: "3600"
      podSets:
      - count: 3
        podTemplateRef:
          name: trainer
      provisioningClassName: reserve.usher.dev
    status:
      conditions:
      - lastTransitionTime: "2026-12-30T06:39:45Z"
        message: Usher is reserving capacity with placeholder pods
        observedGeneration: 1
        reason: Accepted
        status: "True"
        type: Accepted
      - lastTransitionTime: "2026-12-30T06:39:46Z"
        message: 3 of 3 pods placed, 1 handed over
        observedGeneration: 1
        reason: CapacityReserved
        status: "True"
        type: Provisioned
      provisioningClassDetails:
        HandedOverPods: "1"
        HandedOverSlots: "1"
        PlacedPods: "3"
        RequestedPods: "3"
        TemplateHash: 8881aa65eb8f8a658a32f407e02bebd2
  /registry/configmaps/team/unowned:
    apiVersion: v1
    data:
      size: small
    kind: ConfigMap
    metadata:
      creationTimestamp: "2026-12-30T06:39:37Z"
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:data:
            .: {}
            f:size: {}
        manager: kubectl-create
        operation: Update
        time: "2026-12-30T06:39:37Z"
      name: unowned
      namespace: team
      resourceVersion: "258"
      uid: 0ae9b0c5-90cf-4911-9280-24c5f261ff5a
  /registry/minions/gpu-0:
    apiVersion: v1
    kind: Node
    metadata:
      creationTimestamp: "2026-12-30T06:39:34Z"
      labels:
        kubernetes.io/hostname: gpu-0
        model: h100
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:labels:
              .: {}
              f:kubernetes.io/hostname: {}
              f:model: {}
        manager: upgrade.test
        operation: Update
        time: "2026-12-30T06:39:34Z"
      name: gpu-0
      resourceVersion: "252"
      uid: f46957c5-d9a1-443c-a3af-ed9c216b12cf
    spec: {}
    status:
      allocatable:
        cpu: "8"
        nvidia.com/gpu: "8"
        pods: "110"
      capacity:
        cpu: "8"
        nvidia.com/gpu: "8"
        pods: "110"
      conditions:
      - lastHeartbeatTime: "2026-12-30T06:39:34Z"
        lastTransitionTime: "2026-12-30T06:39:34Z"
        reason: Simulated
        status: "True"
        type: Ready
      daemonEndpoints:
        kubeletEndpoint:
          Port: 0
      nodeInfo:
        architecture: ""
        bootID: ""
        containerRuntimeVersion: ""
        kernelVersion: ""
        kubeProxyVersion: ""
        kubeletVersion: ""
        machineID: ""
        operatingSystem: ""
        osImage: ""
        systemUUID: ""
  /registry/minions/gpu-1:
    apiVersion: v1
    kind: Node
    metadata:
      creationTimestamp: "2026-12-30T06:39:34Z"
      labels:
        kubernetes.io/hostname: gpu-1
        model: h100
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:labels:
              .: {}
              f:kubernetes.io/hostname: {}
              f:model: {}
        manager: upgrade.test
        operation: Update
        time: "2026-12-30T06:39:34Z"
      name: gpu-1
      resourceVersion: "253"
      uid: 3765b609-5b77-4f50-b6b4-0ff2cd783754
    spec: {}
    status:
      allocatable:
        cpu: "8"
        nvidia.com/gpu: "8"
        pods: "110"
      capacity:
        cpu: "8"
        nvidia.com/gpu: "8"
        pods: "110"
      conditions:
      - lastHeartbeatTime: "2026-12-30T06:39:34Z"
        lastTransitionTime: "2026-12-30T06:39:34Z"
        reason: Simulated
        status: "True"
        type: Ready
      daemonEndpoints:
        kubeletEndpoint:
          Port: 0
      nodeInfo:
        architecture: ""
        bootID: ""
        containerRuntimeVersion: ""
        kernelVersion: ""
        kubeProxyVersion: ""
        kubeletVersion: ""
        machineID: ""
        operatingSystem: ""
        osImage: ""
        systemUUID: ""
  /registry/minions/gpu-2:
    apiVersion: v1
    kind: Node
    metadata:
      creationTimestamp: "2026-12-30T06:39:34Z"
      labels:
        kubernetes.io/hostname: gpu-2
        model: h100
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:labels:
              .: {}
              f:kubernetes.io/hostname: {}
              f:model: {}
        manager: upgrade.test
        operation: Update
        time: "2026-12-30T06:39:34Z"
      name: gpu-2
      resourceVersion: "254"
      uid: e6c415c5-55ec-42ff-8d51-24269f963cbc
    spec: {}
    status:
      allocatable:
        cpu: "8"
        nvidia.com/gpu: "8"
        pods: "110"
      capacity:
        cpu: "8"
        nvidia.com/gpu: "8"
        pods: "110"
      conditions:
      - lastHeartbeatTime: "2026-12-30T06:39:34Z"
        lastTransitionTime: "2026-12-30T06:39:34Z"
        reason: Simulated
        status: "True"
        type: Ready
      daemonEndpoints:
        kubeletEndpoint:
          Port: 0
      nodeInfo:
        architecture: ""
        bootID: ""
        containerRuntimeVersion: ""
        kernelVersion: ""
        kubeProxyVersion: ""
        kubeletVersion: ""
        machineID: ""
        operatingSystem: ""
        osImage: ""
        systemUUID: ""
  /registry/minions/gpu-3:
    apiVersion: v1
    kind: Node
    metadata:
      creationTimestamp: "2026-12-30T06:39:34Z"
      labels:
        kubernetes.io/hostname: gpu-3
        model: h100
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:labels:
              .: {}
              f:kubernetes.io/hostname: {}
              f:model: {}
        manager: upgrade.test
        operation: Update
        time: "2026-12-30T06:39:34Z"
      name: gpu-3
      resourceVersion: "255"
      uid: 8357c5fa-06fe-4669-88d6-c5854e73d0c5
    spec: {}
    status:
      allocatable:
        cpu: "8"
        nvidia.com/gpu: "8"
        pods: "110"
      capacity:
        cpu: "8"
        nvidia.com/gpu: "8"
        pods: "110"
      conditions:
      - lastHeartbeatTime: "2026-12-30T06:39:34Z"
        lastTransitionTime: "2026-12-30T06:39:34Z"
        reason: Simulated
        status: "True"
        type: Ready
      daemonEndpoints:
        kubeletEndpoint:
          Port: 0
      nodeInfo:
        architecture: ""
        bootID: ""
        containerRuntimeVersion: ""
        kernelVersion: ""
        kubeProxyVersion: ""
        kubeletVersion: ""
        machineID: ""
        operatingSystem: ""
        osImage: ""
        systemUUID: ""
  /registry/mutatingwebhookconfigurations/usher:
    apiVersion: admissionregistration.k8s.io/v1
    kind: MutatingWebhookConfiguration
    metadata:
      annotations:
        usher.dev/probe: usher-probe-cbfbe60551fc606d-U47ZPDHGDYH2KSMHTCIIXCDM5D
      creationTimestamp: "2026-12-30T06:39:32Z"
      generation: 2
      labels:
        app.kubernetes.io/name: usher
      managedFields:
      - apiVersion: admissionregistration.k8s.io/v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:annotations:
              .: {}
              f:usher.dev/probe: {}
            f:labels:
              .: {}
              f:app.kubernetes.io/name: {}
          f:webhooks:
            .: {}
            k:{"name":"1089fec543.mutate.usher.dev"}:
              .: {}
              f:admissionReviewVersions: {}
              f:clientConfig:
                .: {}
                f:caBundle: {}
                f:url: {}
              f:failurePolicy: {}
              f:matchConditions:
                .: {}
                k:{"name":"judged-by-usher"}:
                  .: {}
                  f:expression: {}
                  f:name: {}
              f:matchPolicy: {}
              f:name: {}
              f:namespaceSelector: {}
              f:objectSelector: {}
              f:reinvocationPolicy: {}
              f:rules: {}
              f:sideEffects: {}
              f:timeoutSeconds: {}
            k:{"name":"c053337237.mutate.usher.dev"}:
              .: {}
              f:admissionReviewVersions: {}
              f:clientConfig:
                .: {}
                f:caBundle: {}
                f:url: {}
              f:failurePolicy: {}
              f:matchConditions:
                .: {}
                k:{"name":"judged-by-usher"}:
                  .: {}
                  f:expression: {}
                  f:name: {}
              f:matchPolicy: {}
              f:name: {}
              f:namespaceSelector: {}
              f:objectSelector: {}
              f:reinvocationPolicy: {}
              f:rules: {}
              f:sideEffects: {}
              f:timeoutSeconds: {}
            k:{"name":"ignore.mutate.usher.dev"}:
              .: {}
              f:admissionReviewVersions: {}
              f:clientConfig:
                .: {}
                f:caBundle: {}
                f:url: {}
              f:failurePolicy: {}
              f:matchConditions:
                .: {}
                k:{"name":"judged-by-usher"}:
                  .: {}
                  f:expression: {}
                  f:name: {}
              f:matchPolicy: {}
              f:name: {}
              f:namespaceSelector: {}
              f:objectSelector: {}
              f:reinvocationPolicy: {}
              f:rules: {}
              f:sideEffects: {}
              f:timeoutSeconds: {}
            k:{"name":"mutate.usher.dev"}:
              .: {}
              f:admissionReviewVersions: {}
              f:clientConfig:
                .: {}
                f:caBundle: {}
                f:url: {}
              f:failurePolicy: {}
              f:matchConditions:
                .: {}
                k:{"name":"judged-by-usher"}:
                  .: {}
                  f:expression: {}
                  f:name: {}
              f:matchPolicy: {}
              f:name: {}
              f:namespaceSelector: {}
              f:objectSelector: {}
              f:reinvocationPolicy: {}
              f:rules: {}
              f:sideEffects: {}
              f:timeoutSeconds: {}
            k:{"name":"probe.mutate.usher.dev"}:
              .: {}
              f:admissionReviewVersions: {}
              f:clientConfig:
                .: {}
                f:caBundle: {}
                f:url: {}
              f:failurePolicy: {}
              f:matchConditions:
                .: {}
                k:{"name":"is-a-probe"}:
                  .: {}
                  f:expression: {}
                  f:name: {}
              f:matchPolicy: {}
              f:name: {}
              f:namespaceSelector: {}
              f:objectSelector: {}
              f:reinvocationPolicy: {}
              f:rules: {}
              f:sideEffects: {}
              f:timeoutSeconds: {}
        manager: usher
        operation: Update
        time: "2026-12-30T06:39:39Z"
      name: usher
      resourceVersion: "269"
      uid: 7f0ce662-f226-4e41-ab55-2169528308dc
    webhooks:
    - admissionReviewVersions:
      - v1
      clientConfig:
        caBundle: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJnakNDQVNlZ0F3SUJBZ0lVU0piTThrd0V6QnE5NXloV3g2alFWSElpS1pRd0NnWUlLb1pJemowRUF3SXcKSERFYU1CZ0dBMVVFQXhNUmRYTm9aWEl0WTJFdGIzRXlaV05sYzJvd0lCY05Nall4TWpNd01EVXpPVE14V2hnUApNakl5TmpFeE1USXdOak01TXpGYU1Cd3hHakFZQmdOVkJBTVRFWFZ6YUdWeUxXTmhMVzl4TW1WalpYTnFNRmt3CkV3WUhLb1pJemowQ0FRWUlLb1pJemowREFRY0RRZ0FFY0pvS3ByOHVvVVVEZHR3RU5yZEF2aGdlR3UrTGFKbXUKTFVlTm02QXhNbmpCRDNrY1QrQWJBOEdTQkRDRGp3T1NQci9ySGs3TGdqWmJVdlEwcXJYZDRhTkZNRU13RGdZRApWUjBQQVFIL0JBUURBZ0lFTUJJR0ExVWRFd0VCL3dRSU1BWUJBZjhDQVFBd0hRWURWUjBPQkJZRUZLN3BYRndKCllydEdiY0FrVGNzZEsySDgvcmxPTUFvR0NDcUdTTTQ5QkFNQ0Ewa0FNRVlDSVFDQlJ4UjdDblpWT2JVdy9VN2QKSkRkS3NWZnc1OVNuMGdrVGlVaUZWVVQ5S3dJaEFJT012SnZIVVdyckJLcElsbVNpUU90UzJkdGRhcXRPT3BmSwptVXdmb092dQotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
        url: https://${WEBHOOK_ADDRESS}/mutate
      failurePolicy: Fail
      matchConditions:
      - expression: |-
          (((request.resource.resource in ["provisioningrequests"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["autoscaling.x-k8s.io"] && request.operation in ["CREATE", "UPDATE"] || (request.resource.resource in ["proxies"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["usher.dev"] && request.operation in ["CREATE", "UPDATE"] || (request.resource.resource in ["works"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["usher.dev"] && request.operation in ["CREATE", "UPDATE"])
           || ((request.resource.resource in ["podtemplates"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in [""] && request.operation in ["CREATE", "UPDATE"]) && (object.?template.metadata.labels[?"usher.dev/gpu-class"].hasValue()
          )
           || ((request.resource.resource in ["pods"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in [""] && request.operation in ["CREATE"]) && (object.metadata.?annotations[?"autoscaling.x-k8s.io/consume-provisioning-request"].hasValue() || object.metadata.?annotations[?"cluster-autoscaler.kubernetes.io/consume-provisioning-request"].hasValue()
          ) && (object.metadata.?annotations[?"autoscaling.x-k8s.io/provisioning-class-name"].or(object.metadata.?annotations[?"cluster-autoscaler.kubernetes.io/provisioning-class-name"]) == optional.of("reserve.usher.dev")
          ))
          && (!(request.?resource.group.orValue('') in ["admissionregistration.k8s.io", "authentication.k8s.io", "authorization.k8s.io"]
           || request.?resource.group.orValue('') + '/' + request.resource.resource in ["/nodes", "coordination.k8s.io/leases", "usher.dev/policies", "usher.dev/policyexceptions"]
           || request.?resource.group.orValue('') + '/' + request.?subResource.orValue('') in ["usher.dev/status", "/finalize"]
           || request.?namespace.orValue('') in ["kube-system", "usher-proxies", "usher-reservations", "usher-system"] && request.?resource.group.orValue('') in ["", "admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io", "apps", "authentication.k8s.io", "authorization.k8s.io", "autoscaling", "batch", "certificates.k8s.io", "coordination.k8s.io", "discovery.k8s.io", "events.k8s.io", "flowcontrol.apiserver.k8s.io", "internal.apiserver.k8s.io", "lifecycle.k8s.io", "networking.k8s.io", "node.k8s.io", "policy", "rbac.authorization.k8s.io", "resource.k8s.io", "scheduling.k8s.io", "storage.k8s.io", "storagemigration.k8s.io"]))
          && (request.operation != 'UPDATE' || oldObject == null
           || object.?metadata.labels != oldObject.?metadata.labels
           || object.?metadata.annotations != oldObject.?metadata.annotations
           || object.exists(k, k != 'metadata' && (!(k in oldObject) || object[k] != oldObject[k]))
           || oldObject.exists(k, k != 'metadata' && !(k in object)))
        name: judged-by-usher
      matchPolicy: Equivalent
      name: mutate.usher.dev
      namespaceSelector: {}
      objectSelector: {}
      reinvocationPolicy: IfNeeded
      rules:
      - apiGroups:
        - ""
        apiVersions:
        - '*'
        operations:
        - CREATE
        resources:
        - pods
        scope: '*'
      - apiGroups:
        - ""
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - podtemplates
        scope: '*'
      - apiGroups:
        - autoscaling.x-k8s.io
        apiVersions:
        - v1
        operations:
        - CREATE
        - UPDATE
        resources:
        - provisioningrequests
        scope: '*'
      - apiGroups:
        - usher.dev
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - proxies
        scope: '*'
      - apiGroups:
        - usher.dev
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - works
        scope: '*'
      sideEffects: NoneOnDryRun
      timeoutSeconds: 5
    - admissionReviewVersions:
      - v1
      clientConfig:
        caBundle: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJnakNDQVNlZ0F3SUJBZ0lVU0piTThrd0V6QnE5NXloV3g2alFWSElpS1pRd0NnWUlLb1pJemowRUF3SXcKSERFYU1CZ0dBMVVFQXhNUmRYTm9aWEl0WTJFdGIzRXlaV05sYzJvd0lCY05Nall4TWpNd01EVXpPVE14V2hnUApNakl5TmpFeE1USXdOak01TXpGYU1Cd3hHakFZQmdOVkJBTVRFWFZ6YUdWeUxXTmhMVzl4TW1WalpYTnFNRmt3CkV3WUhLb1pJemowQ0FRWUlLb1pJemowREFRY0RRZ0FFY0pvS3ByOHVvVVVEZHR3RU5yZEF2aGdlR3UrTGFKbXUKTFVlTm02QXhNbmpCRDNrY1QrQWJBOEdTQkRDRGp3T1NQci9ySGs3TGdqWmJVdlEwcXJYZDRhTkZNRU13RGdZRApWUjBQQVFIL0JBUURBZ0lFTUJJR0ExVWRFd0VCL3dRSU1BWUJBZjhDQVFBd0hRWURWUjBPQkJZRUZLN3BYRndKCllydEdiY0FrVGNzZEsySDgvcmxPTUFvR0NDcUdTTTQ5QkFNQ0Ewa0FNRVlDSVFDQlJ4UjdDblpWT2JVdy9VN2QKSkRkS3NWZnc1OVNuMGdrVGlVaUZWVVQ5S3dJaEFJT012SnZIVVdyckJLcElsbVNpUU90UzJkdGRhcXRPT3BmSwptVXdmb092dQotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
        url: https://${WEBHOOK_ADDRESS}/mutate
      failurePolicy: Fail
      matchConditions:
      - expression: |-
          (((request.resource.resource in ["pods"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in [""] && request.operation in ["CREATE", "UPDATE"]) && (object.?metadata.annotations[?"autoscaling.x-k8s.io/consume-provisioning-request"] != oldObject.?metadata.annotations[?"autoscaling.x-k8s.io/consume-provisioning-request"] || object.?metadata.annotations[?"cluster-autoscaler.kubernetes.io/consume-provisioning-request"] != oldObject.?metadata.annotations[?"cluster-autoscaler.kubernetes.io/consume-provisioning-request"] || object.?metadata.annotations[?"usher.dev/request-uid"] != oldObject.?metadata.annotations[?"usher.dev/request-uid"]
          ))
          && (!(request.?resource.group.orValue('') in ["admissionregistration.k8s.io", "authentication.k8s.io", "authorization.k8s.io"]
           || request.?resource.group.orValue('') + '/' + request.resource.resource in ["/nodes", "coordination.k8s.io/leases", "usher.dev/policies", "usher.dev/policyexceptions"]
           || request.?resource.group.orValue('') + '/' + request.?subResource.orValue('') in ["usher.dev/status", "/finalize"]
           || request.?namespace.orValue('') in ["kube-system", "usher-proxies", "usher-reservations", "usher-system"] && request.?resource.group.orValue('') in ["", "admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io", "apps", "authentication.k8s.io", "authorization.k8s.io", "autoscaling", "batch", "certificates.k8s.io", "coordination.k8s.io", "discovery.k8s.io", "events.k8s.io", "flowcontrol.apiserver.k8s.io", "internal.apiserver.k8s.io", "lifecycle.k8s.io", "networking.k8s.io", "node.k8s.io", "policy", "rbac.authorization.k8s.io", "resource.k8s.io", "scheduling.k8s.io", "storage.k8s.io", "storagemigration.k8s.io"]))
          && (request.operation != 'UPDATE' || oldObject == null
           || object.?metadata.labels != oldObject.?metadata.labels
           || object.?metadata.annotations != oldObject.?metadata.annotations
           || object.exists(k, k != 'metadata' && (!(k in oldObject) || object[k] != oldObject[k]))
           || oldObject.exists(k, k != 'metadata' && !(k in object)))
        name: judged-by-usher
      matchPolicy: Equivalent
      name: 1089fec543.mutate.usher.dev
      namespaceSelector:
        matchLabels:
          team: a
      objectSelector: {}
      reinvocationPolicy: IfNeeded
      rules:
      - apiGroups:
        - ""
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - pods
        scope: '*'
      sideEffects: NoneOnDryRun
      timeoutSeconds: 5
    - admissionReviewVersions:
      - v1
      clientConfig:
        caBundle: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJnakNDQVNlZ0F3SUJBZ0lVU0piTThrd0V6QnE5NXloV3g2alFWSElpS1pRd0NnWUlLb1pJemowRUF3SXcKSERFYU1CZ0dBMVVFQXhNUmRYTm9aWEl0WTJFdGIzRXlaV05sYzJvd0lCY05Nall4TWpNd01EVXpPVE14V2hnUApNakl5TmpFeE1USXdOak01TXpGYU1Cd3hHakFZQmdOVkJBTVRFWFZ6YUdWeUxXTmhMVzl4TW1WalpYTnFNRmt3CkV3WUhLb1pJemowQ0FRWUlLb1pJemowREFRY0RRZ0FFY0pvS3ByOHVvVVVEZHR3RU5yZEF2aGdlR3UrTGFKbXUKTFVlTm02QXhNbmpCRDNrY1QrQWJBOEdTQkRDRGp3T1NQci9ySGs3TGdqWmJVdlEwcXJYZDRhTkZNRU13RGdZRApWUjBQQVFIL0JBUURBZ0lFTUJJR0ExVWRFd0VCL3dRSU1BWUJBZjhDQVFBd0hRWURWUjBPQkJZRUZLN3BYRndKCllydEdiY0FrVGNzZEsySDgvcmxPTUFvR0NDcUdTTTQ5QkFNQ0Ewa0FNRVlDSVFDQlJ4UjdDblpWT2JVdy9VN2QKSkRkS3NWZnc1OVNuMGdrVGlVaUZWVVQ5S3dJaEFJT012SnZIVVdyckJLcElsbVNpUU90UzJkdGRhcXRPT3BmSwptVXdmb092dQotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
        url: https://${WEBHOOK_ADDRESS}/mutate
      failurePolicy: Fail
      matchConditions:
      - expression: |-
          (!(request.?resource.group.orValue('') in ["admissionregistration.k8s.io", "authentication.k8s.io", "authorization.k8s.io"]
           || request.?resource.group.orValue('') + '/' + request.resource.resource in ["/nodes", "coordination.k8s.io/leases", "usher.dev/policies", "usher.dev/policyexceptions"]
           || request.?resource.group.orValue('') + '/' + request.?subResource.orValue('') in ["usher.dev/status", "/finalize"]
           || request.?namespace.orValue('') in ["kube-system", "usher-proxies", "usher-reservations", "usher-system"] && request.?resource.group.orValue('') in ["", "admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io", "apps", "authentication.k8s.io", "authorization.k8s.io", "autoscaling", "batch", "certificates.k8s.io", "coordination.k8s.io", "discovery.k8s.io", "events.k8s.io", "flowcontrol.apiserver.k8s.io", "internal.apiserver.k8s.io", "lifecycle.k8s.io", "networking.k8s.io", "node.k8s.io", "policy", "rbac.authorization.k8s.io", "resource.k8s.io", "scheduling.k8s.io", "storage.k8s.io", "storagemigration.k8s.io"]))
          && (request.operation != 'UPDATE' || oldObject == null
           || object.?metadata.labels != oldObject.?metadata.labels
           || object.?metadata.annotations != oldObject.?metadata.annotations
           || object.exists(k, k != 'metadata' && (!(k in oldObject) || object[k] != oldObject[k]))
           || oldObject.exists(k, k != 'metadata' && !(k in object)))
        name: judged-by-usher
      matchPolicy: Equivalent
      name: c053337237.mutate.usher.dev
      namespaceSelector: {}
      objectSelector:
        matchExpressions:
        - key: usher.dev/gpu-class
          operator: Exists
      reinvocationPolicy: IfNeeded
      rules:
      - apiGroups:
        - ""
        apiVersions:
        - '*'
        operations:
        - CREATE
        resources:
        - pods
        scope: '*'
      - apiGroups:
        - ""
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - podtemplates
        scope: '*'
      sideEffects: NoneOnDryRun
      timeoutSeconds: 5
    - admissionReviewVersions:
      - v1
      clientConfig:
        caBundle: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJnakNDQVNlZ0F3SUJBZ0lVU0piTThrd0V6QnE5NXloV3g2alFWSElpS1pRd0NnWUlLb1pJemowRUF3SXcKSERFYU1CZ0dBMVVFQXhNUmRYTm9aWEl0WTJFdGIzRXlaV05sYzJvd0lCY05Nall4TWpNd01EVXpPVE14V2hnUApNakl5TmpFeE1USXdOak01TXpGYU1Cd3hHakFZQmdOVkJBTVRFWFZ6YUdWeUxXTmhMVzl4TW1WalpYTnFNRmt3CkV3WUhLb1pJemowQ0FRWUlLb1pJemowREFRY0RRZ0FFY0pvS3ByOHVvVVVEZHR3RU5yZEF2aGdlR3UrTGFKbXUKTFVlTm02QXhNbmpCRDNrY1QrQWJBOEdTQkRDRGp3T1NQci9ySGs3TGdqWmJVdlEwcXJYZDRhTkZNRU13RGdZRApWUjBQQVFIL0JBUURBZ0lFTUJJR0ExVWRFd0VCL3dRSU1BWUJBZjhDQVFBd0hRWURWUjBPQkJZRUZLN3BYRndKCllydEdiY0FrVGNzZEsySDgvcmxPTUFvR0NDcUdTTTQ5QkFNQ0Ewa0FNRVlDSVFDQlJ4UjdDblpWT2JVdy9VN2QKSkRkS3NWZnc1OVNuMGdrVGlVaUZWVVQ5S3dJaEFJT012SnZIVVdyckJLcElsbVNpUU90UzJkdGRhcXRPT3BmSwptVXdmb092dQotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
        url: https://${WEBHOOK_ADDRESS}/mutate
      failurePolicy: Ignore
      matchConditions:
      - expression: |-
          (((request.resource.resource in ["pods"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in [""] && request.operation in ["CREATE"]) && (object.metadata.?annotations[?"autoscaling.x-k8s.io/consume-provisioning-request"].hasValue() || object.metadata.?annotations[?"cluster-autoscaler.kubernetes.io/consume-provisioning-request"].hasValue()
          ) && (!object.metadata.?annotations[?"autoscaling.x-k8s.io/provisioning-class-name"].or(object.metadata.?annotations[?"cluster-autoscaler.kubernetes.io/provisioning-class-name"]).hasValue()
          ))
          && (!(request.?resource.group.orValue('') in ["admissionregistration.k8s.io", "authentication.k8s.io", "authorization.k8s.io"]
           || request.?resource.group.orValue('') + '/' + request.resource.resource in ["/nodes", "coordination.k8s.io/leases", "usher.dev/policies", "usher.dev/policyexceptions"]
           || request.?resource.group.orValue('') + '/' + request.?subResource.orValue('') in ["usher.dev/status", "/finalize"]
           || request.?namespace.orValue('') in ["kube-system", "usher-proxies", "usher-reservations", "usher-system"] && request.?resource.group.orValue('') in ["", "admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io", "apps", "authentication.k8s.io", "authorization.k8s.io", "autoscaling", "batch", "certificates.k8s.io", "coordination.k8s.io", "discovery.k8s.io", "events.k8s.io", "flowcontrol.apiserver.k8s.io", "internal.apiserver.k8s.io", "lifecycle.k8s.io", "networking.k8s.io", "node.k8s.io", "policy", "rbac.authorization.k8s.io", "resource.k8s.io", "scheduling.k8s.io", "storage.k8s.io", "storagemigration.k8s.io"]))
          && (request.operation != 'UPDATE' || oldObject == null
           || object.?metadata.labels != oldObject.?metadata.labels
           || object.?metadata.annotations != oldObject.?metadata.annotations
           || object.exists(k, k != 'metadata' && (!(k in oldObject) || object[k] != oldObject[k]))
           || oldObject.exists(k, k != 'metadata' && !(k in object)))
        name: judged-by-usher
      matchPolicy: Equivalent
      name: ignore.mutate.usher.dev
      namespaceSelector: {}
      objectSelector: {}
      reinvocationPolicy: IfNeeded
      rules:
      - apiGroups:
        - ""
        apiVersions:
        - '*'
        operations:
        - CREATE
        resources:
        - pods
        scope: '*'
      sideEffects: NoneOnDryRun
      timeoutSeconds: 5
    - admissionReviewVersions:
      - v1
      clientConfig:
        caBundle: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJnakNDQVNlZ0F3SUJBZ0lVU0piTThrd0V6QnE5NXloV3g2alFWSElpS1pRd0NnWUlLb1pJemowRUF3SXcKSERFYU1CZ0dBMVVFQXhNUmRYTm9aWEl0WTJFdGIzRXlaV05sYzJvd0lCY05Nall4TWpNd01EVXpPVE14V2hnUApNakl5TmpFeE1USXdOak01TXpGYU1Cd3hHakFZQmdOVkJBTVRFWFZ6YUdWeUxXTmhMVzl4TW1WalpYTnFNRmt3CkV3WUhLb1pJemowQ0FRWUlLb1pJemowREFRY0RRZ0FFY0pvS3ByOHVvVVVEZHR3RU5yZEF2aGdlR3UrTGFKbXUKTFVlTm02QXhNbmpCRDNrY1QrQWJBOEdTQkRDRGp3T1NQci9ySGs3TGdqWmJVdlEwcXJYZDRhTkZNRU13RGdZRApWUjBQQVFIL0JBUURBZ0lFTUJJR0ExVWRFd0VCL3dRSU1BWUJBZjhDQVFBd0hRWURWUjBPQkJZRUZLN3BYRndKCllydEdiY0FrVGNzZEsySDgvcmxPTUFvR0NDcUdTTTQ5QkFNQ0Ewa0FNRVlDSVFDQlJ4UjdDblpWT2JVdy9VN2QKSkRkS3NWZnc1OVNuMGdrVGlVaUZWVVQ5S3dJaEFJT012SnZIVVdyckJLcElsbVNpUU90UzJkdGRhcXRPT3BmSwptVXdmb092dQotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
        url: https://${WEBHOOK_ADDRESS}/probe
      failurePolicy: Fail
      matchConditions:
      - expression: request.?dryRun.orValue(false) && request.?options.fieldManager.orValue('')
          == "usher-probe-cbfbe60551fc606d-U47ZPDHGDYH2KSMHTCIIXCDM5D"
        name: is-a-probe
      matchPolicy: Equivalent
      name: probe.mutate.usher.dev
      namespaceSelector: {}
      objectSelector: {}
      reinvocationPolicy: IfNeeded
      rules:
      - apiGroups:
        - usher.dev
        apiVersions:
        - '*'
        operations:
        - UPDATE
        resources:
        - budgets/status
        - policies/status
        scope: '*'
      sideEffects: NoneOnDryRun
      timeoutSeconds: 5
  /registry/namespaces/kube-system:
    apiVersion: v1
    kind: Namespace
    metadata:
      creationTimestamp: "2026-12-30T06:39:13Z"
      labels:
        kubernetes.io/metadata.name: kube-system
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:labels:
              .: {}
              f:kubernetes.io/metadata.name: {}
        manager: kube-apiserver
        operation: Update
        time: "2026-12-30T06:39:13Z"
      name: kube-system
      resourceVersion: "3"
      uid: c60ee7e6-b8d6-44df-b49e-64e5cfaaf4d2
    spec:
      finalizers:
      - kubernetes
    status:
      phase: Active
  /registry/namespaces/team:
    apiVersion: v1
    kind: Namespace
    metadata:
      creationTimestamp: "2026-12-30T06:39:36Z"
      labels:
        kubernetes.io/metadata.name: team
        team: a
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:labels:
              .: {}
              f:kubernetes.io/metadata.name: {}
              f:team: {}
        manager: kubectl-create
        operation: Update
        time: "2026-12-30T06:39:36Z"
      name: team
      resourceVersion: "257"
      uid: a41e475d-1885-4945-b518-101fa1fc6676
    spec:
      finalizers:
      - kubernetes
    status:
      phase: Active
  /registry/namespaces/usher-reservations:
    apiVersion: v1
    kind: Namespace
    metadata:
      creationTimestamp: "2026-12-30T06:39:31Z"
      labels:
        app.kubernetes.io/managed-by: usher
        kubernetes.io/metadata.name: usher-reservations
        pod-security.kubernetes.io/enforce: privileged
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:labels:
              .: {}
              f:app.kubernetes.io/managed-by: {}
              f:kubernetes.io/metadata.name: {}
              f:pod-security.kubernetes.io/enforce: {}
        manager: usher
        operation: Update
        time: "2026-12-30T06:39:31Z"
      name: usher-reservations
      resourceVersion: "245"
      uid: 0e180f86-e4e9-449a-8385-bb1e5c36dc45
    spec:
      finalizers:
      - kubernetes
    status:
      phase: Active
  /registry/namespaces/usher-system:
    apiVersion: v1
    kind: Namespace
    metadata:
      creationTimestamp: "2026-12-30T06:39:28Z"
      labels:
        kubernetes.io/metadata.name: usher-system
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:labels:
              .: {}
              f:kubernetes.io/metadata.name: {}
        manager: upgrade.test
        operation: Update
        time: "2026-12-30T06:39:28Z"
      name: usher-system
      resourceVersion: "243"
      uid: 557cc4b7-e35f-447f-99e6-5ea95484c6d5
    spec:
      finalizers:
      - kubernetes
    status:
      phase: Active
  /registry/pods/team/first:
    apiVersion: v1
    kind: Pod
    metadata:
      annotations:
        autoscaling.x-k8s.io/consume-provisioning-request: training
        autoscaling.x-k8s.io/provisioning-class-name: reserve.usher.dev
        usher.dev/request-uid: fed2703b-1ff0-4b26-bfe9-ab3f111f16e6
      creationTimestamp: "2026-12-30T06:39:53Z"
      generation: 2
      labels:
        usher.dev/gpu-class: h100
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:annotations:
              .: {}
              f:autoscaling.x-k8s.io/consume-provisioning-request: {}
              f:autoscaling.x-k8s.io/provisioning-class-name: {}
            f:labels:
              .: {}
              f:usher.dev/gpu-class: {}
          f:spec:
            f:containers:
              k:{"name":"train"}:
                .: {}
                f:image: {}
                f:imagePullPolicy: {}
                f:name: {}
                f:resources:
                  .: {}
                  f:limits:
                    .: {}
                    f:cpu: {}
                    f:nvidia.com/gpu: {}
                  f:requests:
                    .: {}
                    f:cpu: {}
                    f:nvidia.com/gpu: {}
                f:terminationMessagePath: {}
                f:terminationMessagePolicy: {}
            f:dnsPolicy: {}
            f:enableServiceLinks: {}
            f:restartPolicy: {}
            f:schedulerName: {}
            f:securityContext: {}
            f:terminationGracePeriodSeconds: {}
        manager: kubectl-create
        operation: Update
        time: "2026-12-30T06:39:53Z"
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:status:
            f:nominatedNodeName: {}
        manager: usher
        operation: Update
        subresource: status
        time: "2026-12-30T06:39:54Z"
      name: first
      namespace: team
      resourceVersion: "353"
      uid: e9081ade-a242-4d86-84b5-89981ef4ace3
    spec:
      containers:
      - image: trainer
        imagePullPolicy: Always
        name: train
        resources:
          limits:
            cpu: 1500m
            nvidia.com/gpu: "8"
          requests:
            cpu: 1500m
            nvidia.com/gpu: "8"
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      enableServiceLinks: true
      nodeName: gpu-0
      nodeSelector:
        model: h100
      preemptionPolicy: PreemptLowerPriority
      priority: 0
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
      tolerations:
      - effect: NoExecute
        key: node.kubernetes.io/not-ready
        operator: Exists
        tolerationSeconds: 300
      - effect: NoExecute
        key: node.kubernetes.io/unreachable
        operator: Exists
        tolerationSeconds: 300
    status:
      conditions:
      - lastProbeTime: null
        lastTransitionTime: "2026-12-30T06:39:54Z"
        status: "True"
        type: PodScheduled
      phase: Pending
      qosClass: Burstable
  /registry/pods/team/second:
    apiVersion: v1
    kind: Pod
    metadata:
      annotations:
        autoscaling.x-k8s.io/consume-provisioning-request: training
        autoscaling.x-k8s.io/provisioning-class-name: reserve.usher.dev
        usher.dev/request-uid: fed2703b-1ff0-4b26-bfe9-ab3f111f16e6
      creationTimestamp: "2026-12-30T06:39:54Z"
      generation: 1
      labels:
        usher.dev/gpu-class: h100
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:annotations:
              .: {}
              f:autoscaling.x-k8s.io/consume-provisioning-request: {}
              f:autoscaling.x-k8s.io/provisioning-class-name: {}
            f:labels:
              .: {}
              f:usher.dev/gpu-class: {}
          f:spec:
            f:containers:
              k:{"name":"train"}:
                .: {}
                f:image: {}
                f:imagePullPolicy: {}
                f:name: {}
                f:resources:
                  .: {}
                  f:limits:
                    .: {}
                    f:cpu: {}
                    f:nvidia.com/gpu: {}
                  f:requests:
                    .: {}
                    f:cpu: {}
                    f:nvidia.com/gpu: {}
                f:terminationMessagePath: {}
                f:terminationMessagePolicy: {}
            f:dnsPolicy: {}
            f:enableServiceLinks: {}
            f:restartPolicy: {}
            f:schedulerName: {}
            f:schedulingGates:
              .: {}
              k:{"name":"example.com/data"}:
                .: {}
                f:name: {}
            f:securityContext: {}
            f:terminationGracePeriodSeconds: {}
        manager: kubectl-create
        operation: Update
        time: "2026-12-30T06:39:54Z"
      name: second
      namespace: team
      resourceVersion: "359"
      uid: 40724d96-04e0-4fb3-b928-de4e6f319b06
    spec:
      containers:
      - image: trainer
        imagePullPolicy: Always
        name: train
        resources:
          limits:
            cpu: 1500m
            nvidia.com/gpu: "8"
          requests:
            cpu: 1500m
            nvidia.com/gpu: "8"
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      enableServiceLinks: true
      nodeSelector:
        model: h100
      preemptionPolicy: PreemptLowerPriority
      priority: 0
      restartPolicy: Always
      schedulerName: default-scheduler
      schedulingGates:
      - name: example.com/data
      - name: usher.dev/reservation
      securityContext: {}
      terminationGracePeriodSeconds: 30
      tolerations:
      - effect: NoExecute
        key: node.kubernetes.io/not-ready
        operator: Exists
        tolerationSeconds: 300
      - effect: NoExecute
        key: node.kubernetes.io/unreachable
        operator: Exists
        tolerationSeconds: 300
    status:
      conditions:
      - lastProbeTime: null
        lastTransitionTime: "2026-12-30T06:39:54Z"
        message: Scheduling is blocked due to non-empty scheduling gates
        reason: SchedulingGated
        status: "False"
        type: PodScheduled
      phase: Pending
      qosClass: Burstable
  /registry/pods/usher-reservations/training-5787215efbd1b8a6-0-1:
    apiVersion: v1
    kind: Pod
    metadata:
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        karpenter.sh/do-not-disrupt: "true"
        usher.dev/request: team/training
      creationTimestamp: "2026-12-30T06:39:46Z"
      generation: 1
      labels:
        usher.dev/pod-set: "0"
        usher.dev/request-uid: fed2703b-1ff0-4b26-bfe9-ab3f111f16e6
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:annotations:
              .: {}
              f:cluster-autoscaler.kubernetes.io/safe-to-evict: {}
              f:karpenter.sh/do-not-disrupt: {}
              f:usher.dev/request: {}
            f:labels:
              .: {}
              f:usher.dev/pod-set: {}
              f:usher.dev/request-uid: {}
          f:spec:
            f:automountServiceAccountToken: {}
            f:containers:
              k:{"name":"placeholder"}:
                .: {}
                f:image: {}
                f:imagePullPolicy: {}
                f:name: {}
                f:resources:
                  .: {}
                  f:limits:
                    .: {}
                    f:nvidia.com/gpu: {}
                  f:requests:
                    .: {}
                    f:cpu: {}
                    f:nvidia.com/gpu: {}
                f:securityContext:
                  .: {}
                  f:allowPrivilegeEscalation: {}
                  f:capabilities:
                    .: {}
                    f:drop: {}
                  f:readOnlyRootFilesystem: {}
                f:terminationMessagePath: {}
                f:terminationMessagePolicy: {}
            f:dnsPolicy: {}
            f:enableServiceLinks: {}
            f:nodeSelector: {}
            f:preemptionPolicy: {}
            f:priorityClassName: {}
            f:restartPolicy: {}
            f:schedulerName: {}
            f:securityContext:
              .: {}
              f:runAsNonRoot: {}
              f:runAsUser: {}
              f:seccompProfile:
                .: {}
                f:type: {}
            f:terminationGracePeriodSeconds: {}
        manager: usher
        operation: Update
        time: "2026-12-30T06:39:46Z"
      name: training-5787215efbd1b8a6-0-1
      namespace: usher-reservations
      resourceVersion: "310"
      uid: 0577bf38-8725-4336-b42d-45c34a4c7e1f
    spec:
      automountServiceAccountToken: false
      containers:
      - image: registry.k8s.io/pause:3.10
        imagePullPolicy: IfNotPresent
        name: placeholder
        resources:
          limits:
            nvidia.com/gpu: "8"
          requests:
            cpu: 1500m
            nvidia.com/gpu: "8"
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      nodeName: gpu-2
      nodeSelector:
        model: h100
      preemptionPolicy: Never
      priority: 0
      priorityClassName: usher-placeholder
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext:
        runAsNonRoot: true
        runAsUser: 65535
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 0
      tolerations:
      - effect: NoExecute
        key: node.kubernetes.io/not-ready
        operator: Exists
        tolerationSeconds: 300
      - effect: NoExecute
        key: node.kubernetes.io/unreachable
        operator: Exists
        tolerationSeconds: 300
    status:
      conditions:
      - lastProbeTime: null
        lastTransitionTime: "2026-12-30T06:39:46Z"
        status: "True"
        type: PodScheduled
      phase: Pending
      qosClass: Burstable
  /registry/pods/usher-reservations/training-5787215efbd1b8a6-0-2:
    apiVersion: v1
    kind: Pod
    metadata:
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        karpenter.sh/do-not-disrupt: "true"
        usher.dev/request: team/training
      creationTimestamp: "2026-12-30T06:39:46Z"
      generation: 1
      labels:
        usher.dev/pod-set: "0"
        usher.dev/request-uid: fed2703b-1ff0-4b26-bfe9-ab3f111f16e6
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:annotations:
              .: {}
              f:cluster-autoscaler.kubernetes.io/safe-to-evict: {}
              f:karpenter.sh/do-not-disrupt: {}
              f:usher.dev/request: {}
            f:labels:
              .: {}
              f:usher.dev/pod-set: {}
              f:usher.dev/request-uid: {}
          f:spec:
            f:automountServiceAccountToken: {}
            f:containers:
              k:{"name":"placeholder"}:
                .: {}
                f:image: {}
                f:imagePullPolicy: {}
                f:name: {}
                f:resources:
                  .: {}
                  f:limits:
                    .: {}
                    f:nvidia.com/gpu: {}
                  f:requests:
                    .: {}
                    f:cpu: {}
                    f:nvidia.com/gpu: {}
                f:securityContext:
                  .: {}
                  f:allowPrivilegeEscalation: {}
                  f:capabilities:
                    .: {}
                    f:drop: {}
                  f:readOnlyRootFilesystem: {}
                f:terminationMessagePath: {}
                f:terminationMessagePolicy: {}
            f:dnsPolicy: {}
            f:enableServiceLinks: {}
            f:nodeSelector: {}
            f:preemptionPolicy: {}
            f:priorityClassName: {}
            f:restartPolicy: {}
            f:schedulerName: {}
            f:securityContext:
              .: {}
              f:runAsNonRoot: {}
              f:runAsUser: {}
              f:seccompProfile:
                .: {}
                f:type: {}
            f:terminationGracePeriodSeconds: {}
        manager: usher
        operation: Update
        time: "2026-12-30T06:39:46Z"
      name: training-5787215efbd1b8a6-0-2
      namespace: usher-reservations
      resourceVersion: "308"
      uid: a10f6c6e-18dd-4bf2-aaf8-699b063f21a4
    spec:
      automountServiceAccountToken: false
      containers:
      - image: registry.k8s.io/pause:3.10
        imagePullPolicy: IfNotPresent
        name: placeholder
        resources:
          limits:
            nvidia.com/gpu: "8"
          requests:
            cpu: 1500m
            nvidia.com/gpu: "8"
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      nodeName: gpu-1
      nodeSelector:
        model: h100
      preemptionPolicy: Never
      priority: 0
      priorityClassName: usher-placeholder
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext:
        runAsNonRoot: true
        runAsUser: 65535
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 0
      tolerations:
      - effect: NoExecute
        key: node.kubernetes.io/not-ready
        operator: Exists
        tolerationSeconds: 300
      - effect: NoExecute
        key: node.kubernetes.io/unreachable
        operator: Exists
        tolerationSeconds: 300
    status:
      conditions:
      - lastProbeTime: null
        lastTransitionTime: "2026-12-30T06:39:46Z"
        status: "True"
        type: PodScheduled
      phase: Pending
      qosClass: Burstable
  /registry/podtemplates/team/trainer:
    apiVersion: v1
    kind: PodTemplate
    metadata:
      creationTimestamp: "2026-12-30T06:39:44Z"
      generation: 1
      labels:
        usher.dev/gpu-class: h100
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:labels:
              .: {}
              f:usher.dev/gpu-class: {}
          f:template:
            f:spec:
              f:containers:
                k:{"name":"train"}:
                  .: {}
                  f:image: {}
                  f:imagePullPolicy: {}
                  f:name: {}
                  f:resources:
                    .: {}
                    f:limits:
                      .: {}
                      f:cpu: {}
                      f:nvidia.com/gpu: {}
                  f:terminationMessagePath: {}
                  f:terminationMessagePolicy: {}
              f:dnsPolicy: {}
              f:restartPolicy: {}
              f:schedulerName: {}
              f:securityContext: {}
              f:terminationGracePeriodSeconds: {}
        manager: kubectl-create
        operation: Update
        time: "2026-12-30T06:39:43Z"
      name: trainer
      namespace: team
      resourceVersion: "292"
      uid: a372773d-73c9-4133-bbe3-846b42288c3f
    template:
      metadata: {}
      spec:
        containers:
        - image: trainer
          imagePullPolicy: Always
          name: train
          resources:
            limits:
              cpu: 1500m
              nvidia.com/gpu: "8"
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
        dnsPolicy: ClusterFirst
        nodeSelector:
          model: h100
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
  /registry/priorityclasses/usher-placeholder:
    apiVersion: scheduling.k8s.io/v1
    description: Usher's placeholder pods, which hold capacity for ProvisioningRequests
      and never preempt.
    kind: PriorityClass
    metadata:
      creationTimestamp: "2026-12-30T06:39:31Z"
      generation: 1
      labels:
        app.kubernetes.io/managed-by: usher
      managedFields:
      - apiVersion: scheduling.k8s.io/v1
        fieldsType: FieldsV1
        fieldsV1:
          f:description: {}
          f:metadata:
            f:labels:
              .: {}
              f:app.kubernetes.io/managed-by: {}
          f:preemptionPolicy: {}
        manager: usher
        operation: Update
        time: "2026-12-30T06:39:31Z"
      name: usher-placeholder
      resourceVersion: "246"
      uid: 642ed36f-03c6-4961-8e07-1c1b6e889384
    preemptionPolicy: Never
    value: 0
  /registry/secrets/team/crawler-proxy:
    apiVersion: v1
    kind: Secret
    metadata:
      creationTimestamp: "2026-12-30T06:39:48Z"
      labels:
        app.kubernetes.io/managed-by: usher
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:data:
            .: {}
            f:HTTP_PROXY: {}
            f:HTTPS_PROXY: {}
            f:http_proxy: {}
            f:https_proxy: {}
          f:metadata:
            f:labels:
              .: {}
              f:app.kubernetes.io/managed-by: {}
            f:ownerReferences:
              .: {}
              k:{"uid":"abfd9943-3d5a-4ff4-b216-5c7b98dd5825"}: {}
          f:type: {}
        manager: usher
        operation: Update
        time: "2026-12-30T06:39:48Z"
      name: crawler-proxy
      namespace: team
      ownerReferences:
      - apiVersion: usher.dev/v1alpha1
        controller: true
        kind: Proxy
        name: crawler
        uid: abfd9943-3d5a-4ff4-b216-5c7b98dd5825
      resourceVersion: "332"
      uid: 1152a537-c54a-4b75-86e3-1dcf4ef636c2
    stringData:
      HTTP_PROXY: http://usher:5YS4FHK5BSJX53TZX3KZG2IU6O@${PROXY_IP}:13128
      HTTPS_PROXY: http://usher:5YS4FHK5BSJX53TZX3KZG2IU6O@${PROXY_IP}:13128
      http_proxy: http://usher:5YS4FHK5BSJX53TZX3KZG2IU6O@${PROXY_IP}:13128
      https_proxy: http://usher:5YS4FHK5BSJX53TZX3KZG2IU6O@${PROXY_IP}:13128
    type: Opaque
  /registry/secrets/team/gpuclass-h100-license:
    apiVersion: v1
    kind: Secret
    metadata:
      creationTimestamp: "2026-12-30T06:39:40Z"
      labels:
        app.kubernetes.io/managed-by: usher
        usher.dev/gpu-class: h100
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:data:
            .: {}
            f:client_configuration_token.tok: {}
            f:gridd.conf: {}
          f:metadata:
            f:labels:
              .: {}
              f:app.kubernetes.io/managed-by: {}
              f:usher.dev/gpu-class: {}
            f:ownerReferences:
              .: {}
              k:{"uid":"7075ca66-0a13-4fc8-bbe7-24aef3bdc401"}: {}
          f:type: {}
        manager: usher
        operation: Update
        time: "2026-12-30T06:39:40Z"
      name: gpuclass-h100-license
      namespace: team
      ownerReferences:
      - apiVersion: usher.dev/v1alpha1
        controller: true
        kind: GPUClass
        name: h100
        uid: 7075ca66-0a13-4fc8-bbe7-24aef3bdc401
      resourceVersion: "275"
      uid: 0bc2cc10-6203-4a4f-ad17-9507966d202c
    stringData:
      client_configuration_token.tok: throwaway-token
      gridd.conf: |
        FeatureType=4
    type: usher.dev/gpu-license
  /registry/secrets/team/proxy-credentials-abfd9943-3d5a-4ff4-b216-5c7b98dd5825:
    apiVersion: v1
    immutable: true
    kind: Secret
    metadata:
      creationTimestamp: "2026-12-30T06:39:47Z"
      labels:
        app.kubernetes.io/managed-by: usher
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:data:
            .: {}
            f:password: {}
            f:username: {}
          f:immutable: {}
          f:metadata:
            f:labels:
              .: {}
              f:app.kubernetes.io/managed-by: {}
            f:ownerReferences:
              .: {}
              k:{"uid":"abfd9943-3d5a-4ff4-b216-5c7b98dd5825"}: {}
          f:type: {}
        manager: usher
        operation: Update
        time: "2026-12-30T06:39:47Z"
      name: proxy-credentials-abfd9943-3d5a-4ff4-b216-5c7b98dd5825
      namespace: team
      ownerReferences:
      - apiVersion: usher.dev/v1alpha1
        controller: true
        kind: Proxy
        name: crawler
        uid: abfd9943-3d5a-4ff4-b216-5c7b98dd5825
      resourceVersion: "320"
      uid: c9dde904-8995-4082-868b-8ca13aa6e648
    stringData:
      password: 5YS4FHK5BSJX53TZX3KZG2IU6O
      username: usher
    type: kubernetes.io/basic-auth
  /registry/secrets/team/vendor-login:
    apiVersion: v1
    kind: Secret
    metadata:
      creationTimestamp: "2026-12-30T06:39:47Z"
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:data:
            .: {}
            f:password: {}
            f:username: {}
          f:type: {}
        manager: kubectl-create
        operation: Update
        time: "2026-12-30T06:39:47Z"
      name: vendor-login
      namespace: team
      resourceVersion: "325"
      uid: ceaa7a69-9868-49c5-b70b-97f4f5994840
    stringData:
      password: throwaway-password
      username: team
    type: Opaque
  /registry/secrets/team/vendor-proxy:
    apiVersion: v1
    kind: Secret
    metadata:
      creationTimestamp: "2026-12-30T06:39:47Z"
      labels:
        app.kubernetes.io/managed-by: usher
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:data:
            .: {}
            f:HTTP_PROXY: {}
            f:HTTPS_PROXY: {}
            f:http_proxy: {}
            f:https_proxy: {}
          f:metadata:
            f:labels:
              .: {}
              f:app.kubernetes.io/managed-by: {}
            f:ownerReferences:
              .: {}
              k:{"uid":"3a8908ac-fd91-405f-b1cd-cc442c6546bd"}: {}
          f:type: {}
        manager: usher
        operation: Update
        time: "2026-12-30T06:39:47Z"
      name: vendor-proxy
      namespace: team
      ownerReferences:
      - apiVersion: usher.dev/v1alpha1
        controller: true
        kind: Proxy
        name: vendor
        uid: 3a8908ac-fd91-405f-b1cd-cc442c6546bd
      resourceVersion: "327"
      uid: 76b5d521-5216-4a17-86b5-5084fd8ecbaf
    stringData:
      HTTP_PROXY: http://team:throwaway-password@proxy.example.com:3128
      HTTPS_PROXY: http://team:throwaway-password@proxy.example.com:3128
      http_proxy: http://team:throwaway-password@proxy.example.com:3128
      https_proxy: http://team:throwaway-password@proxy.example.com:3128
    type: Opaque
  /registry/secrets/usher-system/east:
    apiVersion: v1
    kind: Secret
    metadata:
      creationTimestamp: "2026-12-30T06:39:35Z"
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:data:
            .: {}
            f:kubeconfig: {}
          f:type: {}
        manager: kubectl-create
        operation: Update
        time: "2026-12-30T06:39:35Z"
      name: east
      namespace: usher-system
      resourceVersion: "256"
      uid: d32f908f-a8c1-46c2-ae41-2f678eeecfac
    stringData:
      kubeconfig: ${MEMBER_KUBECONFIG}
    type: Opaque
  /registry/secrets/usher-system/license:
    apiVersion: v1
    kind: Secret
    metadata:
      creationTimestamp: "2026-12-30T06:39:39Z"
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:data:
            .: {}
            f:client_configuration_token.tok: {}
          f:type: {}
        manager: kubectl-create
        operation: Update
        time: "2026-12-30T06:39:39Z"
      name: license
      namespace: usher-system
      resourceVersion: "268"
      uid: 28a19fc3-0711-4e2e-bc68-620f61551138
    stringData:
      client_configuration_token.tok: throwaway-token
    type: Opaque
  /registry/secrets/usher-system/usher-webhook-tls:
    apiVersion: v1
    kind: Secret
    metadata:
      creationTimestamp: "2026-12-30T06:39:31Z"
      labels:
        app.kubernetes.io/managed-by: usher
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:data:
            .: {}
            f:ca.crt: {}
            f:ca.key: {}
            f:tls.crt: {}
            f:tls.key: {}
          f:metadata:
            f:labels:
              .: {}
              f:app.kubernetes.io/managed-by: {}
          f:type: {}
        manager: usher-certs
        operation: Update
        time: "2026-12-30T06:39:31Z"
      name: usher-webhook-tls
      namespace: usher-system
      resourceVersion: "247"
      uid: e5957da2-f684-4e5d-abb8-e0ece0fb7323
    stringData:
      ca.crt: |
        -----BEGIN CERTIFICATE-----
        MIIBgjCCASegAwIBAgIUSJbM8kwEzBq95yhWx6jQVHIiKZQwCgYIKoZIzj0EAwIw
        HDEaMBgGA1UEAxMRdXNoZXItY2Etb3EyZWNlc2owIBcNMjYxMjMwMDUzOTMxWhgP
        MjIyNjExMTIwNjM5MzFaMBwxGjAYBgNVBAMTEXVzaGVyLWNhLW9xMmVjZXNqMFkw
        EwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEcJoKpr8uoUUDdtwENrdAvhgeGu+LaJmu
        LUeNm6AxMnjBD3kcT+AbA8GSBDCDjwOSPr/rHk7LgjZbUvQ0qrXd4aNFMEMwDgYD
        VR0PAQH/BAQDAgIEMBIGA1UdEwEB/wQIMAYBAf8CAQAwHQYDVR0OBBYEFK7pXFwJ
        YrtGbcAkTcsdK2H8/rlOMAoGCCqGSM49BAMCA0kAMEYCIQCBRxR7CnZVObUw/U7d
        JDdKsVfw59Sn0gkTiUiFVUT9KwIhAIOMvJvHUWrrBKpIlmSiQOtS2dtdaqtOOpfK
        mUwfoOvu
        -----END CERTIFICATE-----
      ca.key: |
        -----BEGIN PRIVATE KEY-----
        MIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0wawIBAQQg1DaXYTTa2/uHf09/
        rAH2I138rNfxnZJ9DH1zjmC+pl+hRANCAARwmgqmvy6hRQN23AQ2t0C+GB4a74to
        ma4tR42boDEyeMEPeRxP4BsDwZIEMIOPA5I+v+seTsuCNltS9DSqtd3h
        -----END PRIVATE KEY-----
      tls.crt: |
        -----BEGIN CERTIFICATE-----
        MIIBlzCCAT2gAwIBAgIUXL+OlyLaecpSaU3b88Aw0/OJyyYwCgYIKoZIzj0EAwIw
        HDEaMBgGA1UEAxMRdXNoZXItY2Etb3EyZWNlc2owIBcNMjYxMjMwMDUzOTMxWhgP
        MjEyNjEyMDYwNjM5MzFaMBAxDjAMBgNVBAMTBXVzaGVyMFkwEwYHKoZIzj0CAQYI
        KoZIzj0DAQcDQgAEQLQgPiTTYjllmmISIR9AILoiGJkgrYb48yiJEt6BWI0one54
        qKaluYcJrH7ZSoSybPTBrH6C+pqr3KJj3/kJlqNnMGUwDgYDVR0PAQH/BAQDAgeA
        MBMGA1UdJQQMMAoGCCsGAQUFBwMBMAwGA1UdEwEB/wQCMAAwHwYDVR0jBBgwFoAU
        rulcXAliu0ZtwCRNyx0rYfz+uU4wDwYDVR0RBAgwBocEfwAAATAKBggqhkjOPQQD
        AgNIADBFAiEA6K+hrj+tsDPjlR9vhd5nbtY6pprCtE+g2ktedSgoZCgCIBBI1Ob6
        loJ/2JCoyds6kLTxgV4oTRK3qI8my5Bu5OR5
        -----END CERTIFICATE-----
      tls.key: |
        -----BEGIN PRIVATE KEY-----
        MIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0wawIBAQQg3rft/KBpUel+88kr
        lNaRZ+1oe/CNiPGr/PfC1aHGOIChRANCAARAtCA+JNNiOWWaYhIhH0AguiIYmSCt
        hvjzKIkS3oFYjSid7niopqW5hwmsftlKhLJs9MGsfoL6mqvcomPf+QmW
        -----END PRIVATE KEY-----
    type: Opaque
  /registry/usher.dev/budgets/team:
    apiVersion: usher.dev/v1alpha1
    kind: Budget
    metadata:
      creationTimestamp: "2026-12-30T06:39:38Z"
      generation: 1
      managedFields:
      - apiVersion: usher.dev/v1alpha1
        fieldsType: FieldsV1
        fieldsV1:
          f:spec:
            .: {}
            f:limits:
              .: {}
              f:cpu: {}
              f:nvidia.com/gpu: {}
              f:pods: {}
              f:usher.dev/proxies: {}
            f:namespaceSelector: {}
            f:validationActions: {}
        manager: kubectl-create
        operation: Update
        time: "2026-12-30T06:39:38Z"
      - apiVersion: usher.dev/v1alpha1
        fieldsType: FieldsV1
        fieldsV1:
          f:status:
            .: {}
            f:conditions:
              .: {}
              k:{"type":"OverLimit"}:
                .: {}
                f:lastTransitionTime: {}
                f:message: {}
                f:observedGeneration: {}
                f:reason: {}
                f:status: {}
                f:type: {}
              k:{"type":"Ready"}:
                .: {}
                f:lastTransitionTime: {}
                f:message: {}
                f:observedGeneration: {}
                f:reason: {}
                f:status: {}
                f:type: {}
            f:countedVersions:
              .: {}
              f:namespaces: {}
              f:pods: {}
              f:podtemplates: {}
              f:provisioningrequests: {}
              f:proxies: {}
              f:works: {}
            f:observedGeneration: {}
            f:reservations: {}
            f:summary: {}
            f:used:
              .: {}
              f:cpu: {}
              f:nvidia.com/gpu: {}
              f:pods: {}
              f:usher.dev/proxies: {}
        manager: usher
        operation: Update
        subresource: status
        time: "2026-12-30T06:40:02Z"
      name: team
      resourceVersion: "364"
      uid: 2b51f76f-8411-4c90-b28f-9188a3b76aa2
    spec:
      limits:
        cpu: 100
        nvidia.com/gpu: 64
        pods: 100
        usher.dev/proxies: 2
      namespaceSelector:
        matchLabels:
          team: a
      validationActions:
      - Deny
    status:
      conditions:
      - lastTransitionTime: "2026-12-30T06:39:39Z"
        message: what exists is counted, and every write that could add to it is judged
        observedGeneration: 1
        reason: Enforced
        status: "True"
        type: Ready
      - lastTransitionTime: "2026-12-30T06:39:38Z"
        message: usage is within every limit
        observedGeneration: 1
        reason: WithinLimits
        status: "False"
        type: OverLimit
      countedVersions:
        namespaces: "257"
        pods: "359"
        podtemplates: "292"
        provisioningrequests: "356"
        proxies: "335"
        works: "340"
      observedGeneration: 1
      reservations:
      - covered:
          cpu: 1500m
          nvidia.com/gpu: "8"
          pods: "1"
        id: 4a1570f3-43d4-4e0c-9e73-7a73f8923a40
        name: spare
        namespace: team
        resource: provisioningrequests
        resources:
          cpu: "3"
          nvidia.com/gpu: "16"
          pods: "2"
        templates:
          trainer: aef3fe8b165e14787a7dcf20fb018822
        uid: cb632133-abf7-4858-bfb1-a75417b00a38
      summary: cpu 6/100, nvidia.com/gpu 34/64, pods 6/100, usher.dev/proxies 1/2
      used:
        cpu: "6"
        nvidia.com/gpu: "34"
        pods: "6"
        usher.dev/proxies: "1"
  /registry/usher.dev/gpuclasses/h100:
    apiVersion: usher.dev/v1alpha1
    kind: GPUClass
    metadata:
      creationTimestamp: "2026-12-30T06:39:39Z"
      generation: 1
      managedFields:
      - apiVersion: usher.dev/v1alpha1
        fieldsType: FieldsV1
        fieldsV1:
          f:spec:
            .: {}
            f:license:
              .: {}
              f:featureType: {}
              f:namespaceSelector: {}
              f:secretName: {}
            f:maxCount: {}
            f:nodeSelector:
              .: {}
              f:model: {}
            f:resourceName: {}
        manager: kubectl-create
        operation: Update
        time: "2026-12-30T06:39:39Z"
      - apiVersion: usher.dev/v1alpha1
        fieldsType: FieldsV1
        fieldsV1:
          f:status:
            .: {}
            f:conditions:
              .: {}
              k:{"type":"LicenseAvailable"}:
                .: {}
                f:lastTransitionTime: {}
                f:message: {}
                f:observedGeneration: {}
                f:reason: {}
                f:status: {}
                f:type: {}
              k:{"type":"Overlapping"}:
                .: {}
                f:lastTransitionTime: {}
                f:message: {}
                f:observedGeneration: {}
                f:reason: {}
                f:status: {}
                f:type: {}
              k:{"type":"Ready"}:
                .: {}
                f:lastTransitionTime: {}
                f:message: {}
                f:observedGeneration: {}
                f:reason: {}
                f:status: {}
                f:type: {}
            f:free: {}
            f:maxFreePerNode: {}
            f:observedGeneration: {}
            f:total: {}
        manager: usher
        operation: Update
        subresource: status
        time: "2026-12-30T06:39:47Z"
      name: h100
      resourceVersion: "319"
      uid: 7075ca66-0a13-4fc8-bbe7-24aef3bdc401
    spec:
      license:
        featureType: 4
        namespaceSelector:
          matchLabels:
            team: a
        secretName: license
      maxCount: 8
      nodeSelector:
        model: h100
      resourceName: nvidia.com/gpu
    status:
      conditions:
      - lastTransitionTime: "2026-12-30T06:39:40Z"
        message: the class's devices are counted
        observedGeneration: 1
        reason: Counted
        status: "True"
        type: Ready
      - lastTransitionTime: "2026-12-30T06:39:40Z"
        message: no other class counts the same devices
        observedGeneration: 1
        reason: Exclusive
        status: "False"
        type: Overlapping
      - lastTransitionTime: "2026-12-30T06:39:40Z"
        message: the Secret usher-system/license holds a token
        observedGeneration: 1
        reason: LicenseFound
        status: "True"
        type: LicenseAvailable
      free: 8
      maxFreePerNode: 8
      observedGeneration: 1
      total: 32
  /registry/usher.dev/memberclusters/east:
    apiVersion: usher.dev/v1alpha1
    kind: MemberCluster
    metadata:
      creationTimestamp: "2026-12-30T06:39:40Z"
      finalizers:
      - usher.dev/cluster-in-use
      generation: 1
      managedFields:
      - apiVersion: usher.dev/v1alpha1
        fieldsType: FieldsV1
        fieldsV1:
          f:spec:
            .: {}
            f:kubeconfigSecretRef:
              .: {}
              f:key: {}
              f:name: {}
            f:namespaceSelector: {}
        manager: kubectl-create
        operation: Update
        time: "2026-12-30T06:39:40Z"
      - apiVersion: usher.dev/v1alpha1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:finalizers:
              .: {}
              v:"usher.dev/cluster-in-use": {}
        manager: usher
        operation: Update
        time: "2026-12-30T06:39:40Z"
      - apiVersion: usher.dev/v1alpha1
        fieldsType: FieldsV1
        fieldsV1:
          f:status:
            .: {}
            f:conditions:
              .: {}
              k:{"type":"Ready"}:
                .: {}
                f:lastTransitionTime: {}
                f:message: {}
                f:observedGeneration: {}
                f:reason: {}
                f:status: {}
                f:type: {}
            f:kubernetesVersion: {}
            f:observedGeneration: {}
        manager: usher
        operation: Update
        subresource: status
        time: "2026-12-30T06:39:40Z"
      name: east
      resourceVersion: "286"
      uid: df642e68-ec7a-4adc-bb79-e9b70e7aaffb
    spec:
      kubeconfigSecretRef:
        key: kubeconfig
        name: east
      namespaceSelector:
        matchLabels:
          team: a
    status:
      conditions:
      - lastTransitionTime: "2026-12-30T06:39:40Z"
        message: the member answers
        observedGeneration: 1
        reason: Reachable
        status: "True"
        type: Ready
      kubernetesVersion: v1.37.2
      observedGeneration: 1
  /registry/usher.dev/policies/requests:
    apiVersion: usher.dev/v1alpha1
    kind: Policy
    metadata:
      creationTimestamp: "2026-12-30T06:39:38Z"
      generation: 1
      managedFields:
      - apiVersion: usher.dev/v1alpha1
        fieldsType: FieldsV1
        fieldsV1:
          f:spec:
            .: {}
            f:defaults: {}
            f:existingViolations: {}
            f:failurePolicy: {}
            f:matchConstraints:
              .: {}
              f:matchPolicy: {}
              f:namespaceSelector: {}
              f:resourceRules: {}
            f:podTemplates: {}
            f:validationActions:
              .: {}
              v:"Deny": {}
        manager: kubectl-create
        operation: Update
        time: "2026-12-30T06:39:38Z"
      - apiVersion: usher.dev/v1alpha1
        fieldsType: FieldsV1
        fieldsV1:
          f:status:
            .: {}
            f:audit:
              .: {}
              f:checked: {}
              f:generation: {}
              f:since: {}
              f:undecided: {}
              f:violations: {}
            f:conditions:
              .: {}
              k:{"type":"Ready"}:
                .: {}
                f:lastTransitionTime: {}
                f:message: {}
                f:observedGeneration: {}
                f:reason: {}
                f:status: {}
                f:type: {}
            f:observedGeneration: {}
        manager: usher
        operation: Update
        subresource: status
        time: "2026-12-30T06:39:40Z"
      name: requests
      resourceVersion: "280"
      uid: e37dec85-b859-4a7e-8aad-7afe74985c30
    spec:
      defaults:
      - path: spec.parameters.BookingSeconds
        value: "3600"
      - expression: namespaceObject.metadata.labels.team
        path: metadata.labels.team
      existingViolations: Allow
      failurePolicy: Fail
      matchConstraints:
        matchPolicy: Equivalent
        namespaceSelector:
          matchLabels:
            team: a
        resourceRules:
        - apiGroups:
          - autoscaling.x-k8s.io
          apiVersions:
          - v1
          operations:
          - CREATE
          - UPDATE
          resources:
          - provisioningrequests
      podTemplates: Enforce
      validationActions:
      - Deny
    status:
      audit:
        checked: 0
        generation: 1
        since: "2026-12-30T06:39:39Z"
        undecided: 0
        violations: 0
      conditions:
      - lastTransitionTime: "2026-12-30T06:39:40Z"
        message: the API server sends what the policy matches to Usher
        observedGeneration: 1
        reason: Enforced
        status: "True"
        type: Ready
      observedGeneration: 1
  /registry/usher.dev/policies/settings:
    apiVersion: usher.dev/v1alpha1
    kind: Policy
    metadata:
      creationTimestamp: "2026-12-30T06:39:37Z"
      generation: 1
      managedFields:
      - apiVersion: usher.dev/v1alpha1
        fieldsType: FieldsV1
        fieldsV1:
          f:spec:
            .: {}
            f:existingViolations: {}
            f:failurePolicy: {}
            f:matchConstraints:
              .: {}
              f:matchPolicy: {}
              f:namespaceSelector: {}
              f:resourceRules: {}
            f:podTemplates: {}
            f:validationActions:
              .: {}
              v:"Deny": {}
            f:validations: {}
        manager: kubectl-create
        operation: Update
        time: "2026-12-30T06:39:37Z"
      - apiVersion: usher.dev/v1alpha1
        fieldsType: FieldsV1
        fieldsV1:
          f:status:
            .: {}
            f:audit:
              .: {}
              f:checked: {}
              f:generation: {}
              f:samples: {}
              f:since: {}
              f:undecided: {}
              f:violations: {}
            f:conditions:
              .: {}
              k:{"type":"Ready"}:
                .: {}
                f:lastTransitionTime: {}
                f:message: {}
                f:observedGeneration: {}
                f:reason: {}
                f:status: {}
                f:type: {}
            f:lastFailure:
              .: {}
              f:generation: {}
              f:message: {}
              f:time: {}
            f:observedGeneration: {}
        manager: usher
        operation: Update
        subresource: status
        time: "2026-12-30T06:39:58Z"
      name: settings
      resourceVersion: "362"
      uid: 2d8918ae-5fcd-409d-b357-46fbb779d429
    spec:
      existingViolations: Allow
      failurePolicy: Fail
      matchConstraints:
        matchPolicy: Equivalent
        namespaceSelector:
          matchLabels:
            team: a
        resourceRules:
        - apiGroups:
          - ""
          apiVersions:
          - v1
          operations:
          - CREATE
          - UPDATE
          resources:
          - configmaps
      podTemplates: Enforce
      validationActions:
      - Deny
      validations:
      - expression: object.metadata.?labels.owner.hasValue()
        fieldPath: metadata.labels
        message: needs an owner
        name: owner
      - expression: object.data.size != 'huge'
        fieldPath: data.size
        message: is too large
        name: size
    status:
      audit:
        checked: 1
        generation: 1
        samples:
        - apiVersion: v1
          kind: ConfigMap
          message: needs an owner
          name: unowned
          namespace: team
          rule: owner
        since: "2026-12-30T06:39:39Z"
        undecided: 0
        violations: 1
      conditions:
      - lastTransitionTime: "2026-12-30T06:39:40Z"
        message: the API server sends what the policy matches to Usher
        observedGeneration: 1
        reason: Enforced
        status: "True"
        type: Ready
      lastFailure:
        generation: 1
        message: 'size could not be evaluated on a ConfigMap: the requester was shown
          the error'
        time: "2026-12-30T06:39:58Z"
      observedGeneration: 1
  /registry/usher.dev/policyexceptions/legacy:
    apiVersion: usher.dev/v1alpha1
    kind: PolicyException
    metadata:
      creationTimestamp: "2026-12-30T06:39:37Z"
      generation: 1
      managedFields:
      - apiVersion: usher.dev/v1alpha1
        fieldsType: FieldsV1
        fieldsV1:
          f:spec:
            .: {}
            f:expiresAt: {}
            f:names:
              .: {}
              v:"legacy-*": {}
            f:policy: {}
            f:reason: {}
            f:rules:
              .: {}
              v:"owner": {}
        manager: kubectl-create
        operation: Update
        time: "2026-12-30T06:39:37Z"
      name: legacy
      resourceVersion: "259"
      uid: 4717fd75-b876-4743-bfe6-6bb6a0751dcd
    spec:
      expiresAt: "2200-01-01T00:00:00Z"
      names:
      - legacy-*
      policy: settings
      reason: Its owner is being found.
      rules:
      - owner
  /registry/usher.dev/proxies/team/crawler:
    apiVersion: usher.dev/v1alpha1
    kind: Proxy
    metadata:
      creationTimestamp: "2026-12-30T06:39:46Z"
      finalizers:
      - usher.dev/proxy-instance
      generation: 1
      managedFields:
      - apiVersion: usher.dev/v1alpha1
        fieldsType: FieldsV1
        fieldsV1:
          f:spec:
            .: {}
            f:allowedSources:
              .: {}
              v:"127.0.0.0/8": {}
            f:mode: {}
            f:port: {}
        manager: kubectl-create
        operation: Update
        time: "2026-12-30T06:39:46Z"
      - apiVersion: usher.dev/v1alpha1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:finalizers:
              .: {}
              v:"usher.dev/proxy-instance": {}
        manager: usher
        operation: Update
        time: "2026-12-30T06:39:46Z"
      - apiVersion: usher.dev/v1alpha1
        fieldsType: FieldsV1
        fieldsV1:
          f:status:
            .: {}
            f:attempt: {}
            f:conditions:
              .: {}
              k:{"type":"Healthy"}:
                .: {}
                f:lastTransitionTime: {}
                f:message: {}
                f:observedGeneration: {}
                f:reason: {}
                f:status: {}
                f:type: {}
              k:{"type":"Provisioned"}:
                .: {}
                f:lastTransitionTime: {}
                f:message: {}
                f:observedGeneration: {}
                f:reason: {}
                f:status: {}
                f:type: {}
              k:{"type":"Ready"}:
                .: {}
                f:lastTransitionTime: {}
                f:message: {}
                f:observedGeneration: {}
                f:reason: {}
                f:status: {}
                f:type: {}
            f:createTime: {}
            f:credentialsUID: {}
            f:ip: {}
            f:observedGeneration: {}
            f:phase: {}
            f:port: {}
            f:providerID: {}
            f:secretName: {}
            f:specHash: {}
        manager: usher
        operation: Update
        subresource: status
        time: "2026-12-30T06:39:48Z"
      name: crawler
      namespace: team
      resourceVersion: "335"
      uid: abfd9943-3d5a-4ff4-b216-5c7b98dd5825
    spec:
      allowedSources:
      - 127.0.0.0/8
      mode: Managed
      port: 13128
      provider: local
    status:
      attempt: 1
      conditions:
      - lastTransitionTime: "2026-12-30T06:39:48Z"
        message: the instance usher-abfd99433d5a4ff4b2165c7b98dd5825-1 listens on
          ${PROXY_IP}:13128
        observedGeneration: 1
        reason: Running
        status: "True"
        type: Provisioned
      - lastTransitionTime: "2026-12-30T06:39:48Z"
        message: ${PROXY_IP}:13128 passes the probe
        observedGeneration: 1
        reason: Reachable
        status: "True"
        type: Healthy
      - lastTransitionTime: "2026-12-30T06:39:48Z"
        message: the instance usher-abfd99433d5a4ff4b2165c7b98dd5825-1 listens on
          ${PROXY_IP}:13128
        observedGeneration: 1
        reason: Running
        status: "True"
        type: Ready
      createTime: "2026-12-30T06:39:47.264686Z"
      credentialsUID: c9dde904-8995-4082-868b-8ca13aa6e648
      ip: ${PROXY_IP}
      observedGeneration: 1
      phase: Running
      port: 13128
      providerID: local://usher-abfd99433d5a4ff4b2165c7b98dd5825-1
      secretName: crawler-proxy
      specHash: 039ba2cc991765012be2433758794f5c
  /registry/usher.dev/proxies/team/vendor:
    apiVersion: usher.dev/v1alpha1
    kind: Proxy
    metadata:
      creationTimestamp: "2026-12-30T06:39:47Z"
      generation: 1
      managedFields:
      - apiVersion: usher.dev/v1alpha1
        fieldsType: FieldsV1
        fieldsV1:
          f:spec:
            .: {}
            f:credentialsSecretRef:
              .: {}
              f:name: {}
            f:endpoint:
              .: {}
              f:host: {}
            f:mode: {}
            f:port: {}
        manager: kubectl-create
        operation: Update
        time: "2026-12-30T06:39:47Z"
      - apiVersion: usher.dev/v1alpha1
        fieldsType: FieldsV1
        fieldsV1:
          f:status:
            .: {}
            f:conditions:
              .: {}
              k:{"type":"Healthy"}:
                .: {}
                f:lastTransitionTime: {}
                f:message: {}
                f:observedGeneration: {}
                f:reason: {}
                f:status: {}
                f:type: {}
              k:{"type":"Provisioned"}:
                .: {}
                f:lastTransitionTime: {}
                f:message: {}
                f:observedGeneration: {}
                f:reason: {}
                f:status: {}
                f:type: {}
              k:{"type":"Ready"}:
                .: {}
                f:lastTransitionTime: {}
                f:message: {}
                f:observedGeneration: {}
                f:reason: {}
                f:status: {}
                f:type: {}
            f:ip: {}
            f:observedGeneration: {}
            f:phase: {}
            f:port: {}
            f:secretName: {}
        manager: usher
        operation: Update
        subresource: status
        time: "2026-12-30T06:39:47Z"
      name: vendor
      namespace: team
      resourceVersion: "328"
      uid: 3a8908ac-fd91-405f-b1cd-cc442c6546bd
    spec:
      credentialsSecretRef:
        name: vendor-login
      endpoint:
        host: proxy.example.com
      mode: External
      port: 3128
    status:
      conditions:
      - lastTransitionTime: "2026-12-30T06:39:47Z"
        message: the proxy runs elsewhere, at proxy.example.com:3128
        observedGeneration: 1
        reason: ExternalEndpoint
        status: "True"
        type: Provisioned
      - lastTransitionTime: "2026-12-30T06:39:47Z"
        message: the endpoint has no address in the ranges that the operator lists
          with --probe-external-cidrs
        observedGeneration: 1
        reason: NotProbed
        status: Unknown
        type: Healthy
      - lastTransitionTime: "2026-12-30T06:39:47Z"
        message: the proxy runs elsewhere, at proxy.example.com:3128
        observedGeneration: 1
        reason: ExternalEndpoint
        status: "True"
        type: Ready
      ip: proxy.example.com
      observedGeneration: 1
      phase: Running
      port: 3128
      secretName: vendor-proxy
  /registry/usher.dev/proxyproviders/local:
    apiVersion: usher.dev/v1alpha1
    kind: ProxyProvider
    metadata:
      creationTimestamp: "2026-12-30T06:39:40Z"
      finalizers:
      - usher.dev/provider-in-use
      generation: 1
      managedFields:
      - apiVersion: usher.dev/v1alpha1
        fieldsType: FieldsV1
        fieldsV1:
          f:spec:
            .: {}
            f:default: {}
            f:maxReplacements: {}
            f:replaceAfterSeconds: {}
            f:type: {}
        manager: kubectl-create
        operation: Update
        time: "2026-12-30T06:39:40Z"
      - apiVersion: usher.dev/v1alpha1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:finalizers:
              .: {}
              v:"usher.dev/provider-in-use": {}
        manager: usher
        operation: Update
        time: "2026-12-30T06:39:40Z"
      - apiVersion: usher.dev/v1alpha1
        fieldsType: FieldsV1
        fieldsV1:
          f:status:
            .: {}
            f:conditions:
              .: {}
              k:{"type":"Ready"}:
                .: {}
                f:lastTransitionTime: {}
                f:message: {}
                f:observedGeneration: {}
                f:reason: {}
                f:status: {}
                f:type: {}
            f:observedGeneration: {}
        manager: usher
        operation: Update
        subresource: status
        time: "2026-12-30T06:39:40Z"
      name: local
      resourceVersion: "279"
      uid: 1436dd1b-df51-4586-a167-22b22a4ad965
    spec:
      default: true
      maxReplacements: 2
      replaceAfterSeconds: 600
      type: Local
    status:
      conditions:
      - lastTransitionTime: "2026-12-30T06:39:40Z"
        message: the provider takes new proxies
        observedGeneration: 1
        reason: Available
        status: "True"
        type: Ready
      observedGeneration: 1
  /registry/usher.dev/works/team/remote:
    apiVersion: usher.dev/v1alpha1
    kind: Work
    metadata:
      annotations:
        usher.dev/demand: '{"listed":{"ProvisioningRequest/team/remote":{"resources":{"nvidia.com/gpu":"2","pods":"2"}}}}'
      creationTimestamp: "2026-12-30T06:39:48Z"
      finalizers:
      - usher.dev/work-objects
      generation: 1
      managedFields:
      - apiVersion: usher.dev/v1alpha1
        fieldsType: FieldsV1
        fieldsV1:
          f:spec:
            .: {}
            f:cluster: {}
            f:deletionPolicy: {}
            f:manifests: {}
        manager: kubectl-create
        operation: Update
        time: "2026-12-30T06:39:48Z"
      - apiVersion: usher.dev/v1alpha1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:finalizers:
              .: {}
              v:"usher.dev/work-objects": {}
        manager: usher
        operation: Update
        time: "2026-12-30T06:39:48Z"
      - apiVersion: usher.dev/v1alpha1
        fieldsType: FieldsV1
        fieldsV1:
          f:status:
            .: {}
            f:conditions:
              .: {}
              k:{"type":"Applied"}:
                .: {}
                f:lastTransitionTime: {}
                f:message: {}
                f:observedGeneration: {}
                f:reason: {}
                f:status: {}
                f:type: {}
              k:{"type":"Ready"}:
                .: {}
                f:lastTransitionTime: {}
                f:message: {}
                f:observedGeneration: {}
                f:reason: {}
                f:status: {}
                f:type: {}
            f:health: {}
            f:inventory: {}
            f:manifestStatuses: {}
            f:observedGeneration: {}
        manager: usher
        operation: Update
        subresource: status
        time: "2026-12-30T06:39:51Z"
      name: remote
      namespace: team
      resourceVersion: "340"
      uid: 7688bd71-c5c1-403b-9758-9ab3363a8bc2
    spec:
      cluster: east
      deletionPolicy: Delete
      manifests:
      - apiVersion: v1
        data:
          size: small
        kind: ConfigMap
        metadata:
          labels:
            owner: ada
          name: settings
      - apiVersion: v1
        kind: PodTemplate
        metadata:
          name: remote
        template:
          spec:
            containers:
            - image: trainer
              name: train
              resources:
                limits:
                  nvidia.com/gpu: 1
      - apiVersion: autoscaling.x-k8s.io/v1
        kind: ProvisioningRequest
        metadata:
          name: remote
        spec:
          podSets:
          - count: 2
            podTemplateRef:
              name: remote
          provisioningClassName: check-capacity.autoscaling.x-k8s.io
    status:
      conditions:
      - lastTransitionTime: "2026-12-30T06:39:49Z"
        message: every manifest is applied
        observedGeneration: 1
        reason: Applied
        status: "True"
        type: Applied
      - lastTransitionTime: "2026-12-30T06:39:51Z"
        message: every manifest is applied and healthy
        observedGeneration: 1
        reason: Healthy
        status: "True"
        type: Ready
      health: Healthy
      inventory:
      - hash: b0a889f67b98156a36c842a209252c95
        kind: ConfigMap
        name: settings
        namespace: team
        resourceVersion: "253"
        uid: 90505148-497f-4f8a-88a4-6afd636e5a3e
        version: v1
      - hash: bb87c6d19a9e0fa64ddfeb052322e804
        kind: PodTemplate
        name: remote
        namespace: team
        resourceVersion: "254"
        uid: d4a88d8d-e0b2-4b91-be7f-aa95b6229a42
        version: v1
      - group: autoscaling.x-k8s.io
        hash: efb8bfec32b92134de522aa317d91772
        kind: ProvisioningRequest
        name: remote
        namespace: team
        resourceVersion: "255"
        uid: ee22c703-d0d0-4204-93da-9c7540d27b6f
        version: v1
      manifestStatuses:
      - health: Healthy
        identifier:
          kind: ConfigMap
          name: settings
          namespace: team
          ordinal: 0
          version: v1
        message: it exists
        reason: Applied
      - health: Healthy
        identifier:
          kind: PodTemplate
          name: remote
          namespace: team
          ordinal: 1
          version: v1
        message: it exists
        reason: Applied
      - health: Healthy
        identifier:
          group: autoscaling.x-k8s.io
          kind: ProvisioningRequest
          name: remote
          namespace: team
          ordinal: 2
          version: v1
        message: 'Provisioned is True: CapacityIsFound'
        reason: Applied
        status:
          conditions:
          - lastTransitionTime: "2026-01-01T00:00:00Z"
            message: ""
            reason: CapacityIsFound
            status: "True"
            type: Provisioned
      observedGeneration: 1
  /registry/validatingwebhookconfigurations/usher:
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    metadata:
      annotations:
        usher.dev/exempt-namespaces: usher-proxies,usher-reservations,usher-system
        usher.dev/probe: usher-probe-2296ab73d2efaa7e-WR2VT7C6GEY4LGUMLV44V774FJ
      creationTimestamp: "2026-12-30T06:39:32Z"
      generation: 3
      labels:
        app.kubernetes.io/name: usher
      managedFields:
      - apiVersion: admissionregistration.k8s.io/v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:annotations:
              .: {}
              f:usher.dev/exempt-namespaces: {}
              f:usher.dev/probe: {}
            f:labels:
              .: {}
              f:app.kubernetes.io/name: {}
          f:webhooks:
            .: {}
            k:{"name":"59c9ca2382.ignore.validate.usher.dev"}:
              .: {}
              f:admissionReviewVersions: {}
              f:clientConfig:
                .: {}
                f:caBundle: {}
                f:url: {}
              f:failurePolicy: {}
              f:matchConditions:
                .: {}
                k:{"name":"judged-by-usher"}:
                  .: {}
                  f:expression: {}
                  f:name: {}
              f:matchPolicy: {}
              f:name: {}
              f:namespaceSelector: {}
              f:objectSelector: {}
              f:rules: {}
              f:sideEffects: {}
              f:timeoutSeconds: {}
            k:{"name":"1089fec543.validate.usher.dev"}:
              .: {}
              f:admissionReviewVersions: {}
              f:clientConfig:
                .: {}
                f:caBundle: {}
                f:url: {}
              f:failurePolicy: {}
              f:matchConditions:
                .: {}
                k:{"name":"judged-by-usher"}:
                  .: {}
                  f:expression: {}
                  f:name: {}
              f:matchPolicy: {}
              f:name: {}
              f:namespaceSelector: {}
              f:objectSelector: {}
              f:rules: {}
              f:sideEffects: {}
              f:timeoutSeconds: {}
            k:{"name":"c053337237.validate.usher.dev"}:
              .: {}
              f:admissionReviewVersions: {}
              f:clientConfig:
                .: {}
                f:caBundle: {}
                f:url: {}
              f:failurePolicy: {}
              f:matchConditions:
                .: {}
                k:{"name":"judged-by-usher"}:
                  .: {}
                  f:expression: {}
                  f:name: {}
              f:matchPolicy: {}
              f:name: {}
              f:namespaceSelector: {}
              f:objectSelector: {}
              f:rules: {}
              f:sideEffects: {}
              f:timeoutSeconds: {}
            k:{"name":"ignore.validate.usher.dev"}:
              .: {}
              f:admissionReviewVersions: {}
              f:clientConfig:
                .: {}
                f:caBundle: {}
                f:url: {}
              f:failurePolicy: {}
              f:matchConditions:
                .: {}
                k:{"name":"judged-by-usher"}:
                  .: {}
                  f:expression: {}
                  f:name: {}
              f:matchPolicy: {}
              f:name: {}
              f:namespaceSelector: {}
              f:objectSelector: {}
              f:rules: {}
              f:sideEffects: {}
              f:timeoutSeconds: {}
            k:{"name":"probe.validate.usher.dev"}:
              .: {}
              f:admissionReviewVersions: {}
              f:clientConfig:
                .: {}
                f:caBundle: {}
                f:url: {}
              f:failurePolicy: {}
              f:matchConditions:
                .: {}
                k:{"name":"is-a-probe"}:
                  .: {}
                  f:expression: {}
                  f:name: {}
              f:matchPolicy: {}
              f:name: {}
              f:namespaceSelector: {}
              f:objectSelector: {}
              f:rules: {}
              f:sideEffects: {}
              f:timeoutSeconds: {}
            k:{"name":"validate.usher.dev"}:
              .: {}
              f:admissionReviewVersions: {}
              f:clientConfig:
                .: {}
                f:caBundle: {}
                f:url: {}
              f:failurePolicy: {}
              f:matchConditions:
                .: {}
                k:{"name":"judged-by-usher"}:
                  .: {}
                  f:expression: {}
                  f:name: {}
              f:matchPolicy: {}
              f:name: {}
              f:namespaceSelector: {}
              f:objectSelector: {}
              f:rules: {}
              f:sideEffects: {}
              f:timeoutSeconds: {}
        manager: usher
        operation: Update
        time: "2026-12-30T06:39:38Z"
      name: usher
      resourceVersion: "267"
      uid: 1cb4b15b-375e-4b11-8638-07f1ae0e681c
    webhooks:
    - admissionReviewVersions:
      - v1
      clientConfig:
        caBundle: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJnakNDQVNlZ0F3SUJBZ0lVU0piTThrd0V6QnE5NXloV3g2alFWSElpS1pRd0NnWUlLb1pJemowRUF3SXcKSERFYU1CZ0dBMVVFQXhNUmRYTm9aWEl0WTJFdGIzRXlaV05sYzJvd0lCY05Nall4TWpNd01EVXpPVE14V2hnUApNakl5TmpFeE1USXdOak01TXpGYU1Cd3hHakFZQmdOVkJBTVRFWFZ6YUdWeUxXTmhMVzl4TW1WalpYTnFNRmt3CkV3WUhLb1pJemowQ0FRWUlLb1pJemowREFRY0RRZ0FFY0pvS3ByOHVvVVVEZHR3RU5yZEF2aGdlR3UrTGFKbXUKTFVlTm02QXhNbmpCRDNrY1QrQWJBOEdTQkRDRGp3T1NQci9ySGs3TGdqWmJVdlEwcXJYZDRhTkZNRU13RGdZRApWUjBQQVFIL0JBUURBZ0lFTUJJR0ExVWRFd0VCL3dRSU1BWUJBZjhDQVFBd0hRWURWUjBPQkJZRUZLN3BYRndKCllydEdiY0FrVGNzZEsySDgvcmxPTUFvR0NDcUdTTTQ5QkFNQ0Ewa0FNRVlDSVFDQlJ4UjdDblpWT2JVdy9VN2QKSkRkS3NWZnc1OVNuMGdrVGlVaUZWVVQ5S3dJaEFJT012SnZIVVdyckJLcElsbVNpUU90UzJkdGRhcXRPT3BmSwptVXdmb092dQotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
        url: https://${WEBHOOK_ADDRESS}/validate
      failurePolicy: Fail
      matchConditions:
      - expression: |-
          (((request.resource.resource in ["provisioningrequests"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["autoscaling.x-k8s.io"] && request.operation in ["CREATE", "UPDATE"] || (request.resource.resource in ["budgets"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["usher.dev"] && request.operation in ["CREATE", "UPDATE"] || (request.resource.resource in ["gpuclasses"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["usher.dev"] && request.operation in ["CREATE", "UPDATE"] || (request.resource.resource in ["memberclusters"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["usher.dev"] && request.operation in ["CREATE", "UPDATE"] || (request.resource.resource in ["policies"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["usher.dev"] && request.operation in ["CREATE", "UPDATE"] || (request.resource.resource in ["proxies"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["usher.dev"] && request.operation in ["CREATE", "UPDATE"] || (request.resource.resource in ["proxyproviders"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["usher.dev"] && request.operation in ["CREATE", "UPDATE"] || (request.resource.resource in ["works"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["usher.dev"] && request.operation in ["CREATE", "UPDATE"])
           || ((request.resource.resource in ["podtemplates"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in [""] && request.operation in ["CREATE", "UPDATE"]) && (object.?template.metadata.labels[?"usher.dev/gpu-class"].hasValue()
          ))
          && (!(request.?resource.group.orValue('') in ["admissionregistration.k8s.io", "authentication.k8s.io", "authorization.k8s.io"]
           || request.?resource.group.orValue('') + '/' + request.resource.resource in ["/nodes", "coordination.k8s.io/leases", "usher.dev/policies", "usher.dev/policyexceptions"]
           || request.?resource.group.orValue('') + '/' + request.?subResource.orValue('') in ["usher.dev/status", "/finalize"]
           || request.?namespace.orValue('') in ["kube-system", "usher-proxies", "usher-reservations", "usher-system"] && request.?resource.group.orValue('') in ["", "admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io", "apps", "authentication.k8s.io", "authorization.k8s.io", "autoscaling", "batch", "certificates.k8s.io", "coordination.k8s.io", "discovery.k8s.io", "events.k8s.io", "flowcontrol.apiserver.k8s.io", "internal.apiserver.k8s.io", "lifecycle.k8s.io", "networking.k8s.io", "node.k8s.io", "policy", "rbac.authorization.k8s.io", "resource.k8s.io", "scheduling.k8s.io", "storage.k8s.io", "storagemigration.k8s.io"])
           || ((request.resource.resource in ["policies"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["usher.dev"] && request.operation in ["CREATE"] || (request.resource.resource in ["policies"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["usher.dev"] && request.operation in ["UPDATE"]))
          && (request.operation != 'UPDATE' || oldObject == null
           || object.?metadata.labels != oldObject.?metadata.labels
           || object.?metadata.annotations != oldObject.?metadata.annotations
           || object.exists(k, k != 'metadata' && (!(k in oldObject) || object[k] != oldObject[k]))
           || oldObject.exists(k, k != 'metadata' && !(k in object)))
        name: judged-by-usher
      matchPolicy: Equivalent
      name: validate.usher.dev
      namespaceSelector: {}
      objectSelector: {}
      rules:
      - apiGroups:
        - ""
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - podtemplates
        scope: '*'
      - apiGroups:
        - autoscaling.x-k8s.io
        apiVersions:
        - v1
        operations:
        - CREATE
        - UPDATE
        resources:
        - provisioningrequests
        scope: '*'
      - apiGroups:
        - usher.dev
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - budgets
        scope: '*'
      - apiGroups:
        - usher.dev
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - gpuclasses
        scope: '*'
      - apiGroups:
        - usher.dev
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - memberclusters
        scope: '*'
      - apiGroups:
        - usher.dev
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - policies
        scope: '*'
      - apiGroups:
        - usher.dev
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - proxies
        scope: '*'
      - apiGroups:
        - usher.dev
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - proxyproviders
        scope: '*'
      - apiGroups:
        - usher.dev
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - works
        scope: '*'
      sideEffects: NoneOnDryRun
      timeoutSeconds: 5
    - admissionReviewVersions:
      - v1
      clientConfig:
        caBundle: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJnakNDQVNlZ0F3SUJBZ0lVU0piTThrd0V6QnE5NXloV3g2alFWSElpS1pRd0NnWUlLb1pJemowRUF3SXcKSERFYU1CZ0dBMVVFQXhNUmRYTm9aWEl0WTJFdGIzRXlaV05sYzJvd0lCY05Nall4TWpNd01EVXpPVE14V2hnUApNakl5TmpFeE1USXdOak01TXpGYU1Cd3hHakFZQmdOVkJBTVRFWFZ6YUdWeUxXTmhMVzl4TW1WalpYTnFNRmt3CkV3WUhLb1pJemowQ0FRWUlLb1pJemowREFRY0RRZ0FFY0pvS3ByOHVvVVVEZHR3RU5yZEF2aGdlR3UrTGFKbXUKTFVlTm02QXhNbmpCRDNrY1QrQWJBOEdTQkRDRGp3T1NQci9ySGs3TGdqWmJVdlEwcXJYZDRhTkZNRU13RGdZRApWUjBQQVFIL0JBUURBZ0lFTUJJR0ExVWRFd0VCL3dRSU1BWUJBZjhDQVFBd0hRWURWUjBPQkJZRUZLN3BYRndKCllydEdiY0FrVGNzZEsySDgvcmxPTUFvR0NDcUdTTTQ5QkFNQ0Ewa0FNRVlDSVFDQlJ4UjdDblpWT2JVdy9VN2QKSkRkS3NWZnc1OVNuMGdrVGlVaUZWVVQ5S3dJaEFJT012SnZIVVdyckJLcElsbVNpUU90UzJkdGRhcXRPT3BmSwptVXdmb092dQotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
        url: https://${WEBHOOK_ADDRESS}/validate
      failurePolicy: Fail
      matchConditions:
      - expression: |-
          (((request.resource.resource in ["configmaps"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in [""] && request.operation in ["CREATE", "UPDATE"])
           || ((request.resource.resource in ["podtemplates"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in [""] && request.operation in ["CREATE", "UPDATE"]) && (object.?template.spec != oldObject.?template.spec
          )
           || ((request.resource.resource in ["pods"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in [""] && request.operation in ["CREATE", "UPDATE"]) && (object.?metadata.annotations[?"autoscaling.x-k8s.io/consume-provisioning-request"] != oldObject.?metadata.annotations[?"autoscaling.x-k8s.io/consume-provisioning-request"] || object.?metadata.annotations[?"cluster-autoscaler.kubernetes.io/consume-provisioning-request"] != oldObject.?metadata.annotations[?"cluster-autoscaler.kubernetes.io/consume-provisioning-request"] || object.?metadata.annotations[?"usher.dev/request-uid"] != oldObject.?metadata.annotations[?"usher.dev/request-uid"]
          )
           || ((request.resource.resource in ["pods"] && request.?subResource.orValue('') in ["resize"]) && request.?resource.group.orValue('') in [""] && request.operation in ["UPDATE"]) && (object.?metadata.annotations[?"autoscaling.x-k8s.io/consume-provisioning-request"].hasValue() || object.?metadata.annotations[?"cluster-autoscaler.kubernetes.io/consume-provisioning-request"].hasValue()
          ))
          && (!(request.?resource.group.orValue('') in ["admissionregistration.k8s.io", "authentication.k8s.io", "authorization.k8s.io"]
           || request.?resource.group.orValue('') + '/' + request.resource.resource in ["/nodes", "coordination.k8s.io/leases", "usher.dev/policies", "usher.dev/policyexceptions"]
           || request.?resource.group.orValue('') + '/' + request.?subResource.orValue('') in ["usher.dev/status", "/finalize"]
           || request.?namespace.orValue('') in ["kube-system", "usher-proxies", "usher-reservations", "usher-system"] && request.?resource.group.orValue('') in ["", "admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io", "apps", "authentication.k8s.io", "authorization.k8s.io", "autoscaling", "batch", "certificates.k8s.io", "coordination.k8s.io", "discovery.k8s.io", "events.k8s.io", "flowcontrol.apiserver.k8s.io", "internal.apiserver.k8s.io", "lifecycle.k8s.io", "networking.k8s.io", "node.k8s.io", "policy", "rbac.authorization.k8s.io", "resource.k8s.io", "scheduling.k8s.io", "storage.k8s.io", "storagemigration.k8s.io"]))
          && (request.operation != 'UPDATE' || oldObject == null
           || object.?metadata.labels != oldObject.?metadata.labels
           || object.?metadata.annotations != oldObject.?metadata.annotations
           || object.exists(k, k != 'metadata' && (!(k in oldObject) || object[k] != oldObject[k]))
           || oldObject.exists(k, k != 'metadata' && !(k in object)))
        name: judged-by-usher
      matchPolicy: Equivalent
      name: 1089fec543.validate.usher.dev
      namespaceSelector:
        matchLabels:
          team: a
      objectSelector: {}
      rules:
      - apiGroups:
        - ""
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - configmaps
        scope: '*'
      - apiGroups:
        - ""
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - pods
        scope: '*'
      - apiGroups:
        - ""
        apiVersions:
        - '*'
        operations:
        - UPDATE
        resources:
        - pods/resize
        scope: '*'
      - apiGroups:
        - ""
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - podtemplates
        scope: '*'
      sideEffects: NoneOnDryRun
      timeoutSeconds: 5
    - admissionReviewVersions:
      - v1
      clientConfig:
        caBundle: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJnakNDQVNlZ0F3SUJBZ0lVU0piTThrd0V6QnE5NXloV3g2alFWSElpS1pRd0NnWUlLb1pJemowRUF3SXcKSERFYU1CZ0dBMVVFQXhNUmRYTm9aWEl0WTJFdGIzRXlaV05sYzJvd0lCY05Nall4TWpNd01EVXpPVE14V2hnUApNakl5TmpFeE1USXdOak01TXpGYU1Cd3hHakFZQmdOVkJBTVRFWFZ6YUdWeUxXTmhMVzl4TW1WalpYTnFNRmt3CkV3WUhLb1pJemowQ0FRWUlLb1pJemowREFRY0RRZ0FFY0pvS3ByOHVvVVVEZHR3RU5yZEF2aGdlR3UrTGFKbXUKTFVlTm02QXhNbmpCRDNrY1QrQWJBOEdTQkRDRGp3T1NQci9ySGs3TGdqWmJVdlEwcXJYZDRhTkZNRU13RGdZRApWUjBQQVFIL0JBUURBZ0lFTUJJR0ExVWRFd0VCL3dRSU1BWUJBZjhDQVFBd0hRWURWUjBPQkJZRUZLN3BYRndKCllydEdiY0FrVGNzZEsySDgvcmxPTUFvR0NDcUdTTTQ5QkFNQ0Ewa0FNRVlDSVFDQlJ4UjdDblpWT2JVdy9VN2QKSkRkS3NWZnc1OVNuMGdrVGlVaUZWVVQ5S3dJaEFJT012SnZIVVdyckJLcElsbVNpUU90UzJkdGRhcXRPT3BmSwptVXdmb092dQotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
        url: https://${WEBHOOK_ADDRESS}/validate
      failurePolicy: Fail
      matchConditions:
      - expression: |-
          (!(request.?resource.group.orValue('') in ["admissionregistration.k8s.io", "authentication.k8s.io", "authorization.k8s.io"]
           || request.?resource.group.orValue('') + '/' + request.resource.resource in ["/nodes", "coordination.k8s.io/leases", "usher.dev/policies", "usher.dev/policyexceptions"]
           || request.?resource.group.orValue('') + '/' + request.?subResource.orValue('') in ["usher.dev/status", "/finalize"]
           || request.?namespace.orValue('') in ["kube-system", "usher-proxies", "usher-reservations", "usher-system"] && request.?resource.group.orValue('') in ["", "admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io", "apps", "authentication.k8s.io", "authorization.k8s.io", "autoscaling", "batch", "certificates.k8s.io", "coordination.k8s.io", "discovery.k8s.io", "events.k8s.io", "flowcontrol.apiserver.k8s.io", "internal.apiserver.k8s.io", "lifecycle.k8s.io", "networking.k8s.io", "node.k8s.io", "policy", "rbac.authorization.k8s.io", "resource.k8s.io", "scheduling.k8s.io", "storage.k8s.io", "storagemigration.k8s.io"]))
          && (request.operation != 'UPDATE' || oldObject == null
           || object.?metadata.labels != oldObject.?metadata.labels
           || object.?metadata.annotations != oldObject.?metadata.annotations
           || object.exists(k, k != 'metadata' && (!(k in oldObject) || object[k] != oldObject[k]))
           || oldObject.exists(k, k != 'metadata' && !(k in object)))
        name: judged-by-usher
      matchPolicy: Equivalent
      name: c053337237.validate.usher.dev
      namespaceSelector: {}
      objectSelector:
        matchExpressions:
        - key: usher.dev/gpu-class
          operator: Exists
      rules:
      - apiGroups:
        - ""
        apiVersions:
        - '*'
        operations:
        - CREATE
        resources:
        - pods
        scope: '*'
      - apiGroups:
        - ""
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - podtemplates
        scope: '*'
      sideEffects: NoneOnDryRun
      timeoutSeconds: 5
    - admissionReviewVersions:
      - v1
      clientConfig:
        caBundle: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJnakNDQVNlZ0F3SUJBZ0lVU0piTThrd0V6QnE5NXloV3g2alFWSElpS1pRd0NnWUlLb1pJemowRUF3SXcKSERFYU1CZ0dBMVVFQXhNUmRYTm9aWEl0WTJFdGIzRXlaV05sYzJvd0lCY05Nall4TWpNd01EVXpPVE14V2hnUApNakl5TmpFeE1USXdOak01TXpGYU1Cd3hHakFZQmdOVkJBTVRFWFZ6YUdWeUxXTmhMVzl4TW1WalpYTnFNRmt3CkV3WUhLb1pJemowQ0FRWUlLb1pJemowREFRY0RRZ0FFY0pvS3ByOHVvVVVEZHR3RU5yZEF2aGdlR3UrTGFKbXUKTFVlTm02QXhNbmpCRDNrY1QrQWJBOEdTQkRDRGp3T1NQci9ySGs3TGdqWmJVdlEwcXJYZDRhTkZNRU13RGdZRApWUjBQQVFIL0JBUURBZ0lFTUJJR0ExVWRFd0VCL3dRSU1BWUJBZjhDQVFBd0hRWURWUjBPQkJZRUZLN3BYRndKCllydEdiY0FrVGNzZEsySDgvcmxPTUFvR0NDcUdTTTQ5QkFNQ0Ewa0FNRVlDSVFDQlJ4UjdDblpWT2JVdy9VN2QKSkRkS3NWZnc1OVNuMGdrVGlVaUZWVVQ5S3dJaEFJT012SnZIVVdyckJLcElsbVNpUU90UzJkdGRhcXRPT3BmSwptVXdmb092dQotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
        url: https://${WEBHOOK_ADDRESS}/validate
      failurePolicy: Ignore
      matchConditions:
      - expression: |-
          (((request.resource.resource in ["policyexceptions"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["usher.dev"] && request.operation in ["CREATE", "UPDATE"])
           || ((request.resource.resource in ["deployments"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["apps"] && request.operation in ["CREATE", "UPDATE"] || (request.resource.resource in ["statefulsets"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["apps"] && request.operation in ["CREATE", "UPDATE"] || (request.resource.resource in ["replicasets"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["apps"] && request.operation in ["CREATE", "UPDATE"] || (request.resource.resource in ["daemonsets"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["apps"] && request.operation in ["CREATE", "UPDATE"] || (request.resource.resource in ["jobs"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["batch"] && request.operation in ["CREATE", "UPDATE"] || (request.resource.resource in ["cronjobs"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["batch"] && request.operation in ["CREATE", "UPDATE"] || (request.resource.resource in ["podtemplates"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in [""] && request.operation in ["CREATE", "UPDATE"] || (request.resource.resource in ["jobsets"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["jobset.x-k8s.io"] && request.operation in ["CREATE", "UPDATE"] || (request.resource.resource in ["rayclusters"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["ray.io"] && request.operation in ["CREATE", "UPDATE"] || (request.resource.resource in ["rayjobs"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["ray.io"] && request.operation in ["CREATE", "UPDATE"] || (request.resource.resource in ["pytorchjobs"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["kubeflow.org"] && request.operation in ["CREATE", "UPDATE"] || (request.resource.resource in ["mpijobs"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["kubeflow.org"] && request.operation in ["CREATE", "UPDATE"]) && (object.metadata.?annotations[?"autoscaling.x-k8s.io/consume-provisioning-request"].hasValue() || object.metadata.?annotations[?"cluster-autoscaler.kubernetes.io/consume-provisioning-request"].hasValue()
          ))
          && (!(request.?resource.group.orValue('') in ["admissionregistration.k8s.io", "authentication.k8s.io", "authorization.k8s.io"]
           || request.?resource.group.orValue('') + '/' + request.resource.resource in ["/nodes", "coordination.k8s.io/leases", "usher.dev/policies", "usher.dev/policyexceptions"]
           || request.?resource.group.orValue('') + '/' + request.?subResource.orValue('') in ["usher.dev/status", "/finalize"]
           || request.?namespace.orValue('') in ["kube-system", "usher-proxies", "usher-reservations", "usher-system"] && request.?resource.group.orValue('') in ["", "admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io", "apps", "authentication.k8s.io", "authorization.k8s.io", "autoscaling", "batch", "certificates.k8s.io", "coordination.k8s.io", "discovery.k8s.io", "events.k8s.io", "flowcontrol.apiserver.k8s.io", "internal.apiserver.k8s.io", "lifecycle.k8s.io", "networking.k8s.io", "node.k8s.io", "policy", "rbac.authorization.k8s.io", "resource.k8s.io", "scheduling.k8s.io", "storage.k8s.io", "storagemigration.k8s.io"])
           || ((request.resource.resource in ["policyexceptions"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["usher.dev"] && request.operation in ["CREATE"] || (request.resource.resource in ["policyexceptions"] && request.?subResource.orValue('') in [""]) && request.?resource.group.orValue('') in ["usher.dev"] && request.operation in ["UPDATE"]))
          && (request.operation != 'UPDATE' || oldObject == null
           || object.?metadata.labels != oldObject.?metadata.labels
           || object.?metadata.annotations != oldObject.?metadata.annotations
           || object.exists(k, k != 'metadata' && (!(k in oldObject) || object[k] != oldObject[k]))
           || oldObject.exists(k, k != 'metadata' && !(k in object)))
        name: judged-by-usher
      matchPolicy: Equivalent
      name: ignore.validate.usher.dev
      namespaceSelector: {}
      objectSelector: {}
      rules:
      - apiGroups:
        - ""
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - podtemplates
        scope: '*'
      - apiGroups:
        - apps
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - daemonsets
        scope: '*'
      - apiGroups:
        - apps
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - deployments
        scope: '*'
      - apiGroups:
        - apps
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - replicasets
        scope: '*'
      - apiGroups:
        - apps
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - statefulsets
        scope: '*'
      - apiGroups:
        - batch
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - cronjobs
        scope: '*'
      - apiGroups:
        - batch
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - jobs
        scope: '*'
      - apiGroups:
        - jobset.x-k8s.io
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - jobsets
        scope: '*'
      - apiGroups:
        - kubeflow.org
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - mpijobs
        scope: '*'
      - apiGroups:
        - kubeflow.org
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - pytorchjobs
        scope: '*'
      - apiGroups:
        - ray.io
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - rayclusters
        scope: '*'
      - apiGroups:
        - ray.io
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - rayjobs
        scope: '*'
      - apiGroups:
        - usher.dev
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - policyexceptions
        scope: '*'
      sideEffects: NoneOnDryRun
      timeoutSeconds: 5
    - admissionReviewVersions:
      - v1
      clientConfig:
        caBundle: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJnakNDQVNlZ0F3SUJBZ0lVU0piTThrd0V6QnE5NXloV3g2alFWSElpS1pRd0NnWUlLb1pJemowRUF3SXcKSERFYU1CZ0dBMVVFQXhNUmRYTm9aWEl0WTJFdGIzRXlaV05sYzJvd0lCY05Nall4TWpNd01EVXpPVE14V2hnUApNakl5TmpFeE1USXdOak01TXpGYU1Cd3hHakFZQmdOVkJBTVRFWFZ6YUdWeUxXTmhMVzl4TW1WalpYTnFNRmt3CkV3WUhLb1pJemowQ0FRWUlLb1pJemowREFRY0RRZ0FFY0pvS3ByOHVvVVVEZHR3RU5yZEF2aGdlR3UrTGFKbXUKTFVlTm02QXhNbmpCRDNrY1QrQWJBOEdTQkRDRGp3T1NQci9ySGs3TGdqWmJVdlEwcXJYZDRhTkZNRU13RGdZRApWUjBQQVFIL0JBUURBZ0lFTUJJR0ExVWRFd0VCL3dRSU1BWUJBZjhDQVFBd0hRWURWUjBPQkJZRUZLN3BYRndKCllydEdiY0FrVGNzZEsySDgvcmxPTUFvR0NDcUdTTTQ5QkFNQ0Ewa0FNRVlDSVFDQlJ4UjdDblpWT2JVdy9VN2QKSkRkS3NWZnc1OVNuMGdrVGlVaUZWVVQ5S3dJaEFJT012SnZIVVdyckJLcElsbVNpUU90UzJkdGRhcXRPT3BmSwptVXdmb092dQotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
        url: https://${WEBHOOK_ADDRESS}/validate
      failurePolicy: Ignore
      matchConditions:
      - expression: |-
          (!(request.?resource.group.orValue('') in ["admissionregistration.k8s.io", "authentication.k8s.io", "authorization.k8s.io"]
           || request.?resource.group.orValue('') + '/' + request.resource.resource in ["/nodes", "coordination.k8s.io/leases", "usher.dev/policies", "usher.dev/policyexceptions"]
           || request.?resource.group.orValue('') + '/' + request.?subResource.orValue('') in ["usher.dev/status", "/finalize"]
           || request.?namespace.orValue('') in ["kube-system", "usher-proxies", "usher-reservations", "usher-system"] && request.?resource.group.orValue('') in ["", "admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io", "apps", "authentication.k8s.io", "authorization.k8s.io", "autoscaling", "batch", "certificates.k8s.io", "coordination.k8s.io", "discovery.k8s.io", "events.k8s.io", "flowcontrol.apiserver.k8s.io", "internal.apiserver.k8s.io", "lifecycle.k8s.io", "networking.k8s.io", "node.k8s.io", "policy", "rbac.authorization.k8s.io", "resource.k8s.io", "scheduling.k8s.io", "storage.k8s.io", "storagemigration.k8s.io"]))
          && (request.operation != 'UPDATE' || oldObject == null
           || object.?metadata.labels != oldObject.?metadata.labels
           || object.?metadata.annotations != oldObject.?metadata.annotations
           || object.exists(k, k != 'metadata' && (!(k in oldObject) || object[k] != oldObject[k]))
           || oldObject.exists(k, k != 'metadata' && !(k in object)))
        name: judged-by-usher
      matchPolicy: Equivalent
      name: 59c9ca2382.ignore.validate.usher.dev
      namespaceSelector:
        matchLabels:
          team: a
      objectSelector: {}
      rules:
      - apiGroups:
        - ""
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - podtemplates
        scope: '*'
      - apiGroups:
        - apps
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - daemonsets
        scope: '*'
      - apiGroups:
        - apps
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - deployments
        scope: '*'
      - apiGroups:
        - apps
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - replicasets
        scope: '*'
      - apiGroups:
        - apps
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - statefulsets
        scope: '*'
      - apiGroups:
        - batch
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - cronjobs
        scope: '*'
      - apiGroups:
        - batch
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - jobs
        scope: '*'
      - apiGroups:
        - jobset.x-k8s.io
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - jobsets
        scope: '*'
      - apiGroups:
        - kubeflow.org
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - mpijobs
        scope: '*'
      - apiGroups:
        - kubeflow.org
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - pytorchjobs
        scope: '*'
      - apiGroups:
        - ray.io
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - rayclusters
        scope: '*'
      - apiGroups:
        - ray.io
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - rayjobs
        scope: '*'
      sideEffects: NoneOnDryRun
      timeoutSeconds: 5
    - admissionReviewVersions:
      - v1
      clientConfig:
        caBundle: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJnakNDQVNlZ0F3SUJBZ0lVU0piTThrd0V6QnE5NXloV3g2alFWSElpS1pRd0NnWUlLb1pJemowRUF3SXcKSERFYU1CZ0dBMVVFQXhNUmRYTm9aWEl0WTJFdGIzRXlaV05sYzJvd0lCY05Nall4TWpNd01EVXpPVE14V2hnUApNakl5TmpFeE1USXdOak01TXpGYU1Cd3hHakFZQmdOVkJBTVRFWFZ6YUdWeUxXTmhMVzl4TW1WalpYTnFNRmt3CkV3WUhLb1pJemowQ0FRWUlLb1pJemowREFRY0RRZ0FFY0pvS3ByOHVvVVVEZHR3RU5yZEF2aGdlR3UrTGFKbXUKTFVlTm02QXhNbmpCRDNrY1QrQWJBOEdTQkRDRGp3T1NQci9ySGs3TGdqWmJVdlEwcXJYZDRhTkZNRU13RGdZRApWUjBQQVFIL0JBUURBZ0lFTUJJR0ExVWRFd0VCL3dRSU1BWUJBZjhDQVFBd0hRWURWUjBPQkJZRUZLN3BYRndKCllydEdiY0FrVGNzZEsySDgvcmxPTUFvR0NDcUdTTTQ5QkFNQ0Ewa0FNRVlDSVFDQlJ4UjdDblpWT2JVdy9VN2QKSkRkS3NWZnc1OVNuMGdrVGlVaUZWVVQ5S3dJaEFJT012SnZIVVdyckJLcElsbVNpUU90UzJkdGRhcXRPT3BmSwptVXdmb092dQotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
        url: https://${WEBHOOK_ADDRESS}/probe
      failurePolicy: Fail
      matchConditions:
      - expression: request.?dryRun.orValue(false) && request.?options.fieldManager.orValue('')
          == "usher-probe-2296ab73d2efaa7e-WR2VT7C6GEY4LGUMLV44V774FJ"
        name: is-a-probe
      matchPolicy: Equivalent
      name: probe.validate.usher.dev
      namespaceSelector: {}
      objectSelector: {}
      rules:
      - apiGroups:
        - usher.dev
        apiVersions:
        - '*'
        operations:
        - UPDATE
        resources:
        - budgets/status
        - policies/status
        scope: '*'
      sideEffects: NoneOnDryRun
      timeoutSeconds: 5
revision: 366
time: "2026-12-30T06:40:05Z"
