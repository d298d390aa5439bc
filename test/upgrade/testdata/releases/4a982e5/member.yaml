# Recorded; do not edit. Its keys and passwords are throwaway ones. See ../../README.md.
objects:
  /registry/autoscaling.x-k8s.io/provisioningrequests/team/remote:
    apiVersion: autoscaling.x-k8s.io/v1
    kind: ProvisioningRequest
    metadata:
      annotations:
        usher.dev/work: team/remote
      creationTimestamp: "2026-12-30T06:39:49Z"
      generation: 1
      labels:
        usher.dev/work-uid: 7688bd71-c5c1-403b-9758-9ab3363a8bc2
      managedFields:
      - apiVersion: autoscaling.x-k8s.io/v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:annotations:
              f:usher.dev/work: {}
            f:labels:
              f:usher.dev/work-uid: {}
          f:spec:
            f:podSets: {}
            f:provisioningClassName: {}
        manager: usher-work
        operation: Apply
        time: "2026-12-30T06:39:49Z"
      - apiVersion: autoscaling.x-k8s.io/v1
        fieldsType: FieldsV1
        fieldsV1:
          f:status:
            .: {}
            f:conditions:
              .: {}
              k:{"type":"Provisioned"}:
                .: {}
                f:lastTransitionTime: {}
                f:message: {}
                f:reason: {}
                f:status: {}
                f:type: {}
        manager: kubectl-patch
        operation: Update
        subresource: status
        time: "2026-12-30T06:39:51Z"
      name: remote
      namespace: team
      resourceVersion: "257"
      uid: ee22c703-d0d0-4204-93da-9c7540d27b6f
    spec:
      podSets:
      - count: 2
        podTemplateRef:
          name: remote
      provisioningClassName: check-capacity.autoscaling.x-k8s.io
    status:
      conditions:
      - lastTransitionTime: "2026-01-01T00:00:00Z"
        message: ""
        reason: CapacityIsFound
        status: "True"
        type: Provisioned
  /registry/clusterrolebindings/team:
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata:
      creationTimestamp: "2026-12-30T06:39:34Z"
      managedFields:
      - apiVersion: rbac.authorization.k8s.io/v1
        fieldsType: FieldsV1
        fieldsV1:
          f:roleRef: {}
          f:subjects: {}
        manager: kubectl-create
        operation: Update
        time: "2026-12-30T06:39:34Z"
      name: team
      resourceVersion: "249"
      uid: 4072c680-24cc-4c0b-9751-fdfe70efeeda
    roleRef:
      apiGroup: rbac.authorization.k8s.io
      kind: ClusterRole
      name: cluster-admin
    subjects:
    - apiGroup: rbac.authorization.k8s.io
      kind: User
      name: usher:team
  /registry/configmaps/team/settings:
    apiVersion: v1
    data:
      size: small
    kind: ConfigMap
    metadata:
      annotations:
        usher.dev/work: team/remote
      creationTimestamp: "2026-12-30T06:39:49Z"
      labels:
        owner: ada
        usher.dev/work-uid: 7688bd71-c5c1-403b-9758-9ab3363a8bc2
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:data:
            f:size: {}
          f:metadata:
            f:annotations:
              f:usher.dev/work: {}
            f:labels:
              f:owner: {}
              f:usher.dev/work-uid: {}
        manager: usher-work
        operation: Apply
        time: "2026-12-30T06:39:49Z"
      name: settings
      namespace: team
      resourceVersion: "253"
      uid: 90505148-497f-4f8a-88a4-6afd636e5a3e
  /registry/namespaces/kube-system:
    apiVersion: v1
    kind: Namespace
    metadata:
      creationTimestamp: "2026-12-30T06:38:48Z"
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
        time: "2026-12-30T06:38:48Z"
      name: kube-system
      resourceVersion: "5"
      uid: 6e98d504-d3b3-493f-9d16-6e8a437ddd80
    spec:
      finalizers:
      - kubernetes
    status:
      phase: Active
  /registry/namespaces/team:
    apiVersion: v1
    kind: Namespace
    metadata:
      creationTimestamp: "2026-12-30T06:39:34Z"
      labels:
        kubernetes.io/metadata.name: team
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:labels:
              .: {}
              f:kubernetes.io/metadata.name: {}
        manager: kubectl-create
        operation: Update
        time: "2026-12-30T06:39:34Z"
      name: team
      resourceVersion: "248"
      uid: aabef4c7-df27-4db1-99a0-1af180b113c9
    spec:
      finalizers:
      - kubernetes
    status:
      phase: Active
  /registry/podtemplates/team/remote:
    apiVersion: v1
    kind: PodTemplate
    metadata:
      annotations:
        usher.dev/template-digest: f89e578330fbd140cadedc453bd53a2c
        usher.dev/work: team/remote
      creationTimestamp: "2026-12-30T06:39:49Z"
      generation: 1
      labels:
        usher.dev/work-uid: 7688bd71-c5c1-403b-9758-9ab3363a8bc2
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:annotations:
              f:usher.dev/template-digest: {}
              f:usher.dev/work: {}
            f:labels:
              f:usher.dev/work-uid: {}
          f:template:
            f:spec:
              f:containers:
                k:{"name":"train"}:
                  .: {}
                  f:image: {}
                  f:name: {}
                  f:resources:
                    f:limits:
                      f:nvidia.com/gpu: {}
        manager: usher-work
        operation: Apply
        time: "2026-12-30T06:39:49Z"
      name: remote
      namespace: team
      resourceVersion: "254"
      uid: d4a88d8d-e0b2-4b91-be7f-aa95b6229a42
    template:
      metadata: {}
      spec:
        containers:
        - image: trainer
          imagePullPolicy: Always
          name: train
          resources:
            limits:
              nvidia.com/gpu: "1"
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
        dnsPolicy: ClusterFirst
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
revision: 260
time: "2026-12-30T06:40:06Z"
