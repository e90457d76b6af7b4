/* SPDX-License-Identifier: MIT */
/* Every method and write command that performs a verb runs the plug-in's extension for that verb.
 */
#include "support/verbs_fixture.h"
#include "uverbs/uverbs.h"

/* By the driver operation that the kernel's handler calls. Any other spec performs no verb. */
static const struct {
	enum rdmaproxy_verb verb;
	const char *names;
} verb_specs[] = {
	{ RDMAPROXY_VERB_GET_CONTEXT, " GET_CONTEXT " },
	{ RDMAPROXY_VERB_QUERY_CONTEXT, " QUERY_CONTEXT " },
	{ RDMAPROXY_VERB_QUERY_DEVICE, " QUERY_DEVICE EX_QUERY_DEVICE " },
	{ RDMAPROXY_VERB_ALLOC_PD, " ALLOC_PD " },
	{ RDMAPROXY_VERB_CREATE_AH, " CREATE_AH " },
	{ RDMAPROXY_VERB_REG_MR, " REG_MR " },
	{ RDMAPROXY_VERB_REREG_MR, " REREG_MR " },
	{ RDMAPROXY_VERB_REG_DMABUF_MR, " REG_DMABUF_MR " },
	{ RDMAPROXY_VERB_ALLOC_MW, " ALLOC_MW " },
	{ RDMAPROXY_VERB_CREATE_CQ, " CQ_CREATE CREATE_CQ EX_CREATE_CQ " },
	{ RDMAPROXY_VERB_RESIZE_CQ, " RESIZE_CQ " },
	{ RDMAPROXY_VERB_CREATE_QP, " QP_CREATE CREATE_QP EX_CREATE_QP " },
	{ RDMAPROXY_VERB_MODIFY_QP, " MODIFY_QP EX_MODIFY_QP " },
	{ RDMAPROXY_VERB_CREATE_SRQ, " SRQ_CREATE CREATE_SRQ CREATE_XSRQ " },
	{ RDMAPROXY_VERB_MODIFY_SRQ, " MODIFY_SRQ " },
	{ RDMAPROXY_VERB_CREATE_WQ, " WQ_CREATE EX_CREATE_WQ " },
	{ RDMAPROXY_VERB_MODIFY_WQ, " EX_MODIFY_WQ " },
	{ RDMAPROXY_VERB_CREATE_TABLE, " EX_CREATE_RWQ_IND_TBL " },
	{ RDMAPROXY_VERB_CREATE_FLOW, " EX_CREATE_FLOW " },
	{ RDMAPROXY_VERB_ALLOC_DM, " DM_ALLOC " },
	{ RDMAPROXY_VERB_POST_SEND, " POST_SEND " },
	{ RDMAPROXY_VERB_POLL_CQ, " POLL_CQ " },
	{ RDMAPROXY_VERB_NOTIFY_CQ, " REQ_NOTIFY_CQ " },
	{ RDMAPROXY_VERB_CREATE_COMP_CNTR, " COMP_CNTR_CREATE " },
};

/* These create an object, but through a driver operation that no extension exists for. */
static const char creators_without_verb[] = " OPEN_XRCD OPEN_QP DM_MR_REG COUNTERS_CREATE  ";

static bool is_listed(const char *names, const char *name)
{
	const char *found = names;

	while ((found = strstr(found + 1, name)))
		if (found[-1] == ' ' && found[strlen(name)] == ' ')
			return true;
	return false;
}

TEST(each_spec_is_bound_to_the_verb_that_it_performs)
{
	ck_assert_uint_eq(ARRAY_SIZE(verb_specs), RDMAPROXY_VERB_COUNT - 1);
	for (size_t list = 0; rdmaproxy__core_spec_lists[list]; list++) {
		FOR_EACH_SPEC(struct rdmaproxy_method, spec, rdmaproxy__core_spec_lists[list]) {
			enum rdmaproxy_verb expected = RDMAPROXY_VERB_NONE;

			for (size_t i = 0; i < ARRAY_SIZE(verb_specs); i++)
				if (is_listed(verb_specs[i].names, spec->name))
					expected = verb_specs[i].verb;
			ck_assert_msg(spec->verb == expected, "%s has verb %u, expected %u",
				      spec->name, spec->verb, expected);
			ck_assert_msg(
				spec->verb ||
					!rdmaproxy__find_attr_by_kind(spec, RDMAPROXY_CREATE) ||
					is_listed(creators_without_verb, spec->name),
				"%s creates an object, but has no verb", spec->name);
		}
	}
}

static int refuse_reg_mr(struct rdmaproxy_call *call)
{
	return rdmaproxy_call_refuse(call, -EDOM, "the REG_MR hook ran");
}

static int refuse_reg_dmabuf_mr(struct rdmaproxy_call *call)
{
	return rdmaproxy_call_refuse(call, -ERANGE, "the REG_DMABUF_MR hook ran");
}

TEST(the_reg_mr_method_runs_the_extension_for_its_kind_of_memory)
{
	static const struct rdmaproxy_extension extensions[] = {
		{ .verb = RDMAPROXY_VERB_REG_MR, .check = refuse_reg_mr },
		{ .verb = RDMAPROXY_VERB_REG_DMABUF_MR, .check = refuse_reg_dmabuf_mr },
		{ .verb = RDMAPROXY_VERB_NONE },
	};
	const struct verbs_fixture fixture = open_fixture_with_driver(
		&(struct rdmaproxy_driver){ .extensions = extensions }, TRANSPORT_METHOD);
	const struct region region = { fixture.pd, guest_alloc(guest, PAGE, 0), PAGE,
				       ACCESS_WRITE };

	ASSERT_REFUSED(EDOM, reg_mr_ex(&fixture.context, &region, 0));
	ASSERT_REFUSED(ERANGE, reg_mr_ex(&fixture.context, &region,
					 guest_create_fd(guest, GUEST_FD_DMABUF, 1)));
}

TEST(the_reg_mr_method_looks_absent_if_the_driver_needs_a_payload)
{
	struct context context = open_device(IRDMA, TRANSPORT_METHOD);
	uint8_t payload[8] = { 0 };
	uint8_t response[64] = { 0 };

	ASSERT_OK(get_context(&context, UHW(payload, response)));

	const struct region region = { ASSERT_OK(alloc_pd(&context)), guest_alloc(guest, PAGE, 0),
				       PAGE, ACCESS_WRITE };

	ASSERT_REFUSED(EPROTONOSUPPORT, reg_mr_ex(&context, &region, 0));
}
