# Three proxies on the default provider, behind one URL that never changes. A container takes it with:
#
#   envFrom:
#   - secretRef: {name: crawlers-pool}
apiVersion: usher.dev/v1alpha1
kind: ProxyPool
metadata:
  name: crawlers
  namespace: team-a
spec:
  replicas: 3
  # The spec of each member. Without this list they connect to any public address.
  # template:
  #   allowedDestinations: [.example.com]
  rotation:
    maxAgeSeconds: 21600 # each member is replaced after six hours
    drainSeconds: 10
