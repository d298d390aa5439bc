name: CI
on:
  push: {branches: [main]}
  pull_request:
permissions:
  contents: read
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true
jobs:
  ci:
    runs-on: ubuntu-24.04
    # With no cache, it first builds Kubernetes. A run that is cut short saves none.
    timeout-minutes: 120
    steps:
    - uses: actions/checkout@v5
      with: {persist-credentials: false}
    - uses: actions/setup-go@v6
      with: {go-version-file: go.mod, cache-dependency-path: "**/go.sum"}
    - uses: mamba-org/setup-micromamba@v2
    - uses: actions/cache@v4
      with:
        path: ~/.cache/usher
        key: usher-${{ runner.os }}-${{ hashFiles('test/controlplane/binaries/go.mod', 'hack/*.sh', '.ci/run') }}
    - run: .ci/run
