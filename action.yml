name: Usher check
description: Judge Kubernetes manifests as the cluster would, and show the findings on the pull request.
branding: {icon: check-circle, color: green}

inputs:
  paths:
    description: Files and folders to check, one a line. The default is the paths in .usher.yaml.
    default: ""
  policies:
    description: Files and folders for --policies, one a line. With them, .usher.yaml can lift nothing.
    default: ""
  base:
    description: Revision to judge the change from, which needs fetch-depth 0. With auto it is the base of a pull request or a merge queue, and none judges everything.
    default: auto
  args:
    description: More arguments of usher check, one a line, such as --namespace=shop.
    default: ""
  pull:
    description: Whether to fetch Helm charts from their repositories, as --pull does, and cache them between runs.
    default: "false"
  comment:
    description: Whether to keep the report in a comment on the pull request. It needs the permission to write pull-requests.
    default: "false"

outputs:
  status:
    description: The exit status. 0 is admitted, 1 denied and 2 undecided.
    value: ${{ steps.check.outputs.status }}
  markdown:
    description: Path of the report in Markdown.
    value: ${{ steps.check.outputs.markdown }}
  sarif:
    description: Path of the report in SARIF. It is empty if the check could not start.
    value: ${{ steps.check.outputs.sarif }}

# A value reaches a script only through its environment. An expression in `run` would be pasted into the script, and run.
runs:
  using: composite
  steps:
  - id: source
    name: Identify Usher's source
    shell: bash
    run: bash "$GITHUB_ACTION_PATH/hack/action/identify.sh"
  - id: cache
    uses: actions/cache/restore@v4
    with:
      path: ${{ steps.source.outputs.bin }}
      key: ${{ steps.source.outputs.key }}
  - if: steps.cache.outputs.cache-hit != 'true'
    uses: actions/setup-go@v6
    with:
      go-version: ${{ steps.source.outputs.go }}
      cache: false
  - id: build
    name: Build Usher
    if: steps.cache.outputs.cache-hit != 'true'
    shell: bash
    env:
      BIN: ${{ steps.source.outputs.bin }}
    run: go build -C "$GITHUB_ACTION_PATH" -buildvcs=false -tags=kustomize_disable_go_plugin_support -ldflags=-w -o "$BIN/" ./cmd/usher
  # At the end of a job that fails, as this one may, nothing would be saved.
  - if: steps.cache.outputs.cache-hit != 'true'
    uses: actions/cache/save@v4
    with:
      path: ${{ steps.source.outputs.bin }}
      key: ${{ steps.source.outputs.key }}
  - id: charts
    if: inputs.pull == 'true'
    uses: actions/cache/restore@v4
    with:
      path: ${{ runner.temp }}/usher-charts
      key: usher-charts-${{ github.run_id }}
      restore-keys: usher-charts-
  - id: check
    name: Check the manifests
    shell: bash
    env:
      PATHS: ${{ inputs.paths }}
      POLICIES: ${{ inputs.policies }}
      ARGS: ${{ inputs.args }}
      PULL: ${{ inputs.pull }}
      BASE: ${{ inputs.base }}
      BASE_BRANCH: ${{ github.base_ref }}
      QUEUE_BASE: ${{ github.event.merge_group.base_sha }}
    run: bash "$GITHUB_ACTION_PATH/hack/action/check.sh"
  - if: steps.check.outputs.charts != '' && steps.check.outputs.charts != steps.charts.outputs.cache-matched-key
    uses: actions/cache/save@v4
    with:
      path: ${{ runner.temp }}/usher-charts
      key: ${{ steps.check.outputs.charts }}
  - id: comment
    name: Comment on the pull request
    if: inputs.comment == 'true' && github.event.pull_request.number
    shell: bash
    env:
      TOKEN: ${{ github.token }}
      NUMBER: ${{ github.event.pull_request.number }}
      MARKDOWN: ${{ steps.check.outputs.markdown }}
      IDENTITY: ${{ github.workflow }} ${{ github.job }} ${{ inputs.paths }} ${{ inputs.policies }} ${{ inputs.args }}
    run: bash "$GITHUB_ACTION_PATH/hack/action/comment.sh"
  - id: verdict
    name: Fail unless everything is admitted
    shell: bash
    env:
      STATUS: ${{ steps.check.outputs.status }}
    run: exit "${STATUS:-2}"
