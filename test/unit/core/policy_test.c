/* SPDX-License-Identifier: MIT */
/* Grants, and the address policy in verbs. The fake host is a sandbox that has every right. */
#include <arpa/inet.h>

#include "support/verbs_fixture.h"

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })

static const uint32_t privileged_qkey = 0x80010000;

TEST_EACH(raw_traffic_needs_its_grant, 2 * TRANSPORT_COUNT)
{
	const bool is_granted = _i % 2;

	guest->config.allow = is_granted ? RDMAPROXY_ALLOW_RAW : 0;

	struct verbs_fixture fixture = open_fixture(_i / 2);
	struct qp_init underlay = fixture_make_qp_init(&fixture, IB_UVERBS_QPT_UD);
	int ud = ASSERT_OK(fixture_create_qp(&fixture, IB_UVERBS_QPT_UD));

	underlay.source_qpn = 7;
	if (is_granted) {
		ASSERT_OK(fixture_create_qp(&fixture, IB_UVERBS_QPT_RAW_PACKET));
		ASSERT_OK(create_qp(&fixture.context, &underlay, NULL));
		ASSERT_OK(create_flow(&fixture.context, ud, 0, NO_BUFFER, 0, NULL));
	} else {
		ASSERT_REFUSED(EPERM, fixture_create_qp(&fixture, IB_UVERBS_QPT_RAW_PACKET));
		ASSERT_REFUSED(EPERM, create_qp(&fixture.context, &underlay, NULL));
		underlay.type = IB_UVERBS_QPT_RC;
		ASSERT_REFUSED(EPERM, create_qp(&fixture.context, &underlay, NULL));
		ASSERT_REFUSED(EPERM, create_flow(&fixture.context, ud, 0, NO_BUFFER, 0, NULL));
		ASSERT_LOGGED("needs the raw grant");
	}
	ASSERT_REFUSED(EPERM,
		       create_flow(&fixture.context, ud, FLOW_TYPE_SNIFFER, NO_BUFFER, 0, NULL));
}

TEST_EACH(sniffing_privileged_qkeys_and_device_memory_need_grants, 2)
{
	guest->config.allow = RDMAPROXY_ALLOW_RAW;
	if (_i)
		guest->config.allow |= RDMAPROXY_ALLOW_SNIFF | RDMAPROXY_ALLOW_QKEY |
				       RDMAPROXY_ALLOW_DEVICE_MEMORY;

	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	struct ib_uverbs_modify_qp change = { .qp_handle = ASSERT_OK(fixture_create_qp(
						      &fixture, IB_UVERBS_QPT_UD)),
					      .qkey = privileged_qkey };

	ASSERT_OK(modify_qp(&fixture.context, &change));
	change.attr_mask = QP_MASK_QKEY;
	if (_i) {
		ASSERT_OK(modify_qp(&fixture.context, &change));
		ASSERT_OK(create_flow(&fixture.context, change.qp_handle, FLOW_TYPE_SNIFFER,
				      NO_BUFFER, 0, NULL));
		ASSERT_OK(alloc_dm(&fixture.context, PAGE));
	} else {
		ASSERT_REFUSED(EPERM, modify_qp(&fixture.context, &change));
		ASSERT_REFUSED(EOPNOTSUPP, alloc_dm(&fixture.context, PAGE));
	}
}

TEST_EACH(a_rate_limit_needs_the_raw_grant, 2)
{
	enum {
		QP_MASK_RATE_LIMIT = 1 << 25
	};

	guest->config.allow = _i ? RDMAPROXY_ALLOW_RAW : 0;

	const struct verbs_fixture fixture = open_fixture(TRANSPORT_INVOKE);
	struct ib_uverbs_ex_modify_qp request = {
		.base = { .qp_handle = ASSERT_OK(fixture_create_qp(&fixture, IB_UVERBS_QPT_UD)),
			  .attr_mask = QP_MASK_RATE_LIMIT }
	};
	struct ib_uverbs_ex_modify_qp_resp response = { 0 };

	ck_assert_int_eq(send_command(&fixture.context, EX_CMD(MODIFY_QP), BUFFER(request),
				      BUFFER(response), NULL),
			 _i ? 0 : -EPERM);
}

TEST_EACH(refused_features_are_not_advertised, 2 * TRANSPORT_COUNT)
{
	const uint32_t on_demand_paging = 1U << 31;
	const bool is_granted = _i % 2;

	guest->config.allow = is_granted ? RDMAPROXY_ALLOW_RAW | RDMAPROXY_ALLOW_DEVICE_MEMORY : 0;

	struct context context = open_context(RXE0, _i / 2);
	struct ib_uverbs_ex_query_device_resp device;
	struct ib_uverbs_query_device_resp plain = { 0 };
	uint64_t response = 0;

	ASSERT_OK(query_device(&context, &device, NULL));
	ASSERT_OK(send_command(&context, CMD(QUERY_DEVICE), BUFFER(response), BUFFER(plain), NULL));
	ck_assert_mem_eq(&plain, &device.base, sizeof(plain));
	ck_assert(!((plain.device_cap_flags | device.device_cap_flags_ex) & on_demand_paging));
	ck_assert(is_zero(&device.odp_caps, sizeof(device.odp_caps)) && !device.xrc_odp_caps);
	ck_assert(plain.device_cap_flags & IB_UVERBS_DEVICE_XRC);
	ck_assert(!(plain.device_cap_flags & IB_UVERBS_DEVICE_MANAGED_FLOW_STEERING) ==
		  !is_granted);
	ck_assert(!device.raw_packet_caps == !is_granted && !device.max_dm_size == !is_granted);
	ck_assert(!(device.raw_packet_caps & IB_UVERBS_RAW_PACKET_CAP_DELAY_DROP));
}

static struct ib_uverbs_qp_dest make_path(const char *peer, uint8_t source)
{
	struct ib_uverbs_qp_dest path = { .dgid[10] = 0xff,
					  .dgid[11] = 0xff,
					  .sgid_index = source,
					  .is_global = 1,
					  .port_num = 1 };

	ck_assert(inet_pton(AF_INET, peer, path.dgid + 12) || inet_pton(AF_INET6, peer, path.dgid));
	return path;
}

/* A path gets the same result as a primary one, an alternate one and an address handle. */
static int try_path(const struct verbs_fixture *fixture, struct ib_uverbs_qp_dest path)
{
	uint32_t qp = ASSERT_OK(fixture_create_qp(fixture, IB_UVERBS_QPT_RC));
	struct ib_uverbs_ex_modify_qp primary = {
		.base = { .dest = path, .qp_handle = qp, .attr_mask = QP_MASK_AV }
	};
	struct ib_uverbs_modify_qp alternate = { .alt_dest = path,
						 .qp_handle = qp,
						 .attr_mask = QP_MASK_ALT_PATH };
	struct ib_uverbs_ah_attr attr = { .grh.sgid_index = path.sgid_index,
					  .is_global = path.is_global,
					  .port_num = path.port_num };
	struct ib_uverbs_ex_modify_qp_resp out = { 0 };
	uint64_t requests = fake_host.requests;
	int result = modify_qp(&fixture->context, &primary.base);

	memcpy(attr.grh.dgid, path.dgid, sizeof(path.dgid));
	ck_assert_int_eq(modify_qp(&fixture->context, &alternate), result);
	ck_assert_int_eq(send_command(&fixture->context, EX_CMD(MODIFY_QP), BUFFER(primary),
				      BUFFER(out), NULL),
			 result);

	int ah = create_ah(&fixture->context, fixture->pd, &attr, NULL);

	ck_assert_int_eq(MIN(ah, 0), result);
	ck_assert_uint_eq(fake_host.requests - requests, result ? 0 : 4);
	return result;
}

TEST_EACH(only_permitted_peers_are_reachable, TRANSPORT_COUNT)
{
	guest->config.peers = LIST("192.0.2.64/26", "2001:db8:0:8000::/49", "198.51.100.7");

	struct verbs_fixture fixture = open_fixture(_i);
	const char *const inside[] = { "192.0.2.64", "192.0.2.127", "2001:db8:0:ffff::1",
				       "198.51.100.7" };
	const char *const outside[] = { "192.0.2.63",   "192.0.2.128",  "2001:db8:0:7fff::1",
					"198.51.100.6", "::192.0.2.64", "::" };
	struct ib_uverbs_qp_dest by_lid = make_path(inside[0], GID_IPV4);

	for (size_t i = 0; i < ARRAY_SIZE(inside); i++)
		ASSERT_OK(try_path(&fixture, make_path(inside[i], GID_IPV4)));
	for (size_t i = 0; i < ARRAY_SIZE(outside); i++)
		ASSERT_ERRNO(EPERM, try_path(&fixture, make_path(outside[i], GID_IPV4)));
	ASSERT_LOGGED("not among the guest's peers");
	by_lid.is_global = 0;
	ASSERT_ERRNO(EINVAL, try_path(&fixture, by_lid));
}

TEST_EACH(only_the_guests_addresses_are_sources, TRANSPORT_COUNT)
{
	guest->config.addresses = LIST("192.0.2.1");

	struct ib_uverbs_gid_entry reused = { .gid_index = GID_IPV4, .port_num = 1 };
	struct verbs_fixture fixture = open_fixture(_i);

	ASSERT_OK(try_path(&fixture, make_path("203.0.113.1", GID_IPV4)));
	ASSERT_ERRNO(ENODATA, try_path(&fixture, make_path("203.0.113.1", GID_OTHER_IPV4)));
	ASSERT_ERRNO(ENODATA, try_path(&fixture, make_path("203.0.113.1", GID_EMPTY)));
	ASSERT_ERRNO(EINVAL, try_path(&fixture, make_path("203.0.113.1", FIXTURE_GIDS)));

	/* The host reassigns the entry to another tenant's address. */
	fixture_get_gid(RXE1, GID_IPV4, (uint8_t *)reused.gid);
	fake_host.gid_table = &reused;
	fake_host.gid_count = 1;
	ASSERT_ERRNO(ENODATA, try_path(&fixture, make_path("203.0.113.1", GID_IPV4)));
}

TEST(other_gids_appear_empty_and_none_is_renumbered)
{
	guest->config.addresses = LIST("2001:db8::1", "198.51.100.1");

	struct context context = open_context(RXE0, TRANSPORT_METHOD);
	struct ib_uverbs_gid_entry entries[FIXTURE_GIDS];
	uint64_t count;

	ASSERT_OK(query_gid(&context, GID_IPV6, entries));
	ASSERT_ERRNO(ENODATA, query_gid(&context, GID_EMPTY, entries));
	ASSERT_ERRNO(ENODATA, query_gid(&context, GID_IPV4, entries));
	ck_assert(is_zero(entries, sizeof(*entries)));

	ASSERT_OK(query_gid_table(&context, BUFFER(entries), sizeof(*entries), &count));
	ck_assert_uint_eq(count, 2);
	ck_assert_uint_eq(entries[0].gid_index, GID_IPV6);
	ck_assert_uint_eq(entries[1].gid_index, GID_OTHER_IPV4);
	ck_assert(is_zero(entries + 2, sizeof(entries) - 2 * sizeof(*entries)));

	/* A buffer for exactly the visible entries is enough, whatever their size. */
	ASSERT_OK(query_gid_table(&context, (struct buffer){ entries, 2 * sizeof(*entries) },
				  sizeof(*entries), &count));
	ASSERT_ERRNO(EINVAL, query_gid_table(&context, BUFFER(*entries), sizeof(*entries), &count));
	ASSERT_OK(query_gid_table(&context, (struct buffer){ entries, 16 }, 8, &count));
	ck_assert_uint_eq(count, 2);
	ASSERT_REFUSED(EINVAL,
		       query_gid_table(&context, (struct buffer){ entries, 20 }, 8, &count));
}

TEST_EACH(queues_that_no_policy_can_bind_need_a_grant, 3)
{
	const uint8_t types[] = { IB_UVERBS_QPT_UD, IB_UVERBS_QPT_DRIVER,
				  IB_UVERBS_QPT_RAW_PACKET };

	*(_i ? &guest->config.peers : &guest->config.addresses) = LIST("192.0.2.1");
	guest->config.allow = RDMAPROXY_ALLOW_RAW | (_i == 2 ? RDMAPROXY_ALLOW_UNBOUND : 0);

	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);

	ASSERT_OK(fixture_create_qp(&fixture, IB_UVERBS_QPT_UC));
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		if (_i == 2)
			ASSERT_OK(fixture_create_qp(&fixture, types[i]));
		else
			ASSERT_REFUSED(EPERM, fixture_create_qp(&fixture, types[i]));
	}
}

static const char *const address_texts[] = { "2001:db8::1", "2001:DB8:0:0:0:0:0:1",
					     " 2001:db8::1\r\n", "[2001:db8::1]",
					     "2001:db8::1/64" };

TEST_EACH(an_address_accepts_case_and_whitespace_variants, ARRAY_SIZE(address_texts))
{
	guest->config.addresses = LIST(address_texts[_i]);
	START_GUEST(RXE0, RXE1);

	struct context context = open_context(RXE0, TRANSPORT_METHOD);
	struct context neighbour = open_context(RXE1, TRANSPORT_METHOD);
	struct ib_uverbs_gid_entry entry;

	ASSERT_OK(query_gid(&context, GID_IPV6, &entry));
	ASSERT_ERRNO(ENODATA, query_gid(&neighbour, GID_IPV6, &entry));
}

TEST(an_invalid_prefix_is_quoted)
{
	const char *const bad[] = { "",
				    "192.0.2",
				    "192.0.2.0/33",
				    "::/129",
				    "192.0.2.0/",
				    "192.0.2.0/-1",
				    "192.0.2.0/24,::/0",
				    "example.com",
				    "0000:0000:0000:0000:0000:0000:0000:0000:0000:0000" };

	guest->config.snapshot = TAKE_SNAPSHOT(RXE0);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		guest->config.peers = LIST("::/0", bad[i]);
		ASSERT_ERRNO(EINVAL, guest_start(guest, guest->config.snapshot));
		ck_assert_ptr_nonnull(strstr(guest->reason.text, bad[i]));
	}
}
