#!/usr/bin/env bash
# Keeps the report in one comment on the pull request. A failure changes no verdict: a fork's token cannot write.
set -euo pipefail

# api keeps the token out of the list of processes.
api() {
	curl --silent --show-error --fail --max-time 30 --config - --header 'Accept: application/vnd.github+json' \
		"$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/issues/$1" "${@:2}" <<<"header = \"Authorization: Bearer $TOKEN\""
}

# Each check of a repository, as in a matrix, has a comment of its own.
marker="<!-- usher $(git hash-object --stdin <<<"$IDENTITY") -->"

comment() {
	local page comments id method=POST path=$NUMBER/comments
	for page in {1..30}; do
		comments=$(api "$NUMBER/comments?per_page=100&page=$page") || return
		# Anyone can write the marker, so the author counts too.
		id=$(jq --arg marker "$marker" \
			'first(.[] | select(.user.login == "github-actions[bot]" and (.body | startswith($marker))) | .id)' <<<"$comments") || return
		if [[ -n $id ]]; then
			method=PATCH path=comments/$id
			break
		elif [[ $(jq length <<<"$comments") -lt 100 ]]; then
			break
		fi
	done
	jq --raw-input --slurp --arg marker "$marker" '{body: ($marker + "\n" + .)}' <"$MARKDOWN" >"$MARKDOWN.json" || return
	api "$path" --request "$method" --header 'Content-Type: application/json' --data-binary "@$MARKDOWN.json" >/dev/null
}

comment || echo "::warning title=usher check::Could not comment. The job needs pull-requests: write, which a fork never gets. The report is in the job's summary."
