/* SPDX-License-Identifier: MIT */
/* The fixture of most tests of the core: an open rxe device with a PD and a CQ. */
#ifndef SUPPORT_VERBS_FIXTURE_H
#define SUPPORT_VERBS_FIXTURE_H

#include <rdmaproxy/driver.h>

#include "support/harness.h"

enum {
	UNUSED_HANDLE = 99,
	UNMAPPED_ADDRESS = GUEST_BASE /* no page is there */
};

struct verbs_fixture {
	struct context context;
	uint32_t pd;
	uint32_t cq;
};

static inline struct verbs_fixture open_fixture_on(enum fixture_index device,
						   enum transport transport)
{
	struct verbs_fixture fixture = { .context = open_context(device, transport) };

	fixture.pd = ASSERT_OK(alloc_pd(&fixture.context));
	fixture.cq =
		ASSERT_OK(create_cq(&fixture.context, &(struct cq_init){ .entries = 1 }, NULL));
	return fixture;
}

static inline struct verbs_fixture open_fixture(enum transport transport)
{
	return open_fixture_on(RXE0, transport);
}

/* The same, with a copy of `driver` as the rxe plug-in. Its identifying members are filled in. */
static inline struct verbs_fixture open_fixture_with_driver(const struct rdmaproxy_driver *driver,
							    enum transport transport)
{
	static struct rdmaproxy_driver copy;
	static const struct rdmaproxy_driver *const drivers[] = { &copy, NULL };

	copy = *driver;
	copy.size = sizeof(copy);
	copy.name = "test";
	copy.id = fixture_devices[RXE0].driver_id;
	copy.abi = fixture_devices[RXE0].abi;
	guest->config.drivers = drivers;
	return open_fixture(transport);
}

static inline struct qp_init fixture_make_qp_init(const struct verbs_fixture *fixture, uint8_t type)
{
	return (struct qp_init){
		.type = type, .pd = fixture->pd, .send_cq = fixture->cq, .recv_cq = fixture->cq
	};
}

static inline int fixture_create_qp(const struct verbs_fixture *fixture, uint8_t type)
{
	struct qp_init init = fixture_make_qp_init(fixture, type);

	return create_qp(&fixture->context, &init, NULL);
}

/* Registers new pages for writing. */
static inline int fixture_reg_mr(const struct verbs_fixture *fixture, uint64_t pages,
				 uint32_t memory)
{
	return reg_mr(&fixture->context, fixture->pd, guest_alloc(guest, pages * PAGE, memory),
		      pages * PAGE, ACCESS_WRITE);
}

static inline int fixture_create_wq(const struct verbs_fixture *fixture)
{
	return create_wq(&fixture->context,
			 &(struct wq_init){ .pd = fixture->pd, .cq = fixture->cq }, NULL);
}

/* Returns a context for the same open file, on task number `index`. */
static inline struct context copy_context_for_task(const struct context *context, uint32_t index)
{
	struct task *task = guest_get_task(guest, index);
	struct context other = *context;

	other.task = task;
	other.scratch = task->scratch;
	other.scratch_view = task->scratch_view;
	return other;
}

/* A `before` hook for a host that is out of memory. */
static inline int fail_with_enomem(struct fake_request *request)
{
	(void)request;
	return -ENOMEM;
}

#endif
