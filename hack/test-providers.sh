#!/bin/sh
# Runs the provider tests that need Squid, cloud-init and moto.
#
# With --install it first installs what is missing: Squid and cloud-init from Debian, which needs
# root, and moto from conda-forge into the user's cache folder, which needs micromamba.
set -eu
cd "$(dirname "$0")/.."

moto=${XDG_CACHE_HOME:-$HOME/.cache}/usher/moto
PATH=$moto/bin:$PATH:/usr/sbin

have() { command -v "$1" >/dev/null; }

# The packages are wanted for their programs, so their services must not start, now or at boot.
install_packages() {
	policy=/usr/sbin/policy-rc.d
	if [ ! -e $policy ]; then
		trap 'rm -f $policy' EXIT
		printf '#!/bin/sh\nexit 101\n' >$policy
		chmod +x $policy
	fi
	apt-get update -q
	DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "$@"
	for package; do
		case $package in
		squid) update-rc.d squid disable ;;
		cloud-init) touch /etc/cloud/cloud-init.disabled ;;
		esac
	done
}

if [ "${1:-}" = --install ]; then
	shift
	missing=
	for program in squid cloud-init; do
		have $program || missing="$missing $program"
	done
	# shellcheck disable=SC2086 # Each word is a package.
	[ -z "$missing" ] || (install_packages $missing)
	[ -x "$moto/bin/moto_server" ] || micromamba create -qy -p "$moto" -c conda-forge moto
fi

USHER_TEST_PROVIDERS=1 exec go test -count=1 -timeout 20m "$@" ./test/providers
