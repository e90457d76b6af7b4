/* SPDX-License-Identifier: MIT */
/* With no policy set, a guest sees and uses only the GIDs of its own network namespace. */
#include "support/verbs_fixture.h"

enum {
	OTHER_IFINDEX = FIXTURE_IFINDEX + 1,

	QP_STATE_ERROR = 6
};

static struct ib_uverbs_gid_entry gid_table[FIXTURE_GIDS];
static struct interface_gid interface_gids[FIXTURE_GIDS];

/* Appends the fixture's GID `gid_index` to the host's table. Returns its index there. */
static uint32_t add_host_gid(uint32_t gid_index, uint32_t ifindex, uint32_t type)
{
	const uint32_t index = fake_host.gid_count++;

	gid_table[index] = (struct ib_uverbs_gid_entry){
		.gid_index = index, .port_num = 1, .gid_type = type, .netdev_ifindex = ifindex
	};
	fixture_get_gid(RXE0, gid_index, (uint8_t *)gid_table[index].gid);
	fake_host.gid_table = gid_table;
	fake_host.interface_gids = interface_gids;
	return index;
}

static uint32_t add_roce_gid(uint32_t gid_index, uint32_t ifindex)
{
	return add_host_gid(gid_index, ifindex, IB_UVERBS_GID_TYPE_ROCE_V2);
}

static struct interface_gid *add_guest_address(uint32_t gid_index)
{
	struct interface_gid *address = &interface_gids[fake_host.interface_gid_count++];

	*address = fake_host_make_interface_gid(RXE0, gid_index);
	fake_host.has_netns_changed = true;
	return address;
}

static int create_ah_from(const struct verbs_fixture *fixture, uint32_t index)
{
	const struct ib_uverbs_ah_attr attr = { .grh.sgid_index = index,
						.is_global = 1,
						.port_num = 1 };

	return create_ah(&fixture->context, fixture->pd, &attr, NULL);
}

static int set_path_from(const struct verbs_fixture *fixture, uint32_t qp, uint32_t index)
{
	const struct ib_uverbs_modify_qp request = {
		.dest = { .sgid_index = index, .is_global = 1, .port_num = 1 },
		.qp_handle = qp,
		.attr_mask = QP_MASK_AV
	};

	return modify_qp(&fixture->context, &request);
}

/* Both queries and both kinds of path must agree. */
static bool is_gid_usable(const struct verbs_fixture *fixture, uint32_t index)
{
	struct ib_uverbs_gid_entry entries[FIXTURE_GIDS];
	const int result = query_gid(&fixture->context, index, entries);
	bool is_listed = false;
	uint64_t count;

	ck_assert(result == 0 || result == -ENODATA);
	ASSERT_OK(query_gid_table(&fixture->context, BUFFER(entries), sizeof(*entries), &count));
	for (size_t i = 0; i < count; i++)
		is_listed |= entries[i].gid_index == index;
	ck_assert_int_eq(is_listed, result == 0);
	ck_assert_int_eq(set_path_from(fixture,
				       ASSERT_OK(fixture_create_qp(fixture, IB_UVERBS_QPT_RC)),
				       index),
			 result);

	const int ah = create_ah_from(fixture, index);

	ck_assert_int_eq(MIN(ah, 0), result);
	return result == 0;
}

TEST_EACH(the_same_address_on_an_interface_of_another_namespace_is_hidden, 2)
{
	static const char *const addresses[] = { "192.0.2.1", NULL };
	const uint32_t own = add_roce_gid(GID_IPV4, FIXTURE_IFINDEX);
	const uint32_t same_address = add_roce_gid(GID_IPV4, OTHER_IFINDEX);
	const uint32_t same_ifindex = add_roce_gid(GID_OTHER_IPV4, FIXTURE_IFINDEX);

	guest->config.addresses = _i ? addresses : NULL;
	add_guest_address(GID_IPV4);

	const struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);

	ck_assert(is_gid_usable(&fixture, own));
	ck_assert(!is_gid_usable(&fixture, same_address));
	ck_assert(!is_gid_usable(&fixture, same_ifindex));
	ASSERT_LOGGED("GID 2 of port 1 is not one of the guest's addresses");
}

TEST(indistinguishable_entries_are_both_hidden)
{
	const uint32_t first = add_roce_gid(GID_IPV4, FIXTURE_IFINDEX);
	const uint32_t second = add_roce_gid(GID_IPV4, FIXTURE_IFINDEX);
	const uint32_t other_type =
		add_host_gid(GID_IPV4, FIXTURE_IFINDEX, IB_UVERBS_GID_TYPE_ROCE_V1);

	add_guest_address(GID_IPV4);

	const struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);

	ck_assert(!is_gid_usable(&fixture, first));
	ck_assert(!is_gid_usable(&fixture, second));
	ck_assert(is_gid_usable(&fixture, other_type));
}

TEST(an_interface_whose_link_local_gid_is_absent_is_not_on_the_port)
{
	const uint32_t index = add_roce_gid(GID_IPV4, FIXTURE_IFINDEX);

	add_guest_address(GID_IPV4)->has_link_local_gid = true;
	add_guest_address(GID_LINK_LOCAL)->has_link_local_gid = true;

	const struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);

	ck_assert(!is_gid_usable(&fixture, index));
	add_roce_gid(GID_LINK_LOCAL, FIXTURE_IFINDEX);
	ck_assert(is_gid_usable(&fixture, index));
}

TEST(address_changes_take_effect_at_the_next_request)
{
	const uint32_t index = add_roce_gid(GID_IPV4, FIXTURE_IFINDEX);
	const struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);

	ck_assert(!is_gid_usable(&fixture, index));
	add_guest_address(GID_IPV4);
	ck_assert(is_gid_usable(&fixture, index));
	fake_host.interface_gid_count = 0;
	fake_host.has_netns_changed = true;
	ck_assert(!is_gid_usable(&fixture, index));
}

TEST(infiniband_gids_datagram_queues_and_lid_routes_need_no_grant)
{
	const uint32_t index = add_host_gid(GID_LINK_LOCAL, 0, IB_UVERBS_GID_TYPE_IB);
	const struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);

	ck_assert(is_gid_usable(&fixture, index));
	ASSERT_OK(fixture_create_qp(&fixture, IB_UVERBS_QPT_UD));
	ASSERT_OK(create_ah(&fixture.context, fixture.pd,
			    &(struct ib_uverbs_ah_attr){ .dlid = 7, .port_num = 1 }, NULL));
}

TEST(a_known_gid_costs_one_query_before_the_verb_and_one_after)
{
	const struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);

	ASSERT_OK(create_ah_from(&fixture, GID_IPV4));
	fake_host.gid_queries = 0;
	ASSERT_OK(create_ah_from(&fixture, GID_IPV4));
	ck_assert_uint_eq(fake_host.gid_queries, 2);
}

static int reassign_gid_entry(struct fake_request *request)
{
	if (request->command == CMD(CREATE_AH) || request->command == CMD(MODIFY_QP))
		gid_table[0].netdev_ifindex = OTHER_IFINDEX;
	return 0;
}

TEST(an_entry_that_is_reassigned_during_the_verb_is_not_kept)
{
	const uint32_t index = add_roce_gid(GID_IPV4, FIXTURE_IFINDEX);
	const struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	const uint32_t qp = ASSERT_OK(fixture_create_qp(&fixture, IB_UVERBS_QPT_RC));
	const uint64_t object_count = fake_host.objects;
	const struct ib_uverbs_modify_qp *last_modify = (const void *)fake_host.last.in;

	add_guest_address(GID_IPV4);
	fake_host.before = reassign_gid_entry;
	ASSERT_ERRNO(ENODATA, create_ah_from(&fixture, index));
	ck_assert_uint_eq(fake_host.objects, object_count);
	ASSERT_LOGGED("GID 0 of port 1 changed during the request");

	gid_table[index].netdev_ifindex = FIXTURE_IFINDEX;
	ASSERT_ERRNO(ENODATA, set_path_from(&fixture, qp, index));
	ck_assert_uint_eq(last_modify->attr_mask, QP_MASK_STATE);
	ck_assert_uint_eq(last_modify->qp_state, QP_STATE_ERROR);
}

TEST(a_path_is_checked_again_when_only_its_port_changes)
{

	const uint32_t index = add_roce_gid(GID_IPV4, FIXTURE_IFINDEX);
	struct ib_uverbs_gid_entry *second_port = &gid_table[add_roce_gid(GID_IPV4, OTHER_IFINDEX)];

	second_port->port_num = 2;
	second_port->gid_index = index;
	add_guest_address(GID_IPV4);
	fixture_write(create_private_fixture(), "class/infiniband/rxe0/ports/2/link_layer",
		      "Ethernet\n");

	const struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	struct ib_uverbs_modify_qp request = { .qp_handle = ASSERT_OK(fixture_create_qp(
						       &fixture, IB_UVERBS_QPT_RC)),
					       .attr_mask = QP_MASK_PORT,
					       .port_num = 2 };

	ASSERT_OK(set_path_from(&fixture, request.qp_handle, index));
	ASSERT_ERRNO(ENODATA, modify_qp(&fixture.context, &request));
	request.port_num = 1;
	ASSERT_OK(modify_qp(&fixture.context, &request));
}

TEST(the_dummy_path_of_a_driver_qp_is_not_checked)
{
	static const char *const peers[] = { "192.0.2.0/24", NULL };
	const uint32_t hidden = add_roce_gid(GID_IPV4, OTHER_IFINDEX);

	guest->config.peers = peers;
	guest->config.allow = RDMAPROXY_ALLOW_UNBOUND;

	const struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);

	ASSERT_OK(set_path_from(
		&fixture, ASSERT_OK(fixture_create_qp(&fixture, IB_UVERBS_QPT_DRIVER)), hidden));
	ASSERT_ERRNO(ENODATA,
		     set_path_from(&fixture,
				   ASSERT_OK(fixture_create_qp(&fixture, IB_UVERBS_QPT_RC)),
				   hidden));
}
