# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Builds out-of-tree modules for the lab's kernels, against headers that are unpacked in the cache.

# shellcheck source=test/lab/cache.sh
. "$(dirname "${BASH_SOURCE[0]}")/cache.sh"

# list_with_dependencies PACKAGE...: prints them and every package that they depend on.
list_with_dependencies() {
	: >apt/status
	apt-get -o Dir::State::status="$PWD/apt/status" -s --no-install-recommends install "$@" |
		awk '/^Inst/ { print $2 }'
}

# The testing release's kernel needs that release's compiler, so its modules are built in a chroot.
fetch_testing_toolchain() {
	local packages directory
	select_archive deb "$testing_release"
	mapfile -t packages < <(list_with_dependencies "linux-headers-$1" coreutils dash findutils grep \
		make mawk sed | grep -vE '^linux-(image|modules|binary)')
	run_quietly unpack_packages "${packages[@]}"
	for directory in bin lib lib64; do
		ln -sfn "usr/$directory" "$directory"
	done
	ln -sf mawk usr/bin/awk
	mkdir -p build dev proc tmp
}

fetch_headers() {
	local headers=linux-headers-$1 common kbuild link
	select_archive deb bookworm
	common=$(find_dependency "$headers" '-common$')
	kbuild=$(find_dependency "$headers" '^linux-kbuild-')
	unpack_packages "$headers" "$common" "$kbuild"
	# The package expects to be installed in /usr/src.
	echo "include $PWD/usr/src/$common/Makefile" >"usr/src/$headers/Makefile"
	for link in "usr/src/"{"$headers","$common"}/{scripts,tools}; do
		ln -sfn "$PWD/usr/lib/$kbuild/${link##*/}" "$link"
	done
}

# get_headers_root SERIES: prints the directory in which that kernel's headers are unpacked.
get_headers_root() {
	local kernel fetch=fetch_headers
	[ "$1" != 7.2 ] || fetch=fetch_testing_toolchain
	kernel=$(get_kernel_directory "$1")
	get_cached_directory "headers-$1" '' $fetch "$(<"$kernel/release")"
}

# get_headers_path SERIES: prints the path of the kernel's build directory under that root.
get_headers_path() {
	local kernel
	kernel=$(get_kernel_directory "$1")
	echo "/usr/src/linux-headers-$(<"$kernel/release")"
}

# make_module SERIES HEADERS_ROOT DIRECTORY: runs Kbuild in DIRECTORY, which is relative to and
# within the current directory.
make_module() {
	local root=$2 headers make=(env -u MAKEFLAGS make W=1 CONFIG_DEBUG_INFO_BTF_MODULES= modules)
	headers=$(get_headers_path "$1")
	if [ "$1" = 7.2 ]; then
		# shellcheck disable=SC2016
		run_quietly unshare -rm sh -c 'mount --bind . "$1/build" && mount --rbind /dev "$1/dev" &&
			mount --rbind /proc "$1/proc" && PATH=/usr/sbin:/usr/bin exec chroot "$@"' \
			sh "$root" "${make[@]}" -C "$headers" M="$(realpath -ms "/build/$3")"
	else
		run_quietly "${make[@]}" -C "$root$headers" M="$(realpath "$3")"
	fi
}

# run_kernel_clang_tidy MODULE_DIRECTORY HEADERS_DIRECTORY: analyses a built UnifiedSource.c.
run_kernel_clang_tidy() {
	local module=$1 headers=$2 flags
	# The kernel's macros and operation tables trigger these checks in any driver.
	local disabled_checks=-bugprone-reserved-identifier,-bugprone-sizeof-expression,-misc-unused-parameters
	disabled_checks+=,-bugprone-suspicious-include
	install_packages tidy
	# The preprocessor flags of the kernel's gcc command line.
	mapfile -t flags < <(head -n 1 "$module/.UnifiedSource.o.cmd" |
		grep -oE -e ' -(I|D|include )[^ ]+' | tr -d "'" | tr ' ' '\n' | grep .)
	cd "$headers"
	clang-tidy --quiet --config-file="$top_srcdir/.clang-tidy" --checks=$disabled_checks \
		--header-filter="/${module##*/}/" "$module/UnifiedSource.c" -- \
		-std=gnu11 -nostdinc -O2 -w -fshort-wchar "${flags[@]}"
}
