/* SPDX-License-Identifier: MIT */
/* Positive controls for the fakes: hooks simulate a library that violates each invariant. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/verbs_fixture.h"

enum violation {
	GUEST_ADDRESS,
	SANDBOX_MEMORY,
	UNPINNED_PAGE,
	LONGER_THAN_PINNED,
	MORE_RIGHTS,
	ON_DEMAND,
	RESPONSE_IN_GUEST_RAM,
	GUEST_DESCRIPTOR,
	ADDRESS_IN_REPLY,
	UNINITIALIZED_REPLY,
	EARLY_UNPIN,
	VIOLATION_COUNT
};

static const char *const expected_messages[VIOLATION_COUNT] = {
	[GUEST_ADDRESS] = "neither a mirror nor the guest's RAM",
	[SANDBOX_MEMORY] = "neither a mirror nor the guest's RAM",
	[UNPINNED_PAGE] = "which the library has not",
	[LONGER_THAN_PINNED] = "which the library has not",
	[MORE_RIGHTS] = "pinned for reading",
	[ON_DEMAND] = "on-demand paging",
	[RESPONSE_IN_GUEST_RAM] = "not the library's staging",
	[GUEST_DESCRIPTOR] = "not one of this guest's",
	[ADDRESS_IN_REPLY] = "has a sandbox address",
	[UNINITIALIZED_REPLY] = "has uninitialized bytes",
	[EARLY_UNPIN] = "unpinned while the device can reach it",
};

static enum violation violation;

static int corrupt_request(struct fake_request *request)
{
	void *in = fake_request_get_attr(request, UVERBS_ATTR_CORE_IN, NULL);
	struct ib_uverbs_reg_mr *region = (void *)request->in;

	if (request->command == CMD(CREATE_CQ) && violation == GUEST_DESCRIPTOR)
		((struct ib_uverbs_create_cq *)request->in)->comp_channel = GUEST_FIRST_FD;
	if (request->command != CMD(REG_MR))
		return 0;
	if (violation == GUEST_ADDRESS || violation == SANDBOX_MEMORY)
		region->start = violation == GUEST_ADDRESS ? region->hca_va : (uintptr_t)in & -PAGE;
	region->start += violation == UNPINNED_PAGE ? PAGE : 0;
	region->length += violation == LONGER_THAN_PINNED;
	region->access_flags |= violation == MORE_RIGHTS ? IB_UVERBS_ACCESS_LOCAL_WRITE : 0;
	region->access_flags |= violation == ON_DEMAND ? IB_UVERBS_ACCESS_ON_DEMAND : 0;
	if (violation == RESPONSE_IN_GUEST_RAM)
		request->header->attrs[request->attr_count - 1].data = (uintptr_t)guest->ram;
	return 0;
}

static void corrupt_reply(struct fake_request *request)
{
	uint64_t *out = fake_request_get_attr(request, UVERBS_ATTR_CORE_OUT, NULL);
	void *volatile unwritten = malloc(sizeof(*out)); /* hidden from the compiler's warning */

	if (request->command == CMD(QUERY_PORT) && violation == ADDRESS_IN_REPLY)
		*out = (uintptr_t)out;
	if (request->command == CMD(QUERY_PORT) && violation == UNINITIALIZED_REPLY)
		memcpy(out, unwritten, sizeof(*out));
	if (request->command == CMD(REG_MR) && violation == EARLY_UNPIN)
		request->result = -ENOMEM;
	free(unwritten);
}

static void commit_violation(void)
{
	struct verbs_fixture fixture = open_fixture(TRANSPORT_INVOKE);

	fake_host.before = corrupt_request;
	fake_host.after = corrupt_reply;
	reg_mr(&fixture.context, fixture.pd, guest_alloc(guest, 2 * PAGE, 0), PAGE, 0);
	create_cq(&fixture.context, &(struct cq_init){ .entries = 1 }, NULL);
	query_port(&fixture.context, 1, &(struct ib_uverbs_query_port_resp){ 0 });
}

TEST_EACH(each_violation_is_detected, VIOLATION_COUNT)
{
	char message[PAGE] = "";
	FILE *errors = tmpfile();
	int status;

	ck_assert_ptr_nonnull(errors);
	violation = _i;

	pid_t child = fork();

	if (child == 0) {
		dup2(fileno(errors), STDERR_FILENO);
		commit_violation();
		_exit(0);
	}
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
	ck_assert_int_gt(pread(fileno(errors), message, sizeof(message) - 1, 0), 0);
	ck_assert_msg(strstr(message, expected_messages[violation]), "%s", message);
	fclose(errors);
}
