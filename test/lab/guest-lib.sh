# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Keeps guests running in the lab VM, and runs many commands in each, since a start is slow.
# The functions act on the guest named by $guest, which runs one command at a time.

# shellcheck source=test/lab/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

guest=first
# A guest runs under two emulators, and its first command also waits for its start.
timeout=$((4 * timeout))

# Prints the directory with the guest's FIFOs, its backend's log, and the files of --run-directory.
get_guest_directory() {
	echo "/run/guests/$guest"
}

# start_guest IMAGE BACKEND_OPTION...: does not wait for the guest. Call it outside run_test.
start_guest() {
	local directory descriptor
	directory=$(get_guest_directory)
	mkdir -p "$directory"
	mkfifo "$directory"/{in,out}
	# These stay open, so that neither FIFO ever reports its end.
	# shellcheck disable=SC2034
	exec {descriptor}<>"$directory/in" {descriptor}<>"$directory/out"
	{
		# shellcheck disable=SC2016
		"$top_srcdir/test/lab/guest" --image "$1" --run-directory "$directory" \
			--backend-user nobody "${@:2}" -- \
			sh -c 'while read -r line; do eval "$line" 2>&1; echo "guest-status $?"; done' \
			<"$directory/in" >"$directory/out" 2>"$directory/log"
		echo $? >"$directory/exit-status"
		echo guest-ended >"$directory/out"
	} &
}

send_to_guest() {
	[ ! -e "$(get_guest_directory)/exit-status" ] || die "the guest has ended: $(get_guest_log)"
	echo "$1" >"$(get_guest_directory)/in"
}

send_to_monitor() {
	echo "$1" >"$(get_guest_directory)/monitor.in"
}

get_guest_log() {
	cat "$(get_guest_directory)/log"
}

# get_guest_pid backend|qemu
get_guest_pid() {
	cat "$(get_guest_directory)/$1.pid"
}

# read_guest_until LINE: prints the command's output up to LINE, or if that is empty to its end.
# If the command fails, repeats the output on stderr and returns its status.
read_guest_until() {
	local line output=''
	while IFS= read -r -t "$timeout" line; do
		case $line in
		"${1:-guest-status 0}")
			[ -z "$1" ] || echo "$line"
			return 0
			;;
		'guest-status 0') die "the command ended before '$1':$output" ;;
		'guest-status '*) echo "$line after:$output" >&2 && return "${line#* }" ;;
		guest-ended) die "the guest has ended: $(get_guest_log)" ;;
		esac
		echo "$line"
		output+=$'\n'$line
	done <"$(get_guest_directory)/out"
	kill -KILL "$(get_guest_pid qemu)"
	die "no output from the guest for $timeout s"
}

# A RUNNER, as in lib.sh. The command's stdin is empty, and its stderr goes to stdout.
run_in_guest() {
	send_to_guest "RDMA_DEVICE=$device ${*@Q} </dev/null"
	read_guest_until ''
}

# start_in_guest CHECKPOINT COMMAND...: runs a client up to a checkpoint, and prints its output.
start_in_guest() {
	local command=("${@:2}")
	send_to_guest "RDMA_DEVICE=$device ${command[*]@Q}"
	read_guest_until "checkpoint $1"
}

# resume_in_guest [CHECKPOINT]: resumes that client until the checkpoint, or else until it exits.
resume_in_guest() {
	send_to_guest ''
	read_guest_until "${1:+checkpoint $1}"
}

# wait_for_guest_exit STATUS: asserts the status of test/lab/guest.
wait_for_guest_exit() {
	read_guest_until guest-ended | sed '$d'
	[ "$(<"$(get_guest_directory)/exit-status")" = "$1" ] || die "expected status $1: $(get_guest_log)"
}

# Shuts the guest down, and fails if its kernel logged a warning or its backend failed.
stop_guest() {
	send_to_guest 'exit 0'
	wait_for_guest_exit 0
}

# assert_same_in_guest COMMAND...: COMMAND succeeds natively and in the guest, with the same output.
assert_same_in_guest() {
	local expected actual
	expected=$(run_native "$@" 2>&1) || die "failed natively: $*"$'\n'"$expected"
	actual=$(run_in_guest "$@") || die "failed in the guest: $*"$'\n'"$actual"
	assert_match . "$expected"
	diff -U1 -F '^==' --label native --label guest <(echo "$expected") <(echo "$actual")
}

# Prints the guest kernel's count of pinned pages.
# The kernel batches these counters per CPU. Reading stat_refresh, which is empty, flushes them.
count_guest_pinned_pages() {
	# shellcheck disable=SC2016
	run_in_guest awk '/pin_acquired/ { n += $2 } /pin_released/ { n -= $2 } END { print n }' \
		/proc/sys/vm/stat_refresh /proc/vmstat
}
