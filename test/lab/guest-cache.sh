# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# What test/lab/guest downloads or builds once: QEMU, the guest driver, and a booted guest's state.

# shellcheck source=test/lab/module-cache.sh
. "$(dirname "${BASH_SOURCE[0]}")/module-cache.sh"

driver_source=$top_srcdir/examples/vhost-user-rdma

# Debian's testing release needs its own C library, so QEMU starts through that one's loader.
fetch_qemu() {
	local packages libraries=$PWD/usr/lib/x86_64-linux-gnu
	select_archive deb "$testing_release"
	mapfile -t packages < <(list_with_dependencies qemu-system-x86 | grep -E '^(lib|zlib|qemu|seabios)')
	echo "Downloading QEMU and its libraries from Debian $testing_release"
	run_quietly unpack_packages "${packages[@]}"
	printf '#!/bin/bash\nexport QEMU_MODULE_DIR=%q\nexec %s "$@"\n' "$libraries/qemu" \
		"$(printf '%q ' "$libraries/ld-linux-x86-64.so.2" --argv0 qemu --library-path "$libraries" \
			"$PWD/usr/bin/qemu-system-x86_64" -L "$PWD/usr/share/qemu" \
			-L "$PWD/usr/share/seabios")" >qemu
	chmod +x qemu
}

# compile_driver SERIES. Parsing the kernel's headers takes most of the time, so the objects that
# Kbuild lists are compiled as one file.
compile_driver() {
	local objects headers_root
	echo "Building the guest driver for Linux $1"
	cp -r "$driver_source"/{guest,protocol.h} .
	read -ra objects < <(sed -n 's/^virtio_rdmaproxy-y := //p' guest/Kbuild)
	printf '#include "%s.c"\n' "${objects[@]%.o}" >guest/UnifiedSource.c
	printf '%s\n' 'virtio_rdmaproxy-y := UnifiedSource.o' 'ccflags-y := -Werror -g0' >>guest/Kbuild
	headers_root=$(get_headers_root "$1")
	make_module "$1" "$headers_root" guest
}

# get_driver_directory SERIES: prints the directory whose guest/ has the built module.
get_driver_directory() {
	local kernel
	kernel=$(get_kernel_directory "$1")
	get_cached_directory guest-driver "$(cat "$kernel/release" "$driver_source"/{protocol.h,guest/*})" \
		compile_driver "$1"
}

# Sets the array $machine to the QEMU command that saving and restoring have in common.
# The guest's clock counts instructions: under two emulators, timer interrupts would starve it.
set_machine_command() {
	local qemu_directory=$1 kernel=$2 initrd=$3 port
	local arguments=(console=ttyS0 quiet loglevel=5 panic=-1 oops=panic reboot=t mitigations=off
		cryptomgr.notests no_timer_check tsc=reliable tsc_early_khz=1000000 norandmaps nosoftlockup
		rcupdate.rcu_cpu_stall_suppress=1 init_on_alloc=0 acpiphp.disable=1)
	machine=("$qemu_directory/qemu" -machine 'pc,memory-backend=ram' -m 512M -nodefaults
		-object 'memory-backend-memfd,id=ram,size=512M,share=on' -display none
		-accel tcg -icount 'shift=2,sleep=on' -cpu qemu64 -global migration.mapped-ram=on
		-kernel "$kernel/vmlinux" -initrd "$initrd" -append "${arguments[*]}"
		-device 'virtio-net-pci,netdev=lab,romfile=' -device virtio-serial-pci)
	for port in 1 2 3 4 5; do
		machine+=(-device "virtserialport,nr=$port,chardev=port$port")
	done
}

# list_libraries PATH...: prints the libraries of those programs, and of any in those directories.
list_libraries() {
	{ find -H "$@" -type f \( -executable -o -name '*.so' \) -exec ldd {} + 2>/dev/null || true; } |
		grep -oE '/[^ :]+ \(' | tr -d '(' | sort -u
}

# make_guest_initrd KERNEL_DIRECTORY DRIVER_DIRECTORY PATH...: each PATH is a program for the guest's
# PATH, or a directory that keeps its path.
make_guest_initrd() {
	local kernel=$1 driver=$2 module file
	local providers=(/usr/lib/x86_64-linux-gnu/libibverbs/*.so)
	shift 2
	mkdir -p root/{dev,etc,modules,proc,sys,tmp,usr/bin}
	ln -s usr/bin root/bin
	cp /bin/busybox root/bin/
	for file; do
		if [ -d "$file" ]; then
			mkdir -p "root$file"
			cp -a "$file/." "root$file"
		else
			cp "$file" root/usr/bin/
		fi
	done
	# The C library loads libgcc_s when a thread is cancelled.
	for file in "${providers[@]}" /lib/x86_64-linux-gnu/libgcc_s.so.1 \
		$(list_libraries "${providers[@]}" "$@"); do
		cp -L --parents "$file" root/
	done
	cp -r /etc/libibverbs.d root/etc/
	install -m 755 "$top_srcdir/test/lab/guest-init" root/init
	for module in virtio_pci virtio_console virtio_net; do
		add_module "$kernel" $module
	done
	cp "$driver/guest/virtio_rdmaproxy.ko" root/modules/virtio_rdmaproxy
	echo virtio_rdmaproxy >>root/modules/order
	xz -dcf "$(find "$kernel" -name 'ib_core.ko*')" >root/modules/ib_core
	(cd root && find . | cpio --quiet -o -H newc -R 0:0) >initrd
	rm -r root
}

# save_guest QEMU_DIRECTORY KERNEL_DIRECTORY DRIVER_DIRECTORY PATH...: boots a guest without the
# RDMA device, which blocks migration, and saves it. A boot inside the lab would take minutes.
save_guest() {
	local qemu_directory=$1 kernel=$2 machine line port
	shift
	make_guest_initrd "$@"
	echo "Booting the guest once, to save its state"
	set_machine_command "$qemu_directory" "$kernel" "$PWD/initrd"
	declare -p machine >machine.sh
	for port in 1 2 3 4 5; do
		machine+=(-chardev "file,id=port$port,path=/dev/null")
	done
	mkfifo monitor.in
	: >monitor.out
	timeout 600 "${machine[@]}" -no-reboot -netdev user,id=lab,restrict=on -serial stdio \
		-monitor pipe:monitor </dev/null | while read -r line; do
		echo "$line" >>console
		[[ $line != guest-init:\ ready* ]] ||
			printf '%s\n' 'migrate_set_parameter max-bandwidth 10G' \
			'migrate file:state' quit >monitor.in
	done
	[ -s state ] || die "the guest did not boot:"$'\n'"$(cat console monitor.out)"
	rm monitor.in
}

# get_guest_image SERIES PATH...: prints the directory of a saved guest that has those paths.
get_guest_image() {
	local qemu_directory kernel driver key
	qemu_directory=$(get_cached_directory qemu '' fetch_qemu)
	kernel=$(get_kernel_directory "$1")
	driver=$(get_driver_directory "$1")
	key=$(declare -f set_machine_command make_guest_initrd &&
		find -H "$top_srcdir/test/lab/guest-init" \
			/usr/lib/x86_64-linux-gnu/libibverbs.so.1 "${@:2}" \
			-type f -exec sha256sum {} +)
	get_cached_directory guest "$key" save_guest "$qemu_directory" "$kernel" "$driver" "${@:2}"
}
