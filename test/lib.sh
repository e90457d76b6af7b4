# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Helpers shared by the suites, the lab and the demo: packages, the build and result lines.

top_srcdir=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034 # used by the scripts that source this file
cache_directory=${XDG_CACHE_HOME:-$HOME/.cache}/librdmaproxy
testing_release=forky # Debian's testing release, the source of the latest kernel and rdma-core

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

run_as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# run_quietly COMMAND...: prints the output of COMMAND only if it fails.
run_quietly() {
	local output status=0
	output=$("$@" 2>&1) || status=$?
	[ $status = 0 ] || printf '%s\n' "$output" >&2
	return $status
}

# install_packages GROUP...: installs the missing packages of those groups in test/packages.
install_packages() {
	local packages package missing=()
	packages=$(IFS='|' && sed -nE "s/^($*) +//p" "$top_srcdir/test/packages" | tr ' ' '\n' | sort -u)
	[ -n "$packages" ] || die "test/packages lists nothing for: $*"
	for package in $packages; do
		[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
			missing+=("$package")
	done
	[ ${#missing[@]} != 0 ] || return 0
	echo "Installing Debian packages: ${missing[*]}" >&2
	run_quietly run_as_root apt-get update || true
	run_quietly run_as_root env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 \
		install -y --no-install-recommends "${missing[@]}" ||
		die "could not install ${missing[*]}"
}

# build_targets [TARGET]...: builds `all` and each TARGET in the checkout, which it configures
# first if necessary. A lock serializes the builds of concurrent suites.
build_targets() {
	install_packages build
	{
		flock 9
		if [ ! -f "$top_srcdir/Makefile" ]; then
			echo "Configuring" >&2
			(cd "$top_srcdir" && run_quietly autoreconf -i &&
				run_quietly ./configure --enable-werror) || die "could not configure"
		fi
		run_quietly make -C "$top_srcdir" -j"$(nproc)" all "$@" || die "the build failed"
	} 9<"$top_srcdir/configure.ac"
}

# run_test TITLE COMMAND...: runs one test in a subshell with errexit and pipefail, so a test
# function is a list of assertions. Prints a result line, and the output if the test fails.
# Never call this, or a function that does, from a condition: the shell ignores errexit there.
run_test() {
	local title=$1 log status
	shift
	log=$(mktemp)
	(
		set -eo pipefail
		shopt -s inherit_errexit
		"$@"
	) >"$log" 2>&1 </dev/null
	status=$?
	if [ $status = 0 ]; then
		echo "ok - $title"
	else
		echo "not ok - $title (status $status)"
		tail -n 60 "$log" | sed 's/^/#   /'
	fi
	rm -f "$log"
}

# run_in_lab [VM_OPTION]... -- FUNCTION [ARG]...: runs a function of this suite in a lab VM, which
# has one CPU unless a VM_OPTION is `--cpus 2`.
run_in_lab() {
	local options=(--cpus 1)
	while [ "$1" != -- ]; do
		options+=("$1")
		shift
	done
	shift
	"$top_srcdir/test/lab/vm" "${options[@]}" -- "$(realpath "$0")" "$@" ||
		echo "not ok - the lab VM completed $* (status $?)"
}

# label_results LABEL: copies its input, with LABEL before the title in each result line.
label_results() {
	sed -uE "s/^(not )?ok - /&$1: /"
}

# run_in_latest_lab [VM_OPTION]... -- FUNCTION [ARG]...: run_in_lab with the kernel and the
# rdma-core of Debian's testing release.
run_in_latest_lab() {
	run_in_lab --kernel 7.2 --rdma-core "$testing_release" "$@" | label_results 'Linux 7.2'
}

# run_suite "$@": the last line of a suite. Calls the function that the arguments name. With none,
# calls each function in the array suite_jobs, or main. test/run schedules those as separate jobs.
run_suite() {
	local job
	if [ $# != 0 ]; then
		"$@"
		return
	fi
	for job in "${suite_jobs[@]:-main}"; do
		"$job"
	done
}
