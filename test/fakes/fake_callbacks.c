/* SPDX-License-Identifier: MIT */
/* The fake guest's side of the callbacks. Each that can fail is a point for an injected fault. */
#include "fakes/fake_internal.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <rdmaproxy/mirror.h>

/* Starts a callback, and takes the lock. */
static struct guest *begin_callback(void *task, const char *name)
{
	fake_check_unlocked(name);
	fake_lock();
	return ((struct task *)task)->guest;
}

static int end_callback(int result)
{
	fake_unlock();
	return result;
}

static int copy_in(void *task, const struct rdmaproxy_span *spans, size_t count)
{
	struct guest *guest = begin_callback(task, "copy_in");
	int result = should_inject_fault("copy_in") ? -EFAULT : 0;

	guest->counts.copies_in++;
	for (const struct rdmaproxy_span *span = spans; !result && span < spans + count; span++) {
		result = guest_copy(guest, span->guest, span->local, span->length, false, 0);
		if (!result && fake_resembles_leak(span->local, span->length))
			guest->skips_leak_checks = true;
	}
	fake_unlock();
	if (guest->on_copy_in)
		guest->on_copy_in(guest);
	return result;
}

static int copy_out(void *task, const struct rdmaproxy_span *spans, size_t count)
{
	struct guest *guest = begin_callback(task, "copy_out");
	int result = should_inject_fault("copy_out") ? -EFAULT : 0;

	guest->counts.copies_out++;
	for (const struct rdmaproxy_span *span = spans; !result && span < spans + count; span++) {
		fake_require(guest->skips_leak_checks ||
				     !fake_is_uninitialized(span->local, span->length),
			     "a reply of %zu bytes has uninitialized bytes", span->length);
		fake_require(guest->skips_leak_checks ||
				     !fake_has_sandbox_address(span->local, span->length),
			     "a reply of %zu bytes has a sandbox address", span->length);
		result = guest_copy(guest, span->guest, span->local, span->length, true,
				    MEMORY_READ_ONLY);
	}
	return end_callback(result);
}

static int count_pin(struct guest *guest, const struct guest_pin *token)
{
	uint64_t end = token->address + token->length;

	fake_require(token->length && (token->address | token->length) % PAGE == 0,
		     "a pin of %#" PRIx64 "+%#" PRIx64 " is not of whole pages", token->address,
		     token->length);
	if (end < token->address)
		return -EFAULT;
	for (uint64_t page_address = token->address; page_address < end; page_address += PAGE) {
		const struct guest_page *page = guest_find_page(guest, page_address);

		if (!page || (token->is_writable && page->memory & MEMORY_READ_ONLY))
			return -EFAULT;
	}
	for (uint64_t page_address = token->address; page_address < end; page_address += PAGE) {
		guest_find_page(guest, page_address)->pins++;
		guest_find_page(guest, page_address)->write_pins += token->is_writable;
	}
	guest->counts.pins++;
	guest->counts.live_pins++;
	guest->counts.live_bytes += token->length;
	return 0;
}

/* Gives the library the longest extent that starts at `page`. Returns its number of pages. */
static uint64_t add_extent(struct guest *guest, const struct guest_page *page, uint64_t max_pages,
			   struct rdmaproxy_pin *pin)
{
	bool is_odd = (page - guest->pages) % 2;
	uint64_t offset = (uint64_t)page->frame * PAGE;
	uint64_t count = 1;

	while (count < max_pages && !(page->memory & MEMORY_MIXED) &&
	       page[count].frame == page->frame + count && page[count].memory == page->memory)
		count++;
	if (page->memory & MEMORY_BY_FD || (page->memory & MEMORY_MIXED && is_odd))
		rdmaproxy_pin_fd(pin, guest->ram_fd, offset, count * PAGE,
				 page->memory & MEMORY_READ_ONLY ? 0 : RDMAPROXY_PIN_WRITE);
	else
		rdmaproxy_pin_address(pin, guest->ram + offset, count * PAGE);
	return count;
}

static int pin_pages(void *task, uint64_t address, uint64_t length, uint32_t access,
		     struct rdmaproxy_pin *pin, void **token)
{
	struct guest *guest = ((struct task *)task)->guest;
	struct guest_pin request = { .address = address,
				     .length = length,
				     .is_writable = access & RDMAPROXY_PIN_WRITE };

	if (guest->on_pin)
		guest->on_pin(guest);
	begin_callback(task, "pin");

	int result = should_inject_fault("pin") ? -ENOMEM : count_pin(guest, &request);
	const struct guest_page *first = guest_find_page(guest, address);

	if (result < 0)
		return end_callback(result);
	*token = memcpy(fake_alloc(sizeof(request)), &request, sizeof(request));
	LIST_INSERT_HEAD(&guest->pins, (struct guest_pin *)*token, link);
	fake_unlock();
	for (uint64_t done = 0; done < length / PAGE;)
		done += add_extent(guest, first + done, length / PAGE - done, pin);
	return 0;
}

static void unpin_pages(void *opaque, void *cookie)
{
	struct guest *guest = begin_callback(((struct guest *)opaque)->tasks, "unpin");
	struct guest_pin *token = cookie;

	for (uint64_t page_address = token->address; page_address < token->address + token->length;
	     page_address += PAGE) {
		struct guest_page *page = &guest->pages[(page_address - GUEST_BASE) / PAGE];

		page->pins--;
		page->write_pins -= token->is_writable;
		fake_require(page->pins >= page->device_pins,
			     "page %#" PRIx64 " is unpinned while the device can reach it",
			     page_address);
	}
	guest->counts.live_pins--;
	guest->counts.live_bytes -= token->length;
	LIST_REMOVE(token, link);
	free(token);
	fake_unlock();
}

static int install_file(void *task, struct rdmaproxy_file *file)
{
	struct guest *guest = begin_callback(task, "install_file");

	return end_callback(should_inject_fault("install_file") ? -EMFILE
								: guest_install(guest, file));
}

static int find_file(void *task, int32_t fd, struct rdmaproxy_file **file)
{
	const struct guest_fd *entry = guest_find_fd(begin_callback(task, "find_file"), fd);

	if (should_inject_fault("find_file") || !entry)
		return end_callback(-EBADF);
	if (entry->kind != GUEST_FD_RDMA)
		return end_callback(-EINVAL);
	*file = entry->file;
	rdmaproxy_hold(*file);
	return end_callback(0);
}

static int import_fd(void *task, int32_t fd, enum rdmaproxy_fd_kind kind)
{
	struct guest *guest = begin_callback(task, "import_fd");
	const struct guest_fd *entry = guest_find_fd(guest, fd);
	bool is_dmabuf = kind == RDMAPROXY_FD_DMABUF;

	if (should_inject_fault("import_fd") || !entry)
		return end_callback(-EBADF);
	if (entry->kind != (is_dmabuf ? GUEST_FD_DMABUF : GUEST_FD_EVENTFD))
		return end_callback(-EINVAL);
	return end_callback(fake_fd_new(guest, is_dmabuf ? &dmabuf_ops : &eventfd_ops)->number);
}

static int identify_fd(void *task, int32_t fd, uint64_t identity[2])
{
	struct guest *guest = begin_callback(task, "identify_fd");
	const struct guest_fd *entry = guest_find_fd(guest, fd);

	if (should_inject_fault("identify_fd") || !entry)
		return end_callback(-EBADF);
	identity[0] = entry->kind;
	identity[1] = entry->inode;
	guest->counts.live_inodes++;
	return end_callback(0);
}

static void release_inode(void *opaque, const uint64_t identity[2])
{
	struct guest *guest = begin_callback(((struct guest *)opaque)->tasks, "release_inode");

	fake_require(guest->counts.live_inodes-- > 0, "inode %" PRIu64 " is released twice",
		     identity[1]);
	fake_unlock();
}

static int map_device(void *task, int host_fd, const struct rdmaproxy_mapping *mapping)
{
	struct guest *guest = begin_callback(task, "map");
	const struct fake_fd *fd = fake_fd_get(host_fd);

	fake_require(fd && fd->ops == &uverbs_ops && fd->guest == guest,
		     "descriptor %d, to be mapped, is not a device of this guest's", host_fd);
	if (should_inject_fault("map"))
		return end_callback(-ENOMEM);
	guest->counts.maps++;
	guest->last_mapping = *mapping;
	return end_callback(0);
}

static void replace_mappings(void *opaque, struct rdmaproxy_file *file)
{
	struct guest *guest = begin_callback(((struct guest *)opaque)->tasks, "replace_mappings");

	fake_require(file, "replace_mappings is given no file");
	guest->counts.replaced++;
	fake_unlock();
}

static uint64_t get_task_id(void *task)
{
	struct guest *guest = begin_callback(task, "task_id");

	return end_callback((struct task *)task - guest->tasks + 1);
}

static int32_t get_task_pid(void *task, uint64_t id)
{
	struct guest *guest = begin_callback(task, "task_pid");

	if (id == 0 || id > GUEST_TASKS || guest->tasks[id - 1].has_exited)
		return end_callback(0);
	return end_callback(GUEST_FIRST_PID + id - 1);
}

static void log_line(void *opaque, enum rdmaproxy_log_level level, const char *line)
{
	struct guest *guest = begin_callback(((struct guest *)opaque)->tasks, "log");
	size_t length = strlen(line);

	for (size_t i = 0; i < length; i++)
		fake_require((uint8_t)line[i] >= ' ' && line[i] != '\x7f',
			     "byte %zu of a log line is a control character", i);
	if (getenv("VERBOSE"))
		fprintf(stderr, "%s\n", line);
	if (guest->log_length + length + 1 >= sizeof(guest->log))
		guest->log_length = 0;
	memcpy(guest->log + guest->log_length, line, length + 1);
	guest->log_length += length;
	guest->log[guest->log_length++] = '\n';
	guest->log[guest->log_length] = '\0';
	guest->counts.lines[level]++;
	fake_unlock();
}

const struct rdmaproxy_callbacks guest_callbacks = {
	.size = sizeof(guest_callbacks),
	.copy_in = copy_in,
	.copy_out = copy_out,
	.pin = pin_pages,
	.unpin = unpin_pages,
	.install_file = install_file,
	.find_file = find_file,
	.import_fd = import_fd,
	.identify_fd = identify_fd,
	.map = map_device,
	.replace_mappings = replace_mappings,
	.task_id = get_task_id,
	.task_pid = get_task_pid,
	.log = log_line,
	.release_inode = release_inode,
};
