#!/usr/bin/env bash
# Runs usher check once, for annotations, the job's summary and code scanning. A later step fails the job.
set -euo pipefail

command=(usher check)

# add gives the command an argument for each line of its second argument, after the prefix that is its first.
add() {
	local line
	while read -r line; do
		if [[ -n $line ]]; then
			command+=("$1$line")
		fi
	done <<<"${2//$'\r'/}"
}

reports=$(mktemp -d "$RUNNER_TEMP/usher-report.XXXXXX")
add --policies= "$POLICIES"
charts=$RUNNER_TEMP/usher-charts
if [[ $PULL == true ]]; then
	command+=(--pull "--cache-dir=$charts")
fi
# The commit in a pull request's event can be older than the one that GitHub has merged it with.
case $BASE in
auto) base=${QUEUE_BASE:-${BASE_BRANCH:+refs/remotes/origin/$BASE_BRANCH}} ;;
none) base= ;;
*) base=$BASE ;;
esac
add --base= "$base"
add '' "$ARGS"
command+=(--output=github "--report=markdown=$reports/usher.md" "--report=sarif=$reports/usher.sarif" --)
add '' "$PATHS"

status=0
"${command[@]}" </dev/null 2>"$reports/errors" || status=$?

# The key is of the charts' names, so that the cache is saved again only when it has gained one.
if [[ $PULL == true && -d $charts ]]; then
	echo "charts=usher-charts-$(cd "$charts" && find . -type f | LC_ALL=C sort | git hash-object --stdin)" >>"$GITHUB_OUTPUT"
fi

# An error may quote a pull request's text. As the data of one workflow command, it can start no other.
if [[ -s $reports/errors ]]; then
	errors=$(head -c 4000 "$reports/errors" | tr -d '\r')
	errors=${errors//'%'/%25}
	echo "::error title=usher check::${errors//$'\n'/%0A}"
fi
if [[ -s $reports/usher.sarif ]]; then
	echo "sarif=$reports/usher.sarif" >>"$GITHUB_OUTPUT"
else
	# With no report nothing was judged, whatever the status, as after --help.
	status=2
	printf '## ⚠️ Usher: undecided\n\nThe check did not run. The log of the job says why.\n' >"$reports/usher.md"
fi
cat "$reports/usher.md" >>"$GITHUB_STEP_SUMMARY"
printf 'status=%s\nmarkdown=%s\n' "$status" "$reports/usher.md" >>"$GITHUB_OUTPUT"
