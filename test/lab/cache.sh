# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The cache of what the lab downloads or builds once: Debian's kernels and the VM's initrd.
# Kernel packages are unpacked, never installed, since that would rewrite this machine's /boot.

# shellcheck source=test/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

# get_cached_directory NAME KEY FUNCTION [ARG]...: prints the path of a directory that FUNCTION has
# populated. FUNCTION runs there with errexit, once for each KEY, ARG list and text of FUNCTION.
# Call this from a plain assignment: in a condition the shell would ignore those errors.
get_cached_directory() (
	set -eo pipefail
	name=$1 key=$2
	shift 2
	digest=$({ echo "$key $*" && declare -f "$1"; } | sha256sum)
	directory=$cache_directory/$name-${digest:0:12}
	mkdir -p "$cache_directory"
	exec 9>"$directory.lock"
	flock 9
	if [ ! -e "$directory/.complete" ]; then
		rm -rf "$directory"
		mkdir "$directory"
		cd "$directory"
		"$@" >&2 9>&-
		rm -rf "$directory/apt"
		touch "$directory/.complete"
	fi
	echo "$directory"
)

# Prints the URL of this machine's Debian archive.
# shellcheck disable=SC2016 # the field is apt's
get_archive_url() {
	apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | grep -m 1 .
}

# select_archive deb|deb-src RELEASE: points apt at that Debian release, for the rest of a function
# that get_cached_directory runs. This machine's package lists are not changed.
select_archive() {
	local archive
	get_archive_url >/dev/null || run_quietly run_as_root apt-get update || true
	archive=$(get_archive_url) || die "apt knows of no Debian archive"
	mkdir -p apt/lists/partial
	printf "$1 %s %s main\n" "$archive" "$2" "${archive%/}-security" "$2-security" >apt/list
	printf '%s "%s";\n' Dir::Etc::SourceList "$PWD/apt/list" Dir::Etc::SourceParts - \
		Dir::State::Lists "$PWD/apt/lists" Dir::Cache "$PWD/apt" >apt/config
	export APT_CONFIG=$PWD/apt/config
	run_quietly apt-get update
}

# find_dependency PACKAGE PATTERN: prints the first dependency of PACKAGE that matches PATTERN.
find_dependency() {
	apt-cache depends "$1" | awk -v pattern="$2" \
		'$1 == "Depends:" && $2 ~ pattern && !found++ { print $2 } END { exit !found }'
}

# unpack_packages PACKAGE...: downloads Debian packages and unpacks them in the working directory.
unpack_packages() {
	local file
	echo "Downloading Debian packages: $*" >&2
	run_quietly apt-get download "$@"
	for file in ./*.deb; do
		dpkg -x "$file" .
		rm "$file"
	done
}

# Booting the ELF image spares the emulated CPU the work of decompressing it.
extract_vmlinux() {
	local image=$1 sectors offset length
	sectors=$(od -An -t u1 -j $((0x1f1)) -N 1 "$image")
	read -r offset length < <(od -An -t u4 -j $((0x248)) -N 8 "$image")
	# The payload ends in four bytes that give its unpacked size.
	dd if="$image" iflag=skip_bytes,count_bytes status=none bs=1M \
		skip=$(((sectors + 1) * 512 + offset)) count=$((length - 4)) | zstd -dc
}

fetch_kernel() {
	local series=$1 metapackage=linux-image-amd64 image release
	[ "$series" != 6.12 ] || metapackage=linux-image-6.12-amd64
	if [ "$series" = 7.2 ]; then
		select_archive deb "$testing_release"
	else
		select_archive deb bookworm
	fi
	image=$(find_dependency "$metapackage" '^linux-image-')
	release=${image#linux-image-}
	if [ "$series" = 7.2 ]; then
		unpack_packages linux-{base,binary,modules}-"$release"
	else
		unpack_packages "$image"
	fi
	echo "$release" >release
	extract_vmlinux "$(find . -type f -name 'vmlinuz*' -print -quit)" >vmlinux
}

# get_kernel_directory SERIES: prints the directory of Debian's unpacked kernel. Its file "release"
# holds the output of `uname -r`.
get_kernel_directory() {
	get_cached_directory "kernel-$1" "$(declare -f extract_vmlinux)" fetch_kernel "$1"
}

# add_module KERNEL_DIRECTORY NAME: adds a module to the initrd, after its dependencies.
add_module() {
	local kernel=$1 name=${2//-/_} file dependency
	[ ! -e "root/modules/$name" ] || return 0
	file=$(find "$kernel" -name "${name//_/[-_]}.ko*")
	if [ -z "$file" ]; then
		grep -rq --include modules.builtin "/${name//_/[-_]}.ko" "$kernel" ||
			die "kernel $(<"$kernel/release") has no module '$2'"
		return
	fi
	for dependency in $(PATH=$PATH:/usr/sbin modinfo -F depends "$file" | tr , ' '); do
		add_module "$kernel" "$dependency"
	done
	xz -dcf "$file" >"root/modules/$name"
	echo "$name" >>root/modules/order
}

make_initrd() {
	local kernel=$1 module
	local modules=(virtio_pci 9pnet_virtio 9p overlay fuse loop dummy veth macvlan 8021q virtio_net)
	# Before Linux 6.14, Soft-RoCE gets its CRC from the crypto API, which modinfo does not show.
	[[ $(<"$kernel/release") != 6.* ]] || modules+=(crc32_generic)
	mkdir -p root/{bin,modules,lower,rw,new}
	cp /bin/busybox root/bin/
	install -m 755 "$top_srcdir/test/lab/init" root/init
	for module in "${modules[@]}" rdma_rxe rdma_ucm "${@:2}"; do
		add_module "$kernel" "$module"
	done
	(cd root && find . | cpio --quiet -o -H newc -R 0:0) >initrd
	rm -r root
}

# get_initrd_directory KERNEL_DIRECTORY [MODULE]...: prints the directory of that kernel's initrd.
get_initrd_directory() {
	get_cached_directory initrd "$(cat "$top_srcdir/test/lab/init")" make_initrd "$@"
}

# Unpacks rdma-core into root/, with the C library and the Python that it was built for.
fetch_rdma_core() {
	local python libraries=$PWD/root/usr/lib/x86_64-linux-gnu
	select_archive deb "$1"
	apt-cache madison libibverbs1 | awk 'NR == 1 { print $3 }' >version
	python=$(find_dependency python3 '^python3[.][0-9]+$')
	mkdir -m 755 root
	cd root || return
	unpack_packages ibverbs-providers ibverbs-utils libibverbs1 librdmacm1t64 rdmacm-utils \
		python3-pyverbs "$python-minimal" "lib$python"{,-minimal,-stdlib} \
		libc6 libexpat1 libnl-3-200 libnl-route-3-200 zlib1g
	# These two get paths of their own, so that they do not merge with this machine's versions.
	ln -s "$python" usr/bin/pyverbs-python
	mv usr/share/doc/rdma-core/tests usr/share/pyverbs-tests
	# Compiling the standard library would take an emulated VM many seconds.
	"$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "usr/bin/$python" \
		-m compileall -q "usr/lib/$python"
}

# get_rdma_core_directory RELEASE: prints the directory of that Debian release's rdma-core. It has
# the files in "root", and the package version in "version".
get_rdma_core_directory() {
	get_cached_directory "rdma-core-$1" '' fetch_rdma_core "$1"
}

fetch_uapi_headers() {
	select_archive deb "$1"
	unpack_packages linux-libc-dev
}

# get_uapi_directory RELEASE: prints the directory of that Debian release's linux-libc-dev.
get_uapi_directory() {
	get_cached_directory "uapi-$1" '' fetch_uapi_headers "$1"
}

fetch_rdma_core_headers() {
	select_archive deb-src "$1"
	run_quietly apt-get source --tar-only rdma-core
	tar -xf rdma-core_*.orig.tar.?z --strip-components=2 --wildcards '*/kernel-headers/rdma'
	rm rdma-core_*
}

# get_rdma_core_headers_directory RELEASE: prints a directory whose "rdma" is the copy of the UAPI
# headers in that Debian release's rdma-core source, which can be ahead of every released kernel.
get_rdma_core_headers_directory() {
	get_cached_directory "rdma-core-headers-$1" '' fetch_rdma_core_headers "$1"
}

# build_for_musl PACKAGE DIRECTORIES [CONFIGURE_ARG]...: builds those of a Debian source package,
# and installs its static library, headers and .pc file in the working directory.
build_for_musl() (
	local prefix=$PWD directory
	mkdir "apt/$1"
	cd "apt/$1" || exit
	run_quietly apt-get source --tar-only "$1"
	tar -xf "$1"_*.orig.tar.?z --strip-components=1
	run_quietly ./configure --prefix="$prefix" --disable-shared --with-pic CC=musl-gcc CFLAGS=-O0 \
		CPPFLAGS="-isystem $prefix/include" "${@:3}"
	for directory in $2; do
		run_quietly make -j"$(nproc)" -C "$directory" install
	done
	run_quietly make install-data-am
)

build_musl_sysroot() {
	echo "Building Check and libseccomp for musl"
	select_archive deb-src bookworm
	mkdir -p include test-include/sys
	ln -s /usr/include/{asm-generic,linux,rdma,x86_64-linux-gnu/asm} include/
	ln -s /usr/include/x86_64-linux-gnu/sys/queue.h test-include/sys/
	build_for_musl check 'lib src' --disable-subunit --disable-build-docs
	build_for_musl libseccomp 'include src'
}

# Prints a prefix with the kernel's headers, and Check and libseccomp built for musl. Its
# "test-include" has <sys/queue.h>, which musl lacks and only the fakes may use.
get_musl_sysroot() {
	get_cached_directory musl "$(declare -f build_for_musl)" build_musl_sysroot
}
