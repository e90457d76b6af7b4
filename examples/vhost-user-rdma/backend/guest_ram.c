/* SPDX-License-Identifier: MIT */
/* Maps the guest's RAM, and checks each guest-physical range against it. */
#include "guest_ram.h"

#include "../../common/logging.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

void guest_memory_init(struct guest_memory *memory, struct rdmaproxy *proxy)
{
	memset(memory, 0, sizeof(*memory));
	memory->proxy = proxy;
	pthread_rwlock_init(&memory->lock, NULL);
}

static void report_hugetlb(struct guest_memory *memory)
{
	if (!memory->has_hugetlb)
		log_message("guest RAM is hugetlb memory, in which scattered buffers cannot be "
			    "registered; use -object memory-backend-memfd,share=on without "
			    "hugetlb=on (libvirt: no <hugepages>)");
	memory->has_hugetlb = true;
}

/* Takes over `*fd` on success. */
static int map_file(struct guest_memory *memory, struct ram_file *file, int *fd,
		    const struct stat *status, bool is_hugetlb)
{
	const struct rdmaproxy_memory_config config = { .size = sizeof(config),
							.fd = *fd,
							.length = status->st_size };
	struct rdmaproxy_memory *declaration = NULL;
	void *mapping = mmap(NULL, config.length, PROT_READ | PROT_WRITE,
			     MAP_SHARED | MAP_NORESERVE, *fd, 0);
	int error;

	if (mapping == MAP_FAILED)
		return -errno;
	error = is_hugetlb ? 0
			   : rdmaproxy_memory_declare(memory->proxy, &config, &declaration, NULL);
	if (error) {
		munmap(mapping, config.length);
		return error;
	}
	*file = (struct ram_file){ .mapping = mapping,
				   .size = config.length,
				   .fd = *fd,
				   .device = status->st_dev,
				   .inode = status->st_ino,
				   .is_hugetlb = is_hugetlb,
				   .declaration = declaration };
	*fd = -1;
	return 0;
}

/* Returns NULL if `*fd` is not usable as RAM. Sets `*fd` to -1 if it takes it over. */
static struct ram_file *get_ram_file(struct guest_memory *memory, int *fd)
{
	struct ram_file *free_entry = NULL;
	struct stat status;
	struct statfs filesystem;
	int error;

	if (fstat(*fd, &status) || !S_ISREG(status.st_mode) || fstatfs(*fd, &filesystem) ||
	    (filesystem.f_type != TMPFS_MAGIC && filesystem.f_type != HUGETLBFS_MAGIC))
		return NULL;
	if (filesystem.f_type == HUGETLBFS_MAGIC)
		report_hugetlb(memory);

	for (struct ram_file *file = memory->files; file < memory->files + MAX_RAM_FILES; file++) {
		if (file->mapping && file->device == status.st_dev && file->inode == status.st_ino)
			return file;
		if (!file->mapping && !free_entry)
			free_entry = file;
	}
	error = free_entry ? map_file(memory, free_entry, fd, &status,
				      filesystem.f_type == HUGETLBFS_MAGIC)
			   : -EMFILE;
	if (error)
		log_ratelimited("cannot map %jd bytes of guest RAM: %s", (intmax_t)status.st_size,
				strerror(-error));
	return error ? NULL : free_entry;
}

int guest_memory_add_region(struct guest_memory *memory, const struct vhost_user_region *range,
			    int fd)
{
	struct ram_file *file;
	int error = 0;

	pthread_rwlock_wrlock(&memory->lock);
	file = get_ram_file(memory, &fd);
	if (file && (memory->region_count == MAX_MEMORY_SLOTS || range->size > file->size ||
		     range->file_offset > file->size - range->size ||
		     range->guest_address > UINT64_MAX - range->size ||
		     range->frontend_address > UINT64_MAX - range->size))
		error = -EINVAL;
	else if (file)
		memory->regions[memory->region_count++] = (struct ram_region){ *range, file };
	pthread_rwlock_unlock(&memory->lock);
	replace_fd(&fd, -1);
	return error;
}

void guest_memory_remove_region(struct guest_memory *memory, const struct vhost_user_region *range)
{
	pthread_rwlock_wrlock(&memory->lock);
	for (size_t i = 0; i < memory->region_count; i++) {
		const struct vhost_user_region *known = &memory->regions[i].range;

		if (known->guest_address == range->guest_address && known->size == range->size) {
			memory->regions[i] = memory->regions[--memory->region_count];
			break;
		}
	}
	pthread_rwlock_unlock(&memory->lock);
}

static bool is_file_used(const struct guest_memory *memory, const struct ram_file *file)
{
	for (size_t i = 0; i < memory->region_count; i++)
		if (memory->regions[i].file == file)
			return true;
	return false;
}

void guest_memory_release_unused(struct guest_memory *memory)
{
	for (struct ram_file *file = memory->files; file < memory->files + MAX_RAM_FILES; file++) {
		if (!file->mapping || is_file_used(memory, file))
			continue;
		rdmaproxy_memory_release(file->declaration);
		munmap(file->mapping, file->size);
		close(file->fd);
		file->mapping = NULL;
	}
}

void guest_memory_destroy(struct guest_memory *memory)
{
	memory->region_count = 0;
	guest_memory_release_unused(memory);
	pthread_rwlock_destroy(&memory->lock);
}

size_t guest_memory_count_regions(struct guest_memory *memory)
{
	size_t count;

	pthread_rwlock_rdlock(&memory->lock);
	count = memory->region_count;
	pthread_rwlock_unlock(&memory->lock);
	return count;
}

/* A range of a RAM file: from an address to the end of its region. */
struct file_range {
	const struct ram_file *file; /* NULL if the address is not RAM */
	uint64_t offset;
	uint64_t length;
};

static struct file_range find_address(struct guest_memory *memory, uint64_t address,
				      bool is_frontend_address)
{
	struct file_range found = { 0 };

	pthread_rwlock_rdlock(&memory->lock);
	for (size_t i = 0; i < memory->region_count && !found.file; i++) {
		const struct vhost_user_region *range = &memory->regions[i].range;
		const uint64_t offset = address - (is_frontend_address ? range->frontend_address
								       : range->guest_address);

		if (offset < range->size)
			found = (struct file_range){ memory->regions[i].file,
						     range->file_offset + offset,
						     range->size - offset };
	}
	pthread_rwlock_unlock(&memory->lock);
	return found;
}

static void *get_pointer(struct file_range range, uint64_t length)
{
	return range.file && length <= range.length ? range.file->mapping + range.offset : NULL;
}

void *guest_memory_translate(struct guest_memory *memory, uint64_t guest_address, uint64_t length)
{
	return get_pointer(find_address(memory, guest_address, false), length);
}

void *guest_memory_translate_frontend(struct guest_memory *memory, uint64_t frontend_address,
				      uint64_t length)
{
	return get_pointer(find_address(memory, frontend_address, true), length);
}

int guest_memory_add_to_pin(struct guest_memory *memory, struct rdmaproxy_pin *pin,
			    uint64_t guest_address, uint64_t length)
{
	while (length) {
		const struct file_range range = find_address(memory, guest_address, false);
		const uint64_t part = MIN(length, range.length);
		int error;

		if (!range.file || range.file->is_hugetlb)
			return -EFAULT;
		error = rdmaproxy_pin_fd(pin, range.file->fd, range.offset, part,
					 RDMAPROXY_PIN_WRITE);
		if (error)
			return error;
		guest_address += part;
		length -= part;
	}
	return 0;
}
