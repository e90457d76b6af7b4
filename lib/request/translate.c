/* SPDX-License-Identifier: MIT */
/* Translates guest addresses: to a mirror if the host pins the memory, and otherwise to staging. */
#include <inttypes.h>
#include <rdma/ib_user_ioctl_verbs.h>

#include "request/guest_copy.h"

#define MAX_RING_LENGTH (UINT64_C(1) << 32)

enum {
	MAX_STAGED_LENGTH = 1 << 16,
	DOORBELL_SIZE = 8,
	REMOTE_WRITE_ACCESS = IB_UVERBS_ACCESS_REMOTE_WRITE | IB_UVERBS_ACCESS_REMOTE_ATOMIC
};

bool rdmaproxy__is_access_writable(uint64_t access)
{
	return access &
	       (IB_UVERBS_ACCESS_LOCAL_WRITE | IB_UVERBS_ACCESS_MW_BIND | REMOTE_WRITE_ACCESS);
}

int rdmaproxy__check_access(struct rdmaproxy_call *call)
{
	const uint64_t access = rdmaproxy__get_param(call, RDMAPROXY_PARAM_ACCESS);

	if (access & REMOTE_WRITE_ACCESS && !(access & IB_UVERBS_ACCESS_LOCAL_WRITE))
		return rdmaproxy__refuse(call, -EINVAL,
					 "access %#" PRIx64 ": remote write needs local write",
					 access);
	if (access & IB_UVERBS_ACCESS_ON_DEMAND)
		return rdmaproxy__refuse(call, -EOPNOTSUPP,
					 "on-demand paging would use the sandbox's page tables");
	return 0;
}

/* Pins the pages that ib_umem_get() will, with its errors, and points *address into the mirror. */
static int mirror_range(struct rdmaproxy_call *call, uint64_t *address, uint64_t length,
			uint32_t flags)
{
	const uint64_t page_size = call->proxy->page_size;
	const uint64_t start = *address & -page_size;
	const uint64_t end = align_up(*address + length, page_size);
	int error;

	if (*address + length < *address || end < *address + length || end == start ||
	    end - start > UINT32_MAX * page_size)
		return rdmaproxy__refuse(call, -EINVAL,
					 "the range of %" PRIu64 " bytes at %#" PRIx64
					 " is empty or wraps around",
					 length, *address);
	error = rdmaproxy__pin_range(call->proxy, call->task, start, end - start, flags,
				     &call->pins, &call->reason);
	if (!error)
		*address = (uintptr_t)call->pins->mirror.address + (*address - start);
	return error;
}

static int mirror_region(struct rdmaproxy_call *call, uint64_t *address)
{
	const uint64_t access = rdmaproxy__get_param(call, RDMAPROXY_PARAM_ACCESS);
	const int error = rdmaproxy__check_access(call);

	if (error)
		return error;
	return mirror_range(call, address, rdmaproxy__get_param(call, RDMAPROXY_PARAM_LENGTH),
			    rdmaproxy__is_access_writable(access) ? PINNED_WRITABLE : 0);
}

static int mirror_ring(struct rdmaproxy_call *call, uint64_t *address, uint64_t length)
{
	if (length > MAX_RING_LENGTH)
		return rdmaproxy__refuse(call, -EINVAL,
					 "ring length %" PRIu64 " exceeds the limit of %" PRIu64
					 " bytes",
					 length, MAX_RING_LENGTH);
	return mirror_range(call, address, length, PINNED_WRITABLE | PINNED_GUARDED);
}

/* Mirrors as much of `max_length` as the guest has mapped, which a binary search finds. */
static int mirror_bounded_ring(struct rdmaproxy_call *call, uint64_t *address, uint64_t max_length)
{
	const uint64_t page_size = call->proxy->page_size;
	const uint64_t offset = *address & (page_size - 1);
	uint64_t mapped_pages = 1;
	uint64_t faulting_pages = align_up(offset + max_length, page_size) / page_size;
	int error = mirror_ring(call, address, max_length);

	if (error != -EFAULT)
		return error;
	while (mapped_pages + 1 < faulting_pages) {
		const uint64_t pages = mapped_pages + (faulting_pages - mapped_pages) / 2;
		struct pinned_range *trial = NULL;

		error = rdmaproxy__pin_range(call->proxy, call->task, *address - offset,
					     pages * page_size, PINNED_WRITABLE, &trial,
					     &call->reason);
		if (error && error != -EFAULT)
			return error;
		rdmaproxy__unpin_ranges(call->proxy, trial);
		*(error ? &faulting_pages : &mapped_pages) = pages;
	}
	call->reason.text[0] = '\0';
	return mirror_ring(call, address, mapped_pages * page_size - offset);
}

/* The kernel pins only the page that contains the address, so the record must not cross it. */
static int mirror_doorbell(struct rdmaproxy_call *call, uint64_t *address, uint64_t size)
{
	const uint64_t page_size = call->proxy->page_size;

	if (*address % DOORBELL_SIZE || (*address & (page_size - 1)) + size > page_size)
		return rdmaproxy__refuse(call, -EINVAL,
					 "the doorbell record of %" PRIu64 " bytes at %#" PRIx64
					 " is misaligned",
					 size, *address);
	return mirror_range(call, address, size, PINNED_WRITABLE | PINNED_DOORBELL);
}

/* An output is copied in too, since the host may not write it. */
static int stage_buffer(struct rdmaproxy_call *call, uint64_t *address, uint64_t length,
			bool is_output)
{
	void *buffer;
	int error;

	if (length > MAX_STAGED_LENGTH)
		return rdmaproxy__refuse(call, -EINVAL,
					 "buffer length %" PRIu64 " exceeds the limit of %d bytes",
					 length, MAX_STAGED_LENGTH);
	buffer = rdmaproxy__alloc_staging(call, length);
	if (!buffer)
		return -ENOMEM;
	if (is_output)
		rdmaproxy__add_span(call, *address, buffer, length);
	error = rdmaproxy__copy_in(call->proxy, call->task, buffer, *address, length);
	if (error)
		return rdmaproxy__refuse(call, error, "the buffer at %#" PRIx64 " cannot be read",
					 *address);

	*address = (uintptr_t)buffer;
	return 0;
}

/* A driver may pin the stated length of a doorbell's descriptor, so that is cut to the record. */
static int mirror_buffer_desc(struct rdmaproxy_call *call, const struct rdmaproxy_field *field,
			      struct buffer_desc *desc, uint64_t *address)
{
	if (desc->type == BUFFER_TYPE_DMABUF)
		return 0;
	if (!field->mask)
		return mirror_ring(call, address, desc->length);
	desc->length = MIN(desc->length, field->mask);
	return mirror_doorbell(call, address, field->mask);
}

static uint64_t get_length(const struct rdmaproxy_call *call, const struct rdmaproxy_field *field)
{
	if (field->kind == RDMAPROXY_DOORBELL)
		return field->mask ? field->mask : DOORBELL_SIZE;
	return field->length ? field->length(call) : rdmaproxy__get_param(call, field->param);
}

static int translate_address(struct rdmaproxy_call *call, const struct field_ref *ref,
			     uint64_t *address)
{
	const struct rdmaproxy_field *field = ref->field;
	uint64_t length;

	if (field->when && !field->when(call)) {
		if (!field->is_union)
			*address = 0;
		return 0;
	}
	if (UNLIKELY(call->is_traced))
		rdmaproxy__trace_field(call, field, *address);
	/* A pin that no object owns would be released while the host still has the pages. */
	if (rdmaproxy__has_property(field, FIELD_IS_PINNED) &&
	    call->operation != RDMAPROXY_CREATE && call->operation != RDMAPROXY_CHANGE)
		return rdmaproxy__refuse(call, -EINVAL, "no object would own the memory");
	if (field->kind == RDMAPROXY_REGION)
		return mirror_region(call, address);
	if (field->kind == RDMAPROXY_BUFFER_DESC)
		return mirror_buffer_desc(call, field, rdmaproxy__get_buffer_desc(ref->bytes),
					  address);

	length = get_length(call, field);
	if (!*address || !length) {
		*address = 0;
		return 0;
	}
	switch (field->kind) {
	case RDMAPROXY_RING:
		return mirror_ring(call, address, length);
	case RDMAPROXY_RING_BOUND:
		return mirror_bounded_ring(call, address, length);
	case RDMAPROXY_DOORBELL:
		return mirror_doorbell(call, address, length);
	default:
		return stage_buffer(call, address, length, field->kind == RDMAPROXY_OUTPUT);
	}
}

static int translate_identity(struct rdmaproxy_call *call, const struct field_ref *ref,
			      uint64_t *value)
{
	const struct rdmaproxy_field *field = ref->field;
	int fd;

	if (call->operation != RDMAPROXY_CREATE)
		return rdmaproxy__refuse(call, -EINVAL, "the request creates no object");
	if (field->kind == RDMAPROXY_KEY)
		return rdmaproxy_call_set_key(call, *value);
	if (field->kind == RDMAPROXY_KEY_OWNER) {
		call->owner->dependent_type = call->target->type;
		return rdmaproxy_call_set_key(call, call->owner->handle);
	}
	if ((int32_t)*value == -1)
		return 0;
	fd = rdmaproxy__get_surrogate_inode(call->proxy, call->task, (int32_t)*value,
					    &call->target->inode, &call->reason);
	*value = fd;
	return MIN(fd, 0);
}

static inline int translate_list(struct rdmaproxy_call *call, const struct field_ref *refs,
				 size_t count,
				 int (*translate)(struct rdmaproxy_call *call,
						  const struct field_ref *ref, uint64_t *value))
{
	for (const struct field_ref *ref = refs; ref < refs + count; ref++) {
		uint64_t value = load_integer(ref->bytes, ref->field->size);
		const int error = translate(call, ref, &value);

		if (error == RDMAPROXY_RETRY) {
			call->needs_retry = true;
		} else if (error) {
			call->error_field = ref->field->name;
			return error;
		}
		store_integer(ref->bytes, ref->field->size, value);
	}
	return 0;
}

int rdmaproxy__translate_fields(struct rdmaproxy_call *call)
{
	const int error =
		translate_list(call, call->identities, call->identity_count, translate_identity);

	return error ? error
		     : translate_list(call, call->addresses, call->address_count,
				      translate_address);
}
