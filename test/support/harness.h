/* SPDX-License-Identifier: MIT */
/*
 * The unit tests' harness. A suite is a file NAME_test.c, listed in Makemodule.am. Each test runs
 *in its own process, which starts with a new `guest` and ends with guest_free(), so every test also
 * checks for leaks.
 *
 *	TEST_EACH(a_region_is_unpinned_with_its_mr, TRANSPORT_COUNT)
 *	{
 *		struct context context = open_context(RXE0, _i);
 *		int pd = ASSERT_OK(alloc_pd(&context));
 *		int mr = ASSERT_OK(reg_mr(&context, pd, guest_alloc(guest, PAGE, 0), PAGE,
 *ACCESS_WRITE));
 *
 *		ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_MR, mr));
 *		ck_assert_uint_eq(guest->counts.live_pins, 0);
 *	}
 */
#ifndef SUPPORT_HARNESS_H
#define SUPPORT_HARNESS_H

#include <check.h>

#include "fakes/fake_host.h"
#include "support/verbs_calls.h"

#define HARNESS_TEST(name, count, signal)                                      \
	static void name(int _i);                                              \
	__attribute__((constructor)) static void add_##name(void)              \
	{                                                                      \
		static const TTest test = { #name, name, __FILE__, __LINE__ }; \
                                                                               \
		harness_add(&test, count, signal);                             \
	}                                                                      \
	static void name(int _i __attribute__((unused)))

#define TEST(name) HARNESS_TEST(name, 1, 0)

/* Runs once for each _i below `count`. */
#define TEST_EACH(name, count) HARNESS_TEST(name, count, 0)

/* Asserts that `result` is not negative, and returns it. */
#define ASSERT_OK(result) harness_assert_ok(result, #result, __FILE__, __LINE__)

/* Asserts that `result` is `-error`. */
#define ASSERT_ERRNO(error, result) harness_assert_errno(error, result, #result, __FILE__, __LINE__)

/* Also asserts that the library counted one refusal, and forwarded nothing. */
#define ASSERT_REFUSED(error, result) \
	(harness_save_counts(), harness_assert_refused(error, result, #result, __FILE__, __LINE__))

/* Asserts that the log contains `text`. */
#define ASSERT_LOGGED(text) \
	ck_assert_msg(guest_log_contains(guest, text), "no \"%s\" in:\n%s", text, guest->log)

/* Not yet started, so that a test can edit its config. */
extern struct guest *guest;

/* The fixture's tree. All tests share it, unless this one has called create_private_fixture(). */
extern const char *fixture_root;

/* Gives this test a tree that it may edit, and returns its path. Call it before START_GUEST(). */
const char *create_private_fixture(void);

/* A snapshot of these devices, which the harness frees. */
#define TAKE_SNAPSHOT(...) \
	harness_take_snapshot((const enum fixture_index[]){ __VA_ARGS__, FIXTURE_DEVICES })

/* Starts `guest` with these devices. */
#define START_GUEST(...) ASSERT_OK(guest_start(guest, TAKE_SNAPSHOT(__VA_ARGS__)))

/* Opens a device, first starting `guest` with it alone if necessary. It has no context yet. */
struct context open_device(enum fixture_index device, enum transport transport);

/* The same, then get_context() with no vendor payload. */
struct context open_context(enum fixture_index device, enum transport transport);

/* Closes the guest's descriptor for the device. */
void close_device(const struct context *context);

struct rdmaproxy_usage get_current_usage(void);

/* For the macros. */
void harness_add(const TTest *test, int count, int signal);
const struct rdmaproxy_snapshot *harness_take_snapshot(const enum fixture_index *devices);
int harness_assert_ok(int64_t result, const char *call, const char *file, int line);
void harness_assert_errno(int error, int64_t result, const char *call, const char *file, int line);
void harness_save_counts(void);
void harness_assert_refused(int error, int64_t result, const char *call, const char *file,
			    int line);

#endif
