#!/bin/sh
# Runs the provider tests that need Squid, cloud-init and moto, and the slow rows of the crash
# matrix. Any other arguments go to go test.
#
# With --install it first installs what is missing: Squid and cloud-init with apt-get, which needs
# root or sudo, and moto from conda-forge into the user's cache folder, which needs micromamba.
set -eu
cd "$(dirname "$0")/.."

moto=${XDG_CACHE_HOME:-$HOME/.cache}/usher/moto
PATH=$moto/bin:$PATH:/usr/sbin

have() { command -v "$1" >/dev/null; }

as_root() {
	if [ "$(id -u)" = 0 ]; then
		"$@"
	elif have sudo; then
		sudo "$@"
	else
		echo "Installing$missing needs root or sudo. Ask an administrator to, and run this again." >&2
		exit 1
	fi
}

# The packages are wanted for their programs, so their services must not start, now or at boot.
install_packages() {
	policy=/usr/sbin/policy-rc.d
	as_root apt-get update -q
	if [ ! -e $policy ]; then
		trap 'as_root rm -f $policy' EXIT
		printf '#!/bin/sh\nexit 101\n' | as_root tee $policy >/dev/null
		as_root chmod 755 $policy
	fi
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "$@"
	for package; do
		case $package in
		squid) as_root update-rc.d squid disable ;;
		cloud-init) as_root touch /etc/cloud/cloud-init.disabled ;;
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
	[ -x "$moto/bin/moto_server" ] || micromamba create -qy -p "$moto" -c conda-forge moto=5.1.22
fi

export USHER_TEST_PROVIDERS=1
go test -count=1 -timeout 20m "$@" ./test/providers
go test -count=1 -timeout 20m -run 'CrashMatrix/(Kubernetes|Hetzner|EC2)' "$@" ./controllers/proxy
