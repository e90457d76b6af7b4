/* SPDX-License-Identifier: MIT */
/* The guest's side of protocol.h. It checks the framing of every response. */
#include "sim_guest.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

enum {
	PREFETCH_BEFORE = 1024,
	PREFETCH_AFTER = 2048,
	FIRST_FD = 3,
	MAX_ATTEMPTS = 8 /* only an edited request needs more than 2 */
};

struct sim_guest sim;

static uint64_t get_slot_address(size_t slot)
{
	return SIM_CALL_BUFFERS + slot * 2 * VRDMA_MAX_MESSAGE_SIZE;
}

struct vrdma_request *sim_get_request(size_t slot)
{
	return (void *)(sim.vmm.ram + get_slot_address(slot));
}

struct vrdma_response *sim_get_response(size_t slot)
{
	return (void *)(sim.vmm.ram + get_slot_address(slot) + VRDMA_MAX_MESSAGE_SIZE);
}

void sim_post_call(size_t slot, size_t request_length, size_t response_size)
{
	struct vring_desc *descriptors = &sim.vmm.queues[VRDMA_QUEUE_CALLS].ring.desc[2 * slot];

	descriptors[0] = (struct vring_desc){ get_slot_address(slot), request_length,
					      VRING_DESC_F_NEXT, 2 * slot + 1 };
	descriptors[1] = (struct vring_desc){ get_slot_address(slot) + VRDMA_MAX_MESSAGE_SIZE,
					      response_size, VRING_DESC_F_WRITE, 0 };
	vmm_post_chain(&sim.vmm, VRDMA_QUEUE_CALLS, 2 * slot);
}

void sim_begin_call(enum vrdma_opcode opcode, uint32_t handle, uint64_t first, uint64_t second,
		    uint64_t third)
{
	*sim_get_request(0) = (struct vrdma_request){ .opcode = opcode,
						      .handle = handle,
						      .arguments = { first, second, third } };
	sim.request_length = sizeof(struct vrdma_request);
	sim.next_chunk = SIM_CHUNKS;
}

static void append_bytes(const void *data, size_t length)
{
	REQUIRE(length <= VRDMA_MAX_MESSAGE_SIZE - sim.request_length);
	memcpy((uint8_t *)sim_get_request(0) + sim.request_length, data, length);
	sim.request_length += VRDMA_ALIGN(length);
}

void sim_set_data(const void *data, size_t length)
{
	sim_get_request(0)->data_length = length;
	append_bytes(data, length);
}

static const struct vrdma_record *get_next_record(const struct vrdma_record *previous)
{
	const struct vrdma_response *response = sim_get_response(0);
	const uint8_t *end = (const uint8_t *)response + sim.response_length;
	const uint8_t *next =
		previous ? (const uint8_t *)(previous + 1) + VRDMA_ALIGN(previous->data_length)
			 : (const uint8_t *)(response + 1) + VRDMA_ALIGN(response->data_length);
	const struct vrdma_record *record = (const void *)next;

	if (next == end)
		return NULL;
	REQUIRE(next + sizeof(*record) <= end &&
		next + sizeof(*record) + record->data_length <= end);
	return record;
}

static void release_pins(const struct vrdma_record *record)
{
	const uint32_t *ids = (const void *)(record + 1);

	for (size_t i = 0; i < record->data_length / sizeof(*ids); i++) {
		const bool is_known = ids[i] < SIM_MAX_PINS && sim.is_pinned[ids[i]];

		REQUIRE(is_known || sim.edit_request);
		if (is_known) {
			sim.is_pinned[ids[i]] = false;
			sim.pin_count--;
		}
	}
}

static int64_t exchange_messages(size_t response_size)
{
	struct vring_used_elem used;

	if (sim.edit_request)
		sim.edit_request(sim_get_request(0), &sim.request_length);
	sim_post_call(0, sim.request_length, response_size);
	vmm_kick(&sim.vmm, VRDMA_QUEUE_CALLS);
	REQUIRE(vmm_wait_for_used(&sim.vmm, VRDMA_QUEUE_CALLS, &used, SIM_TIMEOUT_MS));
	REQUIRE(used.id == 0 && used.len >= sizeof(struct vrdma_response) &&
		used.len <= response_size);
	sim.response_length = used.len;
	sim.round_trip_count++;
	for (const struct vrdma_record *record = NULL; (record = get_next_record(record));)
		if (record->type == VRDMA_RECORD_UNPIN)
			release_pins(record);
	return sim_get_response(0)->result;
}

int64_t sim_send_call(void)
{
	return exchange_messages(VRDMA_MIN_RESPONSE_SIZE);
}

int64_t sim_run_call(enum vrdma_opcode opcode, uint32_t handle, uint64_t first, uint64_t second,
		     uint64_t third)
{
	sim_begin_call(opcode, handle, first, second, third);
	return sim_send_call();
}

void sim_start_session(void)
{
	void (*edit_request)(struct vrdma_request *, size_t *) = sim.edit_request;

	memset(sim.is_pinned, 0, sizeof(sim.is_pinned));
	memset(sim.is_open, 0, sizeof(sim.is_open));
	sim.pin_count = 0;
	sim.edit_request = NULL;
	vmm_start_queues(&sim.vmm);
	REQUIRE(!sim_run_call(VRDMA_OP_HELLO, 0, VRDMA_VERSION, SIM_PAGE_SIZE, SIM_STATUS_WORD));
	sim.edit_request = edit_request;
}

void sim_boot(void)
{
	vmm_launch(&sim.vmm);
	vmm_negotiate(&sim.vmm);
	sim_start_session();
}

static bool is_mapped(uint64_t address, uint64_t length, bool is_written)
{
	return address >= (is_written ? SIM_STACK : SIM_READ_ONLY) && address <= SIM_USER_END &&
	       length <= SIM_USER_END - address;
}

static void add_input(uint64_t address, uint64_t length)
{
	const bool is_readable =
		is_mapped(address, length, false) &&
		length + sim.request_length < VRDMA_MAX_MESSAGE_SIZE - 2 * VRDMA_MIN_RESPONSE_SIZE;
	const struct vrdma_record record = { .type = VRDMA_RECORD_INPUT,
					     .error = is_readable ? 0 : -EFAULT,
					     .data_length = is_readable ? length : 0,
					     .range = { address, length } };

	append_bytes(&record, sizeof(record));
	if (is_readable)
		append_bytes(sim.vmm.ram + address, length);
}

void sim_begin_syscall(enum vrdma_opcode opcode, uint32_t fd, uint64_t address, uint64_t argument)
{
	const uint64_t start = address - PREFETCH_BEFORE, length = PREFETCH_BEFORE + PREFETCH_AFTER;
	const struct vrdma_record writable = { .type = VRDMA_RECORD_WRITABLE,
					       .range = { start, length } };
	const struct ib_uverbs_ioctl_hdr *header;

	sim_begin_call(opcode, fd, address, argument, 0);
	if (opcode == VRDMA_OP_READ || !is_mapped(start, length, true))
		return;
	add_input(start, length);
	append_bytes(&writable, sizeof(writable));
	header = (const void *)(sim.vmm.ram + address);
	for (size_t i = 0; opcode == VRDMA_OP_IOCTL && i < MIN(header->num_attrs, 32U); i++) {
		const struct ib_uverbs_attr *attr = &header->attrs[i];

		if (attr->len > sizeof(attr->data) && is_mapped(attr->data, attr->len, false) &&
		    (attr->data < start || attr->data + attr->len > start + length))
			add_input(attr->data, attr->len);
	}
}

uint64_t sim_translate_address(uint64_t address)
{
	const uint64_t offset = address - SIM_SCATTERED;

	if (address < SIM_SCATTERED)
		return address;
	return sim.vmm.ram_size - (offset / sim.run_size + 1) * sim.run_size +
	       offset % sim.run_size;
}

static uint64_t write_chunks(uint64_t address, uint64_t length)
{
	const uint64_t first_chunk = sim.next_chunk, end = address + length;
	struct vrdma_chunk *chunk = NULL;

	for (uint64_t part; address < end; address += part) {
		part = address < SIM_SCATTERED
			       ? length
			       : MIN(end - address, sim.run_size - address % sim.run_size);
		if (!chunk || chunk->extent_count == VRDMA_MAX_CHUNK_EXTENTS) {
			REQUIRE(sim.next_chunk < SIM_READ_ONLY);
			if (chunk)
				chunk->next = sim.next_chunk;
			chunk = (void *)(sim.vmm.ram + sim.next_chunk);
			*chunk = (struct vrdma_chunk){ 0 };
			sim.next_chunk += SIM_PAGE_SIZE;
		}
		chunk->extents[chunk->extent_count++] =
			(struct vrdma_extent){ sim_translate_address(address), part };
	}
	return first_chunk;
}

static int pin_range(struct vrdma_record *record)
{
	const uint64_t address = record->range.address;
	const uint64_t end = address < SIM_SCATTERED
				     ? SIM_USER_END
				     : SIM_SCATTERED + sim.vmm.ram_size - SIM_USER_END;
	const bool *free_entry = memchr(sim.is_pinned, false, sizeof(sim.is_pinned));

	if (address >= end || address < (record->pin.is_writable ? SIM_STACK : SIM_READ_ONLY))
		return -EFAULT;
	if (!free_entry)
		return -ENOMEM;
	record->pin.id = free_entry - sim.is_pinned;
	record->pin.pinned_length = MIN(record->range.length, end - address);
	record->pin.first_chunk = write_chunks(address, record->pin.pinned_length);
	sim.is_pinned[record->pin.id] = true;
	sim.pin_count++;
	return record->pin.pinned_length < record->range.length ? -EFAULT : 0;
}

static int find_free_fd(void)
{
	const bool *entry = memchr(sim.is_open + FIRST_FD, false, SIM_MAX_FILES - FIRST_FD);

	return entry ? (int)(entry - sim.is_open) : -EMFILE;
}

static void answer_question(struct vrdma_record record)
{
	const int32_t fd = record.descriptor.fd;

	switch (record.type) {
	case VRDMA_RECORD_INPUT:
		add_input(record.range.address, record.range.length);
		return;
	case VRDMA_RECORD_WRITABLE:
		record.error =
			is_mapped(record.range.address, record.range.length, true) ? 0 : -EFAULT;
		break;
	case VRDMA_RECORD_PIN:
		record.error = pin_range(&record);
		break;
	case VRDMA_RECORD_DESCRIPTOR:
		record.error = fd >= 0 && fd < SIM_MAX_FILES && sim.is_open[fd] ? 0 : -EBADF;
		record.descriptor.handle = fd;
		break;
	case VRDMA_RECORD_NEW_FILE:
		record.descriptor.handle = record.descriptor.fd = find_free_fd();
		record.error = MIN(record.descriptor.fd, 0);
		break;
	default:
		REQUIRE(record.type == VRDMA_RECORD_UNPIN);
		return;
	}
	append_bytes(&record, sizeof(record));
}

static int64_t apply_response(void)
{
	int64_t result = sim_get_response(0)->result;

	for (const struct vrdma_record *record = NULL; (record = get_next_record(record));) {
		if (record->type == VRDMA_RECORD_NEW_FILE)
			sim.is_open[record->descriptor.handle % SIM_MAX_FILES] = true;
		else if (record->type != VRDMA_RECORD_OUTPUT)
			REQUIRE(record->type == VRDMA_RECORD_UNPIN);
		else if (is_mapped(record->range.address, record->data_length, true))
			memcpy(sim.vmm.ram + record->range.address, record + 1,
			       record->data_length);
		else if (result >= 0)
			result = -EFAULT;
	}
	return result;
}

int64_t sim_run_syscall(enum vrdma_opcode opcode, uint32_t fd, uint64_t address, uint64_t argument)
{
	const struct vrdma_response *response = sim_get_response(0);
	size_t response_size;

	sim_begin_syscall(opcode, fd, address, argument);
	response_size = MAX(sim.request_length, VRDMA_MIN_RESPONSE_SIZE);
	for (size_t attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		exchange_messages(response_size);
		if (!(response->flags & VRDMA_RESPONSE_RETRY))
			return apply_response();
		for (const struct vrdma_record *record = NULL; (record = get_next_record(record));)
			answer_question(*record);
		REQUIRE(response->value <= VRDMA_MAX_MESSAGE_SIZE);
		response_size = MAX(response_size, response->value);
	}
	REQUIRE(sim.edit_request);
	return -E2BIG;
}

struct context sim_open_node(const char *name, uint32_t driver_id)
{
	const int fd = find_free_fd();

	sim_begin_call(VRDMA_OP_OPEN, fd, 0, 0, 0);
	sim_set_data(name, strlen(name));
	REQUIRE(!sim_send_call());
	sim.is_open[fd] = true;
	return (struct context){ .file = (struct rdmaproxy_file *)(uintptr_t)fd,
				 .task = &sim,
				 .driver_id = driver_id,
				 .scratch = SIM_STACK + SIM_PAGE_SIZE,
				 .scratch_view = sim.vmm.ram + SIM_STACK + SIM_PAGE_SIZE,
				 .scratch_size = SIM_HEAP - SIM_STACK - SIM_PAGE_SIZE };
}

uint32_t sim_get_fd(const struct context *context)
{
	return (uintptr_t)context->file;
}

const struct vrdma_event *sim_wait_for_event(void)
{
	struct vring_used_elem used;

	sim.vmm.queues[VRDMA_QUEUE_EVENTS].ring.desc[0] =
		(struct vring_desc){ SIM_EVENT_BUFFER, sizeof(struct vrdma_event),
				     VRING_DESC_F_WRITE, 0 };
	vmm_post_chain(&sim.vmm, VRDMA_QUEUE_EVENTS, 0);
	vmm_kick(&sim.vmm, VRDMA_QUEUE_EVENTS);
	REQUIRE(vmm_wait_for_used(&sim.vmm, VRDMA_QUEUE_EVENTS, &used, SIM_TIMEOUT_MS));
	return (const void *)(sim.vmm.ram + SIM_EVENT_BUFFER);
}
