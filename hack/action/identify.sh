#!/usr/bin/env bash
# Names the binary that the action's own source builds, and puts its folder on the PATH of later steps.
set -euo pipefail
cd "$GITHUB_ACTION_PATH"

# A branch or a tag can move, so the key is of the content. Every runner has git, and not each has sha256sum.
digest=$(find . -type f ! -path './.git/*' ! -path './bin/*' | LC_ALL=C sort | tr '\n' '\0' | xargs -0 cat | git hash-object --stdin)
bin=$RUNNER_TEMP/usher-$digest
{
	echo "key=usher-$RUNNER_OS-$RUNNER_ARCH-$digest"
	echo "bin=$bin"
	echo "go=$(sed -n 's/^go \([0-9]*\.[0-9]*\).*/\1/p' go.mod)"
} >>"$GITHUB_OUTPUT"
echo "$bin" >>"$GITHUB_PATH"
