/* SPDX-License-Identifier: MIT */
/*
 * Generates the fuzz targets' seeds from the unit tests. Linked with them, it records what the
 * guest of each test does, as a session (session.h), in the directory $SEEDS/TARGET.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <rdmaproxy/netlink.h>

#include "fakes/fake_cm.h"
#include "fakes/fake_internal.h"
#include "fuzz.h"
#include "session.h"

static struct guest *recorded;
static const struct target *target = targets;
static uint8_t session[MAX_SESSION];
static size_t session_size;

WRAP(guest_start);
WRAP(guest_free);
WRAP(guest_open);
WRAP(guest_create_fd);
WRAP(guest_close);
WRAP(fake_cm_request);
WRAP(rdmaproxy_ioctl);
WRAP(rdmaproxy_write);
WRAP(rdmaproxy_read);
WRAP(rdmaproxy_mmap);
WRAP(rdmaproxy_revoke);
WRAP(rdmaproxy_netlink_send);
WRAP(rdmaproxy_netlink_receive);

static void append_bytes(const void *data, size_t size)
{
	if (size)
		memcpy(session + session_size, data, size);
	session_size += size;
}

static void add_step(enum step_kind kind, uint8_t fd, uint16_t number, const void *payload,
		     size_t size)
{
	fake_lock();
	if (recorded &&
	    session_size + SEPARATOR_SIZE + sizeof(struct step) + size <= sizeof(session)) {
		append_bytes(SEPARATOR, SEPARATOR_SIZE);
		append_bytes(&(struct step){ kind, fd, number }, sizeof(struct step));
		append_bytes(payload, size);
	}
	fake_unlock();
}

static uint8_t find_fd_index(const struct rdmaproxy_file *file)
{
	uint8_t fd = 0;

	while (recorded && fd < UINT8_MAX && recorded->fds[fd].file != file)
		fd++;
	return fd;
}

/* Adds a step whose payload is these bytes of the scratch memory. */
static void add_memory_step(enum step_kind kind, uint8_t fd, uint64_t address, uint64_t length)
{
	uint64_t offset = recorded ? address - recorded->task->scratch : UINT64_MAX;

	if (offset > UINT16_MAX || length > MAX_SESSION)
		return;

	const uint8_t *bytes = recorded->task->scratch_view + offset;

	if (kind != STEP_POKE || !is_zero(bytes, length))
		add_step(kind, fd, offset, bytes, length);
}

static uint8_t get_granted_device(const struct rdmaproxy_snapshot *snapshot, size_t index,
				  uint8_t default_device)
{
	struct rdmaproxy_device_info info;

	if (!snapshot || rdmaproxy_snapshot_device(snapshot, index, &info) < 0)
		return default_device;
	for (size_t device = 0; device < FIXTURE_DEVICES; device++)
		if (strcmp(info.name, fixture_devices[device].name) == 0)
			return device;
	return default_device;
}

int wrap_guest_start(struct guest *guest, const struct rdmaproxy_snapshot *snapshot)
{
	uint8_t first = get_granted_device(snapshot, 0, RXE0);
	struct setup setup = { .devices = { first, get_granted_device(snapshot, 1, first) },
			       .allow = guest->config.allow,
			       .flags = (guest->config.addresses ? SETUP_ADDRESSES : 0) |
					(guest->config.peers ? SETUP_PEERS : 0) };

	if (session_size == 0) {
		recorded = guest;
		append_bytes(&setup, sizeof(setup));
	}
	return real_guest_start(guest, snapshot);
}

void wrap_guest_free(struct guest *guest)
{
	char path[PATH_MAX];

	if (guest == recorded) {
		snprintf(path, sizeof(path), "%s/%s/seed-%d", getenv("SEEDS"), target->name,
			 getpid());

		FILE *file = fopen(path, "wbe");

		fake_require(file && fwrite(session, session_size, 1, file) && fclose(file) == 0,
			     "cannot write %s", path);
		recorded = NULL;
	}
	real_guest_free(guest);
}

int wrap_guest_open(struct guest *guest, const char *name)
{
	uint8_t node = 0;

	while (node < NODE_CM && strcmp(name, fixture_devices[node].node) != 0)
		node++;
	if (node == NODE_CM && target->run == fuzz_uverbs)
		target = find_target("cm");
	FOR_EACH_SPEC(struct target, vendor, targets)
		if (target == targets && vendor->run == fuzz_uverbs && vendor->device == node)
			target = vendor;
	add_step(STEP_OPEN, 0, node, NULL, 0);
	return real_guest_open(guest, name);
}

int wrap_guest_create_fd(struct guest *guest, enum guest_fd_kind kind, uint64_t inode)
{
	add_step(STEP_CREATE_FD, inode, kind, NULL, 0);
	return real_guest_create_fd(guest, kind, inode);
}

void wrap_guest_close(struct guest *guest, int32_t fd)
{
	add_step(STEP_CLOSE, fd - GUEST_FIRST_FD, 0, NULL, 0);
	real_guest_close(guest, fd);
}

int wrap_fake_cm_request(const char *from, const char *to, uint16_t port)
{
	add_step(STEP_PEER, 0, port, NULL, 0);
	return real_fake_cm_request(from, to, port);
}

int wrap_rdmaproxy_ioctl(struct rdmaproxy_file *file, void *task, uint32_t request,
			 uint64_t address)
{
	const struct ib_uverbs_ioctl_hdr *header =
		recorded && address == recorded->task->scratch
			? (const void *)recorded->task->scratch_view
			: NULL;

	for (uint16_t i = 0; header && i < MIN(header->num_attrs, REQUEST_MAX_ATTRS); i++)
		if (header->attrs[i].len > sizeof(header->attrs[i].data))
			add_memory_step(STEP_POKE, 0, header->attrs[i].data, header->attrs[i].len);
	if (header)
		add_memory_step(STEP_IOCTL, find_fd_index(file), address, header->length);
	return real_rdmaproxy_ioctl(file, task, request, address);
}

int64_t wrap_rdmaproxy_write(struct rdmaproxy_file *file, void *task, uint64_t address,
			     uint64_t length)
{
	add_memory_step(STEP_WRITE, find_fd_index(file), address, length);
	return real_rdmaproxy_write(file, task, address, length);
}

int64_t wrap_rdmaproxy_read(struct rdmaproxy_file *file, void *task, uint64_t address,
			    uint64_t length)
{
	add_step(STEP_READ, find_fd_index(file), length, NULL, 0);
	return real_rdmaproxy_read(file, task, address, length);
}

int wrap_rdmaproxy_mmap(struct rdmaproxy_file *file, void *task,
			const struct rdmaproxy_mapping *mapping)
{
	add_step(STEP_MMAP, find_fd_index(file), 0, mapping, sizeof(*mapping));
	return real_rdmaproxy_mmap(file, task, mapping);
}

int wrap_rdmaproxy_revoke(struct rdmaproxy *proxy, const char *device)
{
	add_step(STEP_REVOKE, 0, 0, NULL, 0);
	return real_rdmaproxy_revoke(proxy, device);
}

int64_t wrap_rdmaproxy_netlink_send(struct rdmaproxy_file *file, void *task, const void *data,
				    size_t length)
{
	target = find_target("netlink");
	add_step(STEP_SEND, 0, 0, data, length);
	return real_rdmaproxy_netlink_send(file, task, data, length);
}

int64_t wrap_rdmaproxy_netlink_receive(struct rdmaproxy_file *file, void *task, void *data,
				       size_t buffer_size, int32_t flags)
{
	add_step(STEP_RECEIVE, flags, MIN(buffer_size, UINT16_MAX), NULL, 0);
	return real_rdmaproxy_netlink_receive(file, task, data, buffer_size, flags);
}
