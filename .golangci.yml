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
  - forbidigo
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
    rules:
    - {path: '_test\.go$|^test/', linters: [forbidigo]}
  settings:
    forbidigo:
      forbid:
      - pattern: DefaultUnstructuredConverter\.FromUnstructured|resource\.ParseQuantity
        msg: a quantity such as 1e-999999999 never finishes parsing; use internal/kube/quantity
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
      ignore-rules: [priviliged, paramters, registy] # Slips that tests make on purpose.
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
        # Imports run down this list of subjects.
        offline:
          files: ["**/internal/offline/**", "!$test"]
          deny:
          - {pkg: github.com/usher-k8s/usher/internal/cli, desc: cli is above offline}
        admission:
          files: ["**/internal/admission/**", "!$test"]
          deny:
          - {pkg: github.com/usher-k8s/usher/internal/cli, desc: cli is above admission}
          - {pkg: github.com/usher-k8s/usher/internal/offline, desc: offline is above admission}
        capacity:
          files: ["**/internal/capacity/**", "!$test"]
          deny:
          - {pkg: github.com/usher-k8s/usher/internal/cli, desc: cli is above capacity}
          - {pkg: github.com/usher-k8s/usher/internal/offline, desc: offline is above capacity}
          - {pkg: github.com/usher-k8s/usher/internal/admission, desc: admission is above capacity}
        egress:
          files: ["**/internal/egress/**", "!$test"]
          deny:
          - {pkg: github.com/usher-k8s/usher/internal/cli, desc: cli is above egress}
          - {pkg: github.com/usher-k8s/usher/internal/offline, desc: offline is above egress}
          - {pkg: github.com/usher-k8s/usher/internal/admission, desc: admission is above egress}
          - {pkg: github.com/usher-k8s/usher/internal/capacity, desc: capacity is above egress}
        multicluster:
          files: ["**/internal/multicluster/**", "!$test"]
          deny:
          - {pkg: github.com/usher-k8s/usher/internal/cli, desc: cli is above multicluster}
          - {pkg: github.com/usher-k8s/usher/internal/offline, desc: offline is above multicluster}
          - {pkg: github.com/usher-k8s/usher/internal/admission, desc: admission is above multicluster}
          - {pkg: github.com/usher-k8s/usher/internal/capacity, desc: capacity is above multicluster}
          - {pkg: github.com/usher-k8s/usher/internal/egress, desc: egress is above multicluster}
        telemetry:
          files: ["**/internal/telemetry/**", "!$test"]
          deny:
          - {pkg: github.com/usher-k8s/usher/internal/cli, desc: cli is above telemetry}
          - {pkg: github.com/usher-k8s/usher/internal/offline, desc: offline is above telemetry}
          - {pkg: github.com/usher-k8s/usher/internal/admission, desc: admission is above telemetry}
          - {pkg: github.com/usher-k8s/usher/internal/capacity, desc: capacity is above telemetry}
          - {pkg: github.com/usher-k8s/usher/internal/egress, desc: egress is above telemetry}
          - {pkg: github.com/usher-k8s/usher/internal/multicluster, desc: multicluster is above telemetry}
        kube:
          files: ["**/internal/kube/**", "!$test"]
          deny:
          - {pkg: github.com/usher-k8s/usher/internal/cli, desc: cli is above kube}
          - {pkg: github.com/usher-k8s/usher/internal/offline, desc: offline is above kube}
          - {pkg: github.com/usher-k8s/usher/internal/admission, desc: admission is above kube}
          - {pkg: github.com/usher-k8s/usher/internal/capacity, desc: capacity is above kube}
          - {pkg: github.com/usher-k8s/usher/internal/egress, desc: egress is above kube}
          - {pkg: github.com/usher-k8s/usher/internal/multicluster, desc: multicluster is above kube}
          - {pkg: github.com/usher-k8s/usher/internal/telemetry, desc: telemetry is above kube}
        text:
          files: ["**/internal/text/**", "!$test"]
          deny:
          - {pkg: github.com/usher-k8s/usher/internal/cli, desc: cli is above text}
          - {pkg: github.com/usher-k8s/usher/internal/offline, desc: offline is above text}
          - {pkg: github.com/usher-k8s/usher/internal/admission, desc: admission is above text}
          - {pkg: github.com/usher-k8s/usher/internal/capacity, desc: capacity is above text}
          - {pkg: github.com/usher-k8s/usher/internal/egress, desc: egress is above text}
          - {pkg: github.com/usher-k8s/usher/internal/multicluster, desc: multicluster is above text}
          - {pkg: github.com/usher-k8s/usher/internal/telemetry, desc: telemetry is above text}
          - {pkg: github.com/usher-k8s/usher/internal/kube, desc: kube is above text}
        review:
          files: ["**/internal/admission/review/**", "**/internal/admission/policy/**", "!$test"]
          deny:
          - {pkg: github.com/usher-k8s/usher/internal/egress, desc: what knows a governed kind belongs in rules}
          - {pkg: github.com/usher-k8s/usher/internal/multicluster, desc: what knows a governed kind belongs in rules}
        certs:
          files: ["**/certs/**", "!$test"]
          deny:
          - {pkg: github.com/usher-k8s/usher/api, desc: certs knows nothing of Usher's kinds}
        product:
          files: ["**/internal/**", "**/webhooks/**", "**/controllers/**", "**/certs/**", "**/cmd/**", "!$test"]
          deny:
          - {pkg: github.com/usher-k8s/usher/test, desc: test code stays out of the product}
          - {pkg: k8s.io/client-go/kubernetes$, desc: the whole clientset adds 9 MB to the binary; use a typed client}
