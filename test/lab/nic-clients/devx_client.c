/* SPDX-License-Identifier: MIT */
/*
 * Tests DEVX through libmlx5. The mock driver has no firmware: an object stores its last command, a
 * query returns that command's body, and a modify raises an event.
 */
#include "pin_check.h"

#include <fcntl.h>
#include <infiniband/mlx5dv.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
	QUERY_HCA_CAP = 0x100,
	QUERY_ADAPTER = 0x101,
	CREATE_GENERAL_OBJECT = 0xa00,
	MODIFY_GENERAL_OBJECT = 0xa01,
	QUERY_GENERAL_OBJECT = 0xa02,
	EVENT_TYPE = 0x27,
	EVENT_SIZE = 64,
};

static const uint64_t COOKIE = 0x1122334455667788;

struct devx_command {
	uint16_t opcode;
	uint8_t header[14];
	uint8_t body[240];
};

static struct devx_command make_command(uint16_t opcode, uint64_t seed)
{
	struct devx_command command = { .opcode = htobe16(opcode) };

	random_fill(command.body, sizeof(command.body), seed);
	return command;
}

static struct ibv_context *open_devx(void)
{
	struct mlx5dv_context_attr with_devx = { .flags = MLX5DV_CONTEXT_FLAGS_DEVX };
	struct ibv_context *plain_context = open_device(NULL);
	struct ibv_context *context = report_object(
		"open with DEVX", mlx5dv_open_device(plain_context->device, &with_devx));

	CHECK(!ibv_close_device(plain_context));
	return context;
}

static int send_general_command(struct ibv_context *context, uint16_t opcode)
{
	struct devx_command in = make_command(opcode, 0), out;

	return mlx5dv_devx_general_cmd(context, &in, offsetof(struct devx_command, body), &out,
				       sizeof(out));
}

/* Prints the result of each DEVX probe, in the order in which UCX makes them. */
static void report_permissions(void)
{
	struct ibv_context *context = open_devx();

	if (!context)
		context = open_device(NULL);
	report_errno("capabilities", send_general_command(context, QUERY_HCA_CAP));
	report_errno("other command", send_general_command(context, QUERY_ADAPTER));
	report_object("event channel", mlx5dv_devx_create_event_channel(context, 0));
	report_object("UMEM",
		      mlx5dv_devx_umem_reg(context, map_pages(1), PAGE_BYTES, ACCESS_READ_WRITE));
}

static void test_umem(void)
{
	static const size_t lengths[] = { 8, PAGE_BYTES, 3 * PAGE_BYTES + 1, 1024 * PAGE_BYTES };
	struct ibv_context *context = open_devx();

	CHECK(context);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		uint8_t *start = map_pages(lengths[i] / PAGE_BYTES + 2) + 64 * i;
		struct mlx5dv_devx_umem *memory =
			mlx5dv_devx_umem_reg(context, start, lengths[i], IBV_ACCESS_LOCAL_WRITE);

		CHECK(memory && check_new_pins("UMEM") == 1);
		CHECK(!mlx5dv_devx_umem_dereg(memory) && count_pins() == 0);
	}

	struct mlx5dv_devx_uar *uar = mlx5dv_devx_alloc_uar(context, MLX5DV_UAR_ALLOC_TYPE_BF);
	uint32_t eq_number = 0;
	CHECK(uar && !mlx5dv_devx_query_eqn(context, 0, &eq_number) && eq_number == 1);
	mlx5dv_devx_free_uar(uar);
	CHECK(!ibv_close_device(context));
}

static struct mlx5dv_devx_obj *create_object(struct ibv_context *context)
{
	struct devx_command in = make_command(CREATE_GENERAL_OBJECT, 1), out;
	struct mlx5dv_devx_obj *object =
		mlx5dv_devx_obj_create(context, &in, sizeof(in), &out, sizeof(out));

	CHECK(object);
	return object;
}

static void test_objects(void)
{
	const struct devx_command created = make_command(CREATE_GENERAL_OBJECT, 1);
	struct devx_command query = make_command(QUERY_GENERAL_OBJECT, 0), out;
	uint64_t record[1 + sizeof(out) / sizeof(uint64_t)];
	struct ibv_context *context = open_devx();

	CHECK(context);
	struct mlx5dv_devx_obj *object = create_object(context);
	CHECK(!mlx5dv_devx_obj_query(object, &query, sizeof(query), &out, sizeof(out)));
	CHECK(memcmp(out.body, created.body, sizeof(out.body)) == 0);

	struct mlx5dv_devx_cmd_comp *completions = mlx5dv_devx_create_cmd_comp(context);
	CHECK(completions && !mlx5dv_devx_obj_query_async(object, &query, sizeof(query),
							  sizeof(out), COOKIE, completions));
	CHECK(!mlx5dv_devx_get_async_cmd_comp(completions, (void *)record, sizeof(record)));
	CHECK(record[0] == COOKIE && memcmp(&record[1], &out, sizeof(out)) == 0);

	mlx5dv_devx_destroy_cmd_comp(completions);
	CHECK(!mlx5dv_devx_obj_destroy(object) && !ibv_close_device(context));
}

static void test_events(void)
{
	struct devx_command change = make_command(MODIFY_GENERAL_OBJECT, 2), out;
	uint64_t record[1 + EVENT_SIZE / sizeof(uint64_t)];
	struct ibv_context *context = open_devx();
	uint16_t type = EVENT_TYPE;
	int event_fd = eventfd(0, EFD_CLOEXEC);
	eventfd_t count;

	CHECK(context);
	struct mlx5dv_devx_obj *object = create_object(context);
	struct mlx5dv_devx_event_channel *channel = mlx5dv_devx_create_event_channel(context, 0);
	CHECK(channel && !fcntl(channel->fd, F_SETFL, O_NONBLOCK));
	CHECK(!mlx5dv_devx_subscribe_devx_event(channel, object, sizeof(type), &type, COOKIE));
	CHECK(!mlx5dv_devx_subscribe_devx_event_fd(channel, event_fd, object, type));
	report_call("read with no event", read(channel->fd, record, sizeof(record)));

	CHECK(!mlx5dv_devx_obj_modify(object, &change, sizeof(change), &out, sizeof(out)));
	CHECK(poll(&(struct pollfd){ channel->fd, POLLIN, 0 }, 1, -1) == 1);
	report_call("short read", read(channel->fd, record, sizeof(record[0])));
	CHECK(mlx5dv_devx_get_event(channel, (void *)record, sizeof(record)) == sizeof(record));
	CHECK(record[0] == COOKIE &&
	      memcmp((uint8_t *)&record[1] + offsetof(struct devx_command, body), change.body,
		     sizeof(uint64_t)) == 0);
	CHECK(!eventfd_read(event_fd, &count) && count == 1);

	mlx5dv_devx_destroy_event_channel(channel);
	CHECK(!mlx5dv_devx_obj_destroy(object) && !ibv_close_device(context));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "permissions", report_permissions },
		{ "umem", test_umem },
		{ "objects", test_objects },
		{ "events", test_events },
	};

	return run_scenarios(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
