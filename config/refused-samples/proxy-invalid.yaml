# Refused by Usher's built-in rules, which need no Policy.
apiVersion: usher.dev/v1alpha1
kind: Proxy
metadata:
  name: scraper
  namespace: team-a
spec:
  provider: locl # No such ProxyProvider.
  allowedSources: [192.0.2.7] # Not a CIDR.
  allowedDestinations: ["https://example.com"] # Not a domain.
