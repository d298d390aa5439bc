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
      # The fault suite builds the last release from the history.
      with: {persist-credentials: false, fetch-depth: 0}
    - uses: actions/setup-go@v6
      with: {go-version-file: go.mod, cache-dependency-path: "**/go.sum"}
    - uses: mamba-org/setup-micromamba@v2
    - uses: actions/cache@v4
      with:
        path: ~/.cache/usher
        key: usher-${{ runner.os }}-${{ hashFiles('test/controlplane/binaries/go.mod', 'hack/*.sh', '.ci/run') }}
    # It also runs the image in a user namespace.
    - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
    - run: .ci/run
