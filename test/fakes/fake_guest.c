/* SPDX-License-Identifier: MIT */
/* The fake guest's life cycle, memory and descriptors. */
#include "fakes/fake_internal.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static const size_t ram_size = (size_t)GUEST_PAGES * PAGE;

struct guest_list fake_guests;

struct guest *guest_new(void)
{
	static uint32_t serial;
	struct guest *guest = fake_alloc(sizeof(*guest));

	fake_require(sysconf(_SC_PAGESIZE) == PAGE, "the fakes need pages of %d bytes", PAGE);
	guest->callbacks = guest_callbacks;
	guest->config = (struct rdmaproxy_config){ .size = sizeof(guest->config),
						   .callbacks = &guest->callbacks,
						   .opaque = guest,
						   .drivers = fake_get_uncharged_drivers(),
						   .device_directory = guest->directory,
						   .log_level = RDMAPROXY_LOG_TRACE };
	guest->pages = fake_alloc(GUEST_PAGES * sizeof(*guest->pages));
	guest->ram_fd = memfd_create("guest", MFD_CLOEXEC);
	fake_require(ftruncate(guest->ram_fd, ram_size) == 0, "cannot make the guest's RAM");
	guest->ram = mmap(NULL, ram_size, PROT_READ | PROT_WRITE, MAP_SHARED, guest->ram_fd, 0);
	fake_require(guest->ram != MAP_FAILED, "cannot map the guest's RAM");

	/* The fake host identifies the calling instance by this name. */
	fake_lock();
	snprintf(guest->directory, sizeof(guest->directory), "fake-%" PRIu32, ++serial);
	LIST_INSERT_HEAD(&fake_guests, guest, link);
	fake_unlock();
	guest->task = guest_get_task(guest, 0);
	return guest;
}

int guest_start(struct guest *guest, const struct rdmaproxy_snapshot *snapshot)
{
	guest->config.snapshot = snapshot;
	return rdmaproxy_create(&guest->config, &guest->proxy, &guest->reason);
}

static void check_no_charge(struct guest *guest)
{
	struct rdmaproxy_usage usage;

	rdmaproxy_usage(guest->proxy, &usage);
	for (int quota = 0; quota < RDMAPROXY_QUOTA_COUNT; quota++)
		fake_require(usage.current[quota] == 0, "quota %d is still charged %" PRIu64, quota,
			     usage.current[quota]);
}

void guest_free(struct guest *guest)
{
	for (int32_t fd = GUEST_FIRST_FD; fd < GUEST_FIRST_FD + GUEST_FDS; fd++)
		guest_close(guest, fd);
	fake_require(guest->counts.live_pins == 0 || guest->allows_leaked_pins,
		     "%" PRIu64 " pins remain", guest->counts.live_pins);
	fake_require(guest->counts.live_inodes == 0, "%" PRIu64 " inodes remain",
		     guest->counts.live_inodes);
	if (guest->proxy && !guest->allows_leaked_pins)
		check_no_charge(guest);
	rdmaproxy_destroy(guest->proxy);
	fake_require(guest->host_descriptors == 0, "%" PRIu64 " host descriptors remain",
		     guest->host_descriptors);

	fake_lock();
	LIST_REMOVE(guest, link);
	if (LIST_EMPTY(&fake_guests))
		fake_require(!fake_host.mirrors && !fake_host.objects && !fake_host.descriptors,
			     "%" PRIu64 " mirrors, %" PRIu64 " objects and %" PRIu64
			     " descriptors remain on the host",
			     fake_host.mirrors, fake_host.objects, fake_host.descriptors);
	fake_unlock();
	for (struct guest_pin *pin = LIST_FIRST(&guest->pins), *next; pin; pin = next) {
		next = LIST_NEXT(pin, link);
		free(pin);
	}
	munmap(guest->ram, ram_size);
	close(guest->ram_fd);
	free(guest->pages);
	free(guest);
}

struct task *guest_get_task(struct guest *guest, uint32_t index)
{
	fake_require(index < GUEST_TASKS, "the guest has no task %" PRIu32, index);

	struct task *task = &guest->tasks[index];

	if (!task->guest) {
		task->guest = guest;
		task->scratch = guest_alloc(guest, GUEST_SCRATCH, 0);
		task->scratch_view = guest->ram + (task->scratch - GUEST_BASE);
	}
	return task;
}

uint64_t guest_alloc(struct guest *guest, uint64_t length, uint32_t memory)
{
	uint64_t count = (length + PAGE - 1) / PAGE;

	fake_lock();

	uint32_t first = guest->page_count + 1;

	fake_require(count < GUEST_PAGES - first, "the guest is out of memory");
	guest->pages[first - 1] = (struct guest_page){ .frame = first - 1, .memory = MEMORY_HOLE };
	for (uint32_t i = 0; i < count; i++) {
		uint32_t frame_index = memory & MEMORY_SCATTERED ? count - 1 - i : i;

		guest->pages[first + i] =
			(struct guest_page){ .frame = first + frame_index, .memory = memory };
	}
	guest->page_count = first + count;
	fake_unlock();
	return GUEST_BASE + (uint64_t)first * PAGE;
}

void guest_protect(struct guest *guest, uint64_t address, uint64_t length, uint32_t memory)
{
	fake_lock();
	for (uint64_t at = address - address % PAGE; at < address + length; at += PAGE)
		guest->pages[(at - GUEST_BASE) / PAGE].memory = memory;
	fake_unlock();
}

struct guest_page *guest_find_page(const struct guest *guest, uint64_t address)
{
	uint64_t number = (address - GUEST_BASE) / PAGE;

	if (number >= guest->page_count || guest->pages[number].memory & MEMORY_HOLE)
		return NULL;
	return &guest->pages[number];
}

int guest_copy(struct guest *guest, uint64_t address, void *local, size_t length, bool to_guest,
	       uint32_t forbidden)
{
	for (size_t done = 0, chunk_size; done < length; done += chunk_size) {
		const struct guest_page *page = guest_find_page(guest, address + done);
		size_t offset = (address + done) % PAGE;

		if (!page || page->memory & forbidden)
			return -EFAULT;

		uint8_t *guest_bytes = guest->ram + (size_t)page->frame * PAGE + offset;
		uint8_t *local_bytes = (uint8_t *)local + done;

		chunk_size = MIN(length - done, PAGE - offset);
		memcpy(to_guest ? guest_bytes : local_bytes, to_guest ? local_bytes : guest_bytes,
		       chunk_size);
	}
	return 0;
}

static void access_memory(struct guest *guest, uint64_t address, void *data, size_t length,
			  bool to_guest)
{
	fake_lock();
	fake_require(guest_copy(guest, address, data, length, to_guest, 0) == 0,
		     "the test touches a hole at %#" PRIx64, address);
	fake_unlock();
}

void guest_poke(struct guest *guest, uint64_t address, const void *data, size_t length)
{
	access_memory(guest, address, (void *)data, length, true);
}

void guest_peek(struct guest *guest, uint64_t address, void *data, size_t length)
{
	access_memory(guest, address, data, length, false);
}

struct guest_fd *guest_find_fd(struct guest *guest, int32_t fd)
{
	if (fd < GUEST_FIRST_FD || fd >= GUEST_FIRST_FD + GUEST_FDS)
		return NULL;

	struct guest_fd *entry = &guest->fds[fd - GUEST_FIRST_FD];

	return entry->kind == GUEST_FD_CLOSED ? NULL : entry;
}

static int add_fd(struct guest *guest, struct guest_fd entry)
{
	int index = 0;

	fake_lock();
	while (index < GUEST_FDS && guest->fds[index].kind != GUEST_FD_CLOSED)
		index++;
	if (index < GUEST_FDS)
		guest->fds[index] = entry;
	fake_unlock();
	return index < GUEST_FDS ? GUEST_FIRST_FD + index : -EMFILE;
}

int guest_install(struct guest *guest, struct rdmaproxy_file *file)
{
	return add_fd(guest, (struct guest_fd){ .kind = GUEST_FD_RDMA, .file = file });
}

int guest_create_fd(struct guest *guest, enum guest_fd_kind kind, uint64_t inode)
{
	return add_fd(guest, (struct guest_fd){ .kind = kind, .inode = inode });
}

int guest_open(struct guest *guest, const char *node)
{
	struct rdmaproxy_file *file;
	int result = rdmaproxy_open(guest->proxy, node, &file);

	if (result < 0)
		return result;
	result = guest_install(guest, file);
	if (result < 0)
		rdmaproxy_close(file);
	return result;
}

void guest_close(struct guest *guest, int32_t fd)
{
	struct rdmaproxy_file *file = NULL;

	fake_lock();

	struct guest_fd *entry = guest_find_fd(guest, fd);

	if (entry) {
		file = entry->file;
		*entry = (struct guest_fd){ .kind = GUEST_FD_CLOSED };
	}
	fake_unlock();
	rdmaproxy_close(file);
}

struct rdmaproxy_file *guest_get_file(struct guest *guest, int32_t fd)
{
	fake_lock();

	const struct guest_fd *entry = guest_find_fd(guest, fd);
	struct rdmaproxy_file *file = entry ? entry->file : NULL;

	fake_unlock();
	return file;
}

int64_t guest_read(struct guest *guest, int32_t fd, void *data, size_t length)
{
	struct task *task = guest->task;
	int64_t result = rdmaproxy_read(guest_get_file(guest, fd), task, task->scratch, length);

	if (result > 0)
		guest_peek(guest, task->scratch, data, MIN((size_t)result, length));
	return result;
}

int64_t guest_write(struct guest *guest, int32_t fd, const void *data, size_t length)
{
	guest_poke(guest, guest->task->scratch, data, length);
	return rdmaproxy_write(guest_get_file(guest, fd), guest->task, guest->task->scratch,
			       length);
}

struct context guest_make_context(struct task *task, int32_t fd, uint32_t driver_id,
				  enum transport transport)
{
	return (struct context){ .file = guest_get_file(task->guest, fd),
				 .task = task,
				 .driver_id = driver_id,
				 .transport = transport,
				 .scratch = task->scratch,
				 .scratch_view = task->scratch_view,
				 .scratch_size = GUEST_SCRATCH };
}

bool guest_log_contains(struct guest *guest, const char *text)
{
	fake_lock();

	bool found = strstr(guest->log, text) != NULL;

	fake_unlock();
	return found;
}

void guest_clear_log(struct guest *guest)
{
	fake_lock();
	guest->log_length = 0;
	guest->log[0] = '\0';
	fake_unlock();
}
