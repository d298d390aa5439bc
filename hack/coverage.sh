#!/bin/sh
# Runs the tests of the two trees that make Usher's decisions, and fails unless those tests alone
# cover enough of each tree's statements. Any arguments go to go test.
set -eu
cd "$(dirname "$0")/.."

least=80
profile=$(mktemp)
trap 'rm -f "$profile"' EXIT

go test "$@" -coverprofile "$profile" -coverpkg ./internal/admission/...,./internal/capacity/... \
	./internal/admission/... ./internal/capacity/...

# A line is "file:range statements count", and each test binary lists the blocks that it has.
for tree in internal/admission internal/capacity; do
	awk -v tree=$tree -v least=$least '
		index($1, "/" tree "/") { size[$1] = $2; if ($3) hit[$1] = 1 }
		END {
			for (block in size) { all += size[block]; if (block in hit) covered += size[block] }
			enough = all && 100 * covered >= least * all
			printf "%s\t%s\t%.1f%% of %d statements are covered, and %d%% must be\n", enough ? "ok  " : "FAIL", tree, all ? 100 * covered / all : 0, all, least
			exit !enough
		}' "$profile" || status=1
done
exit "${status:-0}"
