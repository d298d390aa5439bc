# Keeps an Ingress from taking a host that an Ingress in another namespace has, whatever their classes. A wildcard such as
# *.example.com has every name of one more label. A rule without a host takes none.
#
# It needs no edit. List in sharedWildcards the namespaces whose wildcards are only fallbacks, and leave their names to others.
# Two Ingresses that are created at the same moment can both pass. The audit then reports them.
apiVersion: usher.dev/v1alpha1
kind: Policy
metadata:
  name: unique-ingress-hosts
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [ingresses]}

  lookups:
  - {name: ingresses, apiVersion: networking.k8s.io/v1, kind: Ingress}

  variables:
  - {name: sharedWildcards, expression: "[]"}

  - {name: own, expression: object.metadata.namespace}

  validations:
  - name: unique-host
    forEach: ["spec.rules[*].host"]
    expression: >-
      item == '' || lookups.ingresses.where('spec.rules[*].host', item).all(i, i.metadata.namespace == variables.own)
    messageExpression: "'another namespace has the host ' + item + '; choose another'"

  - name: under-wildcard
    forEach: ["spec.rules[*].host"]
    expression: |-
      item.startsWith('*') || !item.contains('.') ||
      lookups.ingresses.where('spec.rules[*].host', '*' + item.substring(item.indexOf('.'))).all(i,
        i.metadata.namespace == variables.own || i.metadata.namespace in variables.sharedWildcards)
    messageExpression: "'another namespace has a wildcard that covers ' + item + '; choose another host'"

  - name: wildcard
    forEach: ["spec.rules[*].host"]
    expression: |-
      !item.startsWith('*') || variables.own in variables.sharedWildcards ||
      [item.substring(1)].all(domain, lookups.ingresses.list().all(i,
        i.metadata.namespace == variables.own || i.spec.?rules.orValue([]).all(r,
          !r.?host.orValue('').endsWith(domain) || r.host == item || r.host.substring(r.host.indexOf('.')) != domain)))
    messageExpression: "item + ' covers a host of another namespace; list your own hosts instead'"
