#!/bin/sh
# For go test -toolexec. Go links each test binary anew in every run, and with Kubernetes' libraries
# that takes longer than most tests do. This keeps each package's latest binary in bin/links, by the
# build ID that Go derives from all of the linker's inputs.
set -eu
case ${1##*/} in link) ;; *) exec "$@" ;; esac
# A hosted runner has no next run, and no gigabytes to spare.
[ -z "${GITHUB_ACTIONS:-}" ] || exec "$@"

id= output= imports= race= previous=
for argument; do
	case $previous in -o) output=$argument ;; -importcfg) imports=$argument ;; esac
	case $argument in -buildid=*) id=$(echo "${argument#*=}" | tr / .) ;; -race) race=-race ;; esac
	previous=$argument
done
[ -n "$id" ] || exec "$@"

package=$(sed -n 's/^packagefile \([^=]*\)=.*/\1/p; q' "$imports")
dir=$(dirname "$0")/../bin/links$race/$package
# All the binaries are gigabytes, so they are copied only from one file system to another.
share() { ln -f "$1" "$2" 2>/dev/null || cp "$1" "$2"; }
share "$dir/id-$id" "$output" 2>/dev/null && exit
"$@"
mkdir -p "$dir"
rm -f "$dir"/id-*
share "$output" "$dir/$$"
mv "$dir/$$" "$dir/id-$id"
