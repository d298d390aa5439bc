version: "2"
run:
  timeout: 30m
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/usher-k8s/usher]
linters:
  default: standard
  enable:
  - bodyclose
  - containedctx
  - copyloopvar
  - depguard
  - durationcheck
  - errorlint
  - gocyclo
  - intrange
  - misspell
  - nolintlint
  - revive
  - unconvert
  - unparam
  - usestdlibvars
  - usetesting
  - wastedassign
  exclusions:
    generated: strict
    presets: [std-error-handling]
  settings:
    gocyclo:
      min-complexity: 22
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      checks: [all, -QF1008] # Naming an embedded field can be clearer.
    usetesting:
      context-background: false # A test's context has ended by the time its clean-ups run.
    misspell:
      ignore-rules: [priviliged, paramters] # Slips that tests make on purpose.
    depguard:
      rules:
        api:
          files: ["**/api/**"]
          list-mode: strict
          allow: [$gostd, k8s.io/api/, k8s.io/apimachinery/]
        layers:
          files: ["**/internal/**", "**/webhooks/**", "**/controllers/**", "**/certs/**", "!$test"]
          deny:
          - {pkg: github.com/usher-k8s/usher/webhooks, desc: only cmd wires the parts together}
          - {pkg: github.com/usher-k8s/usher/controllers, desc: only cmd wires the parts together}
          - {pkg: github.com/usher-k8s/usher/certs, desc: only cmd wires the parts together}
        certs:
          files: ["**/certs/**", "!$test"]
          deny:
          - {pkg: github.com/usher-k8s/usher/api, desc: certs knows nothing of Usher's kinds}
        product:
          files: ["**/internal/**", "**/webhooks/**", "**/controllers/**", "**/certs/**", "**/cmd/**", "!$test"]
          deny:
          - {pkg: github.com/usher-k8s/usher/test, desc: test code stays out of the product}
          - {pkg: k8s.io/client-go/kubernetes$, desc: the whole clientset adds 9 MB to the binary; use a typed client}
