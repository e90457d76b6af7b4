/* SPDX-License-Identifier: MIT */
/*
 * Runs the tests, or those named as SUITE or SUITE:TEST, except any named after --not=, and prints
 * a result line for each. With CK_FORK=no they run in this process, for a debugger. VERBOSE=1 shows
 * the library's log.
 */
#include "support/harness.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define EXCLUDE_OPTION "--not="

enum {
	MAX_TESTS = 1024,
	MAX_SNAPSHOTS = 8,
	NAME_SIZE = 160,
	TIMEOUT_SECONDS = 300
};

static struct test_entry {
	const TTest *test;
	int count;
	int signal;
} tests[MAX_TESTS];
static size_t test_count;

static char shared_root[FIXTURE_PATH_SIZE];
static char private_root[FIXTURE_PATH_SIZE];
static struct rdmaproxy_snapshot *snapshots[MAX_SNAPSHOTS];
static size_t snapshot_count;
static uint64_t saved_request_count, saved_refusal_count;

struct guest *guest;
const char *fixture_root;

#ifndef __GLIBC__
size_t get_heap_bytes(void) __asm__("__sanitizer_get_current_allocated_bytes");

/* musl has no sanitizer runtime. Its heap is part of statm's sixth field, the private data. */
size_t get_heap_bytes(void)
{
	FILE *statm = fopen("/proc/self/statm", "re");
	size_t page_count = 0;

	ck_assert(statm && fscanf(statm, "%*u %*u %*u %*u %*u %zu", &page_count) == 1);
	fclose(statm);
	return page_count * PAGE;
}
#endif

void harness_add(const TTest *test, int count, int signal)
{
	fake_require(test_count < MAX_TESTS, "there are too many tests");
	tests[test_count++] = (struct test_entry){ test, count, signal };
}

static void set_up(void)
{
	fixture_root = shared_root;
	guest = guest_new();
	fake_host.delays_munmap = true;
}

static void tear_down(void)
{
	fault_disarm();
	fake_host.before = NULL;
	fake_host.after = NULL;
	if (guest)
		guest_free(guest);
	while (snapshot_count)
		rdmaproxy_snapshot_free(snapshots[--snapshot_count]);
	if (fixture_root == private_root)
		fixture_remove(private_root);
	fake_host_reset();
}

const char *create_private_fixture(void)
{
	fixture_create(private_root);
	return fixture_root = private_root;
}

const struct rdmaproxy_snapshot *harness_take_snapshot(const enum fixture_index *devices)
{
	const char *names[FIXTURE_DEVICES + 1] = { NULL };

	for (size_t i = 0; devices[i] != FIXTURE_DEVICES; i++)
		names[i] = fixture_devices[devices[i]].name;
	ck_assert_uint_lt(snapshot_count, MAX_SNAPSHOTS);
	return snapshots[snapshot_count++] = fixture_take_snapshot(fixture_root, names);
}

struct context open_device(enum fixture_index device, enum transport transport)
{
	if (!guest->proxy)
		START_GUEST(device);
	return guest_make_context(guest->task,
				  ASSERT_OK(guest_open(guest, fixture_devices[device].node)),
				  fixture_devices[device].driver_id, transport);
}

struct context open_context(enum fixture_index device, enum transport transport)
{
	struct context context = open_device(device, transport);
	uint64_t zeros[2] = { 0 };

	ASSERT_OK(get_context(&context, device == MLX5 || device == IRDMA || device == IONIC
						? UHW_IN(zeros)
						: NULL));
	return context;
}

void close_device(const struct context *context)
{
	struct guest *owner = ((struct task *)context->task)->guest;

	for (int32_t fd = GUEST_FIRST_FD; fd < GUEST_FIRST_FD + GUEST_FDS; fd++)
		if (guest_get_file(owner, fd) == context->file)
			guest_close(owner, fd);
}

struct rdmaproxy_usage get_current_usage(void)
{
	struct rdmaproxy_usage usage;

	rdmaproxy_usage(guest->proxy, &usage);
	return usage;
}

/* The latest line of the log, or else the reason why rdmaproxy_create() failed. */
static const char *get_last_log_line(void)
{
	if (!guest)
		return "";
	if (guest->log_length == 0)
		return guest->reason.text;

	const char *newline = memrchr(guest->log, '\n', guest->log_length - 1);

	return newline ? newline + 1 : guest->log;
}

static const char *describe_result(int64_t result)
{
	return result < 0 ? strerror((int)-result) : "success";
}

int harness_assert_ok(int64_t result, const char *call, const char *file, int line)
{
	if (result < 0)
		_ck_assert_failed(file, line, call, "%s returned \"%s\": %s", call,
				  describe_result(result), get_last_log_line());
	return (int)result;
}

void harness_assert_errno(int error, int64_t result, const char *call, const char *file, int line)
{
	if (result != -error)
		_ck_assert_failed(file, line, call, "%s returned \"%s\", expected \"%s\": %s", call,
				  describe_result(result), describe_result(-error),
				  get_last_log_line());
}

void harness_save_counts(void)
{
	saved_request_count = fake_host.requests;
	saved_refusal_count = get_current_usage().refusals;
}

void harness_assert_refused(int error, int64_t result, const char *call, const char *file, int line)
{
	harness_assert_errno(error, result, call, file, line);
	if (fake_host.requests != saved_request_count)
		_ck_assert_failed(file, line, call, "%s was forwarded: %s", call,
				  get_last_log_line());
	if (get_current_usage().refusals != saved_refusal_count + 1)
		_ck_assert_failed(file, line, call, "%s was not counted as one refusal: %s", call,
				  get_last_log_line());
}

/* "SUITE:TEST", where the file is SUITE_test.c. */
static void format_test_name(const TTest *test, char name[NAME_SIZE])
{
	const char *file = strrchr(test->file, '/') + 1;

	snprintf(name, NAME_SIZE, "%.*s:%s", (int)(strlen(file) - strlen("_test.c")), file,
		 test->name);
}

static bool is_selected(const char *name, char **filters)
{
	bool is_selected_by_default = true;

	for (; *filters; filters++) {
		bool is_included = strncmp(*filters, EXCLUDE_OPTION, strlen(EXCLUDE_OPTION)) != 0;
		const char *filter = *filters + (is_included ? 0 : strlen(EXCLUDE_OPTION));
		size_t length = strlen(filter);

		if (strncmp(name, filter, length) == 0 && (!name[length] || name[length] == ':'))
			return is_included;
		is_selected_by_default &= !is_included;
	}
	return is_selected_by_default;
}

static bool run_test(const struct test_entry *entry, const char *name)
{
	Suite *suite = suite_create(name);
	TCase *test_case = tcase_create(name);
	SRunner *runner = srunner_create(suite);

	tcase_add_checked_fixture(test_case, set_up, tear_down);
	tcase_set_timeout(test_case, TIMEOUT_SECONDS);
	_tcase_add_test(test_case, entry->test, entry->signal, 0, 0, entry->count);
	suite_add_tcase(suite, test_case);
	srunner_run_all(runner, CK_SILENT);

	TestResult **results = srunner_results(runner);
	bool passed = srunner_ntests_failed(runner) == 0;

	printf("%s - %s\n", passed ? "ok" : "not ok", name);
	for (int i = 0; i < srunner_ntests_run(runner); i++)
		if (tr_rtype(results[i]) != CK_PASS)
			printf("#   case %d: %s:%d: %s\n", i, tr_lfile(results[i]),
			       tr_lno(results[i]), tr_msg(results[i]));
	fflush(stdout);
	free(results);
	srunner_free(runner);
	return passed;
}

int main(int argc, char **argv)
{
	size_t run_count = 0;
	size_t passed = 0;

	(void)argc;
	fixture_create(shared_root);
	for (const struct test_entry *entry = tests; entry < tests + test_count; entry++) {
		char name[NAME_SIZE];

		format_test_name(entry->test, name);
		if (is_selected(name, argv + 1)) {
			run_count++;
			passed += run_test(entry, name);
		}
	}
	fixture_remove(shared_root);
	if (run_count == 0)
		fprintf(stderr,
			"usage: %s [[" EXCLUDE_OPTION "]SUITE[:TEST]]...\nThere is no such test.\n",
			argv[0]);
	return run_count != 0 && passed == run_count ? EXIT_SUCCESS : EXIT_FAILURE;
}
