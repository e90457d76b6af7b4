# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Helpers shared by the lab suites: running a program natively or sandboxed, and assertions.
# Source this instead of test/lib.sh. All but build_clients are for use inside the VM.
# A RUNNER parameter is a function such as run_native or run_sandboxed.

# shellcheck source=test/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

# Settings, which a test may change for itself or for one call: `user=nobody run_native id`.
device=rxe0                 # granted to the sandbox, and opened by the lab's clients
sandbox_options=''          # additional mini-sandbox options, split at spaces
user=root                   # the user that runs the program and the mini-sandbox
server_address=192.0.2.1    # the address that run_client_server passes to the client
timeout=${LAB_TIMEOUT:-300} # seconds after which a command or a wait fails

# The Python that has the pyverbs of the VM's rdma-core.
pyverbs_python=/usr/bin/pyverbs-python
[ -e $pyverbs_python ] || pyverbs_python=/usr/bin/python3

build_clients() {
	install_packages clients
	build_targets lab-clients
}

# Prints the path of a writable copy of the tests of the VM's rdma-core, for $pyverbs_python.
copy_rdma_core_tests() {
	local source=/usr/share/pyverbs-tests directory
	[ -d $source ] || source=/usr/share/doc/rdma-core/tests
	directory=$(mktemp -d -p /var/tmp)/tests
	cp -r $source "$directory"
	gunzip "$directory"/*.gz
	echo "$directory"
}

# run_as_user COMMAND...: runs COMMAND as $user, for at most $timeout seconds.
run_as_user() {
	local switch_user=()
	[ "$user" = root ] ||
		switch_user=(setpriv --reuid "$user" --regid "$(id -g "$user")" --clear-groups)
	RDMA_DEVICE=$device timeout -k 10 "$timeout" "${switch_user[@]}" "$@"
}

# run_native COMMAND...: runs COMMAND outside the sandbox, without CAP_NET_RAW, which a guest lacks.
run_native() {
	if [ "$user" = root ]; then
		run_as_user setpriv --bounding-set -net_raw --inh-caps -net_raw "$@"
	else
		run_as_user "$@"
	fi
}

run_sandboxed() {
	# shellcheck disable=SC2086
	run_as_user mini-sandbox --device "$device" $sandbox_options -- "$@"
}

# wait_until COMMAND...: polls COMMAND until it succeeds, for at most $timeout seconds.
wait_until() {
	local deadline=$((SECONDS + timeout))
	until "$@"; do
		[ $SECONDS -lt $deadline ] || die "timed out after $timeout s waiting for: $*"
		sleep 0.1
	done
}

# is_listening PORT [PID]: succeeds if a TCP socket listens on PORT. Fails the test if PID exited.
is_listening() {
	local pattern
	printf -v pattern ':%04X 0*:0000 0A' "$1"
	grep -qs "$pattern" /proc/net/tcp /proc/net/tcp6 && return
	[ -z "${2-}" ] || kill -0 "$2" || die "the server exited before it listened"
	return 1
}

# run_client_server SERVER_RUNNER CLIENT_RUNNER COMMAND...: runs COMMAND as a server, and then as a
# client with $server_address appended. The server listens on TCP port $port, by default that of
# the pingpongs and perftest. Prints both outputs, and fails if either fails or reports bad data.
run_client_server() {
	local run_server=$1 run_client=$2 log pid status=0
	shift 2
	log=$(mktemp)
	"$run_server" "$@" >>"$log" 2>&1 &
	pid=$!
	(wait_until is_listening "${port:-18515}" $pid) &&
		"$run_client" "$@" "$server_address" >>"$log" 2>&1 || status=$?
	[ $status = 0 ] || kill_process_tree $pid
	wait $pid || status=$?
	cat "$log"
	# The pingpongs print this and still exit with 0.
	! grep -q 'invalid data' "$log" || status=1
	return $status
}

# list_process_tree PID: prints PID and its descendants, parents first.
list_process_tree() {
	local child
	echo "$1"
	# shellcheck disable=SC2013
	for child in $(cat /proc/"$1"/task/*/children 2>/dev/null); do
		list_process_tree "$child"
	done
}

# kill_process_tree PID: sends SIGKILL to PID and its descendants.
kill_process_tree() {
	# shellcheck disable=SC2046
	kill -KILL $(list_process_tree "$1") 2>/dev/null || true
}

# assert_same_as_native COMMAND...: COMMAND succeeds natively and sandboxed, with the same nonempty
# standard output.
assert_same_as_native() {
	local expected actual status=0
	expected=$(run_native "$@") || die "failed natively: $*"$'\n'"$expected"
	[ -n "$expected" ] || die "printed nothing: $*"
	actual=$(run_sandboxed "$@") || status=$?
	diff -U1 -F '^==' --label native --label sandboxed <(echo "$expected") <(echo "$actual") &&
		return $status
}

# assert_devinfo_as_native [WRAPPER]: `ibv_devinfo -v` of $device prints the native output, except
# that the guest has no on-demand paging. WRAPPER is a program that runs ibv_devinfo.
assert_devinfo_as_native() {
	local expected actual odp_flag='^\s*(ODP_SUPPORT|SUPPORT_)'
	local strip_odp_flags="/general_odp_caps/,/completion_timestamp_mask/{/$odp_flag|NO SUPPORT/d}"
	expected=$(run_native "$@" ibv_devinfo -v -d "$device")
	actual=$(run_sandboxed "$@" ibv_devinfo -v -d "$device")
	assert_match "hca_id:.$device" "$actual"
	assert_no_match "$odp_flag" "$actual"
	assert_equal "$(sed -E "$strip_odp_flags" <<<"$expected")" \
		"$(sed -E "$strip_odp_flags" <<<"$actual")"
}

# assert_match PATTERN TEXT: a line of TEXT matches the extended regular expression PATTERN.
assert_match() {
	grep -qE -- "$1" <<<"$2" || die "expected /$1/ in:"$'\n'"$2"
}

# assert_no_match PATTERN TEXT: no line matches. Empty TEXT passes, so also assert what it contains.
assert_no_match() {
	! grep -qE -- "$1" <<<"$2" || die "did not expect /$1/ in:"$'\n'"$2"
}

# assert_match_count COUNT PATTERN TEXT: exactly COUNT lines of TEXT match PATTERN.
assert_match_count() {
	[ "$(grep -cE -- "$2" <<<"$3")" = "$1" ] || die "expected $1 lines with /$2/ in:"$'\n'"$3"
}

# assert_equal EXPECTED ACTUAL: the two texts are equal. Prints a diff if they are not.
assert_equal() {
	diff -U3 -F '^==' --label expected --label actual <(echo "$1") <(echo "$2") >&2 ||
		die "the actual text differs from the expected text"
}

# assert_output PATTERN COMMAND...: COMMAND succeeds, and its stdout or stderr matches PATTERN.
assert_output() {
	local output
	output=$("${@:2}" 2>&1) || die "status $? from: ${*:2}"$'\n'"$output"
	assert_match "$1" "$output"
}

# assert_status STATUS COMMAND...: COMMAND exits with STATUS. Prints its stdout and stderr.
assert_status() {
	local status=0
	"${@:2}" 2>&1 || status=$?
	[ $status = "$1" ] || die "status $status, expected $1, from: ${*:2}"
}

# start_job RUNNER COMMAND...: runs a client in the background, and sets $job_pid. The client blocks
# in each wait_at_checkpoint() until it is resumed. A test has one job at a time.
start_job() {
	local directory
	directory=$(mktemp -d)
	mkfifo "$directory"/{in,out}
	"$@" <"$directory/in" >"$directory/out" 2>&1 &
	job_pid=$!
	trap 'kill_process_tree $job_pid' EXIT
	exec {job_stdin}>"$directory/in" {job_stdout}<"$directory/out"
	job_output='' job_at_checkpoint=no
}

# run_to_checkpoint NAME: resumes the job until checkpoint NAME. Appends its output to $job_output.
run_to_checkpoint() {
	local line
	[ "$job_at_checkpoint" = no ] || echo >&"$job_stdin"
	while IFS= read -r line <&"$job_stdout"; do
		job_output+=$line$'\n'
		case $line in
		"checkpoint $1") job_at_checkpoint=yes && return ;;
		"checkpoint "*) echo >&"$job_stdin" ;;
		esac
	done
	die "the job exited before checkpoint '$1':"$'\n'"$job_output"
}

# finish_job STATUS: resumes the job until it exits, and asserts its exit status.
finish_job() {
	local status=0
	exec {job_stdin}>&-
	job_output+=$(cat <&"$job_stdout")
	exec {job_stdout}<&-
	wait "$job_pid" || status=$?
	trap - EXIT
	[ $status = "$1" ] || die "the job exited with status $status, expected $1:"$'\n'"$job_output"
}

# find_job_pids NAME: prints the PIDs of the job's processes whose comm is NAME, parents first.
find_job_pids() {
	local pid name
	for pid in $(list_process_tree "$job_pid"); do
		read -r name 2>/dev/null <"/proc/$pid/comm" && [ "$name" = "$1" ] && echo "$pid"
	done
	true
}

# Prints the PID of the job's supervisor: its first mini-sandbox process.
find_supervisor_pid() {
	find_job_pids mini-sandbox | sed -n 1p | grep .
}

# Prints the kernel's count of pages that are pinned for DMA.
count_pinned_pages() {
	echo 1 >/proc/sys/vm/stat_refresh
	awk '/^nr_foll_pin_acquired/ { n += $2 } /^nr_foll_pin_released/ { n -= $2 } END { print n }' \
		/proc/vmstat
}

# Prints the host's object counts for $device, and its pinned page count.
get_host_resource_usage() {
	local objects pages
	objects=$(rdma resource show "$device") && pages=$(count_pinned_pages) &&
		echo "$objects pinned $pages"
}

# Prints the host's usage, and the descriptor and shared mapping counts of the job's supervisor.
get_resource_usage() {
	local pids pid descriptors
	pids=$(find_job_pids mini-sandbox)
	[ -n "$pids" ] || die "job $job_pid has no mini-sandbox process"
	get_host_resource_usage || return
	for pid in $pids; do
		descriptors=("/proc/$pid/fd/"*)
		echo "descriptors ${#descriptors[@]} mappings $(grep -c '^[^ ]* ...s' "/proc/$pid/maps")"
	done
}

# wait_for_output TEXT COMMAND...: polls COMMAND until it prints TEXT, for a tenth of $timeout.
wait_for_output() {
	local deadline=$((SECONDS + timeout / 10)) actual
	until actual=$("${@:2}") && [ "$actual" = "$1" ]; do
		[ $SECONDS -lt $deadline ] || die "${*:2}: expected"$'\n'"$1"$'\nbut got\n'"$actual"
		sleep 0.1
	done
}
