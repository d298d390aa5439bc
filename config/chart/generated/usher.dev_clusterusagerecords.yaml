---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: clusterusagerecords.usher.dev
spec:
  group: usher.dev
  names:
    kind: ClusterUsageRecord
    listKind: ClusterUsageRecordList
    plural: clusterusagerecords
    singular: clusterusagerecord
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.budget
      name: Budget
      type: string
    - jsonPath: .spec.month
      name: Month
      type: string
    - jsonPath: .spec.through
      name: Through
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ClusterUsageRecord is what the namespaces of one Budget used in one month. Usher writes it, and keeps it
          for 13 months, whatever becomes of the Budget. A Budget that is created again starts another, and the two add up.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: spec is the usage. It is no status, since a restore would
              drop that.
            properties:
              budget:
                description: budget is the Budget's name.
                maxLength: 253
                type: string
              days:
                description: days are those on which anything was used, in order.
                items:
                  description: UsageDay is the usage of one date.
                  properties:
                    date:
                      description: date is the date in the Budget's time zone, such
                        as 2027-01-31.
                      maxLength: 10
                      pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}$
                      type: string
                    rows:
                      description: |-
                        rows are in the order of their namespaces, kinds and names. In a day of too many, the smallest lose their
                        kind and name, and then their namespace, and are added up. The day's total stays exact.
                      items:
                        description: |-
                          UsageRow is what one workload, pod, request or proxy used in a day. A device is there under each of its
                          names, such as nvidia.com/gpu and gpuclass.usher.dev/h100.
                        properties:
                          idle:
                            additionalProperties:
                              anyOf:
                              - type: integer
                              - type: string
                              maxLength: 100
                              pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?0*[0-9]{1,2}))?$
                              x-kubernetes-int-or-string: true
                            description: idle has the resource-seconds that were reserved,
                              and that no pod had.
                            maxProperties: 160
                            type: object
                          kind:
                            description: |-
                              kind is that of the pods' controller, or Pod, ProvisioningRequest, ResourceClaim, Proxy or ProxyPool. It is empty
                              in the row of all of a namespace's others.
                            maxLength: 63
                            type: string
                          name:
                            description: name is the object's.
                            maxLength: 253
                            type: string
                          namespace:
                            description: namespace is empty in the row of all other
                              namespaces.
                            maxLength: 63
                            type: string
                          shared:
                            description: |-
                              shared means that a narrower Budget selected the namespace too, and has the same hours in its own record.
                              A sum over Budgets leaves such rows out.
                            type: boolean
                          used:
                            additionalProperties:
                              anyOf:
                              - type: integer
                              - type: string
                              maxLength: 100
                              pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?0*[0-9]{1,2}))?$
                              x-kubernetes-int-or-string: true
                            description: used has the resource-seconds of pods on
                              nodes, and of proxies.
                            maxProperties: 160
                            type: object
                        type: object
                      maxItems: 512
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - date
                  - rows
                  type: object
                maxItems: 31
                type: array
                x-kubernetes-list-type: atomic
              gaps:
                description: gaps are the times in which Usher was not watching. A
                  pod that was deleted in one lacks its part of it.
                items:
                  description: UsageGap is a time in which Usher was not watching.
                  properties:
                    from:
                      description: from is its start.
                      format: date-time
                      type: string
                    to:
                      description: to is its end.
                      format: date-time
                      type: string
                  required:
                  - from
                  - to
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              month:
                description: month is the year and the month, such as 2027-01.
                maxLength: 7
                pattern: ^[0-9]{4}-[0-9]{2}$
                type: string
              through:
                description: through is the time up to which everything is counted.
                  Nothing before it is counted again.
                format: date-time
                type: string
              timeZone:
                description: timeZone is the zone in which the latest day was counted.
                maxLength: 64
                type: string
            required:
            - budget
            - month
            - through
            - timeZone
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
