/* SPDX-License-Identifier: MIT */
/* Concurrent rdma_cm commands, event reads, listings and revocation. */
#include "unit/cm/cm_fixture.h"

enum {
	ROUND_COUNT = 1000,
	THREADS_PER_ROLE = 2
};

static struct channel second_channel;
static atomic_bool is_stopping;
static atomic_int events_read;
static atomic_int events_reported;

static struct channel bind_to_task(struct channel channel, void *task_index)
{
	channel.task = guest_get_task(guest, (uintptr_t)task_index);
	return channel;
}

/* It uses fake_require(), because Check's assertions take a lock that would hide races. */
static void *create_and_destroy_ids(void *task_index)
{
	const struct channel channels[] = { bind_to_task(cm, task_index),
					    bind_to_task(second_channel, task_index) };

	for (int i = 0; i < ROUND_COUNT; i++) {
		/* The two threads migrate in opposite directions. */
		const struct channel *source = &channels[(uintptr_t)task_index % 2];
		const struct channel *destination = &channels[1 - (uintptr_t)task_index % 2];
		const int id = cm_create(source, RDMA_PS_TCP, UID);
		const int resolved = cm_resolve(source, id, NULL, i % 2 ? RXE0_PEER : RXE1_PEER);
		const int written = cm_write_event(source, id, CM_EVENT_USER, 0);
		const int migrated = cm_migrate(destination, id, source->fd);
		const int count = cm_destroy(migrated < 0 ? source : destination, id);

		fake_require(id >= 0 && !resolved && (!written || written == -ENXIO) &&
				     (migrated >= 0 || migrated == -ENXIO) && count >= 0,
			     "create %d, resolve %d, write %d, migrate %d, destroy %d", id,
			     resolved, written, migrated, count);
		events_reported += count;
		fake_cm_request(RXE0_PEER, i % 2 ? RXE0_ADDRESS : RXE1_ADDRESS, PORT);
	}
	return NULL;
}

/* As librdmacm does, it queries the id of each event, which another thread may be destroying. */
static void *read_events(void *task_index)
{
	const struct channel channels[] = { bind_to_task(cm, task_index),
					    bind_to_task(second_channel, task_index) };
	struct rdma_ucm_query_addr_resp response;
	struct rdma_ucm_event_resp next_event;

	for (size_t i = 0; !is_stopping; i++) {
		const struct channel *channel = &channels[i % ARRAY_SIZE(channels)];
		const int type = cm_get_event(channel, &next_event);

		if (type < 0) {
			list_ids(0);
			sched_yield();
			continue;
		}
		events_read++;
		cm_query_addr(channel, next_event.id, &response);
		if (type == CM_EVENT_CONNECT_REQUEST)
			events_reported += cm_destroy(channel, next_event.id);
	}
	return NULL;
}

TEST_EACH(event_counts_stay_exact_in_a_race, 2)
{
	const bool revokes = _i;
	pthread_t writers[THREADS_PER_ROLE];
	pthread_t readers[THREADS_PER_ROLE];

	guest->config.log_level = RDMAPROXY_LOG_ERROR;
	start_cm_guest(RXE0);
	second_channel = open_channel();

	const int listener = create_listener("0.0.0.0");

	for (uintptr_t i = 0; i < THREADS_PER_ROLE; i++) {
		ASSERT_OK(-pthread_create(&writers[i], NULL, create_and_destroy_ids,
					  (void *)(1 + i)));
		ASSERT_OK(-pthread_create(&readers[i], NULL, read_events,
					  (void *)(1 + THREADS_PER_ROLE + i)));
	}
	ASSERT_OK(-pthread_join(writers[0], NULL));
	if (revokes)
		ASSERT_OK(rdmaproxy_revoke(guest->proxy, "rxe0"));
	ASSERT_OK(-pthread_join(writers[1], NULL));
	is_stopping = true;
	for (size_t i = 0; i < THREADS_PER_ROLE; i++)
		ASSERT_OK(-pthread_join(readers[i], NULL));
	events_reported += ASSERT_OK(cm_destroy(&cm, listener));
	ck_assert_int_eq(events_reported, events_read);
	ck_assert_uint_eq(fake_cm.ids, 0);
}
