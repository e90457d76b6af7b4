/* SPDX-License-Identifier: MIT */
#include "backing.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

enum {
	DEFAULT_ARENA_SIZE = 1 << 30,
	ARENAS_PER_ADDRESS_LIMIT = 64,
	MAX_HUGE_PAGE_SIZE = 1 << 30,
};

/* Guards the mappings of files and segments, which exist only while they are pinned. */
static pthread_mutex_t mapping_lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t get_limit(int resource)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	getrlimit(resource, &limit);
	return limit.rlim_cur;
}

/* Returns NULL, or the limit that was reached. The memfd is sealed: the guest briefly holds it. */
static const char *init_arena(struct arena *arena, uint64_t size)
{
	uint32_t size_flag = (uint32_t)__builtin_ctzll(arena->page_size) << MAP_HUGE_SHIFT;
	uint32_t flags = arena->page_size > sandbox.page_size ? MFD_HUGETLB | size_flag : 0;

	arena->fd = memfd_create("rdma-shadow", MFD_CLOEXEC | MFD_ALLOW_SEALING | flags);
	if (arena->fd < 0)
		return "RLIMIT_NOFILE";
	if (ftruncate(arena->fd, (off_t)size) < 0 ||
	    fcntl(arena->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
		return "RLIMIT_FSIZE";
	if (!host_mapping_map_file(&arena->mapping, arena->fd, size, arena->page_size,
				   PROT_READ | PROT_WRITE))
		return "RLIMIT_AS or vm.max_map_count";
	host_mapping_declare(&arena->mapping);
	return NULL;
}

static struct arena *create_arena(uint64_t page_size, uint64_t min_size)
{
	struct arena *arena = allocate_or_exit(sizeof(*arena));
	uint64_t size = MIN(get_limit(RLIMIT_AS) / ARENAS_PER_ADDRESS_LIMIT,
			    MIN(get_limit(RLIMIT_FSIZE), DEFAULT_ARENA_SIZE));

	arena->references = 1;
	arena->page_size = page_size;

	const char *limit = init_arena(arena, MAX(round_down(size, page_size), min_size));
	if (!limit)
		return arena;
	log_ratelimited("cannot create a memfd for registered memory: the supervisor is at %s",
			limit);
	arena_put(arena);
	return NULL;
}

void arena_put(struct arena *arena)
{
	if (!arena || --arena->references > 0)
		return;
	host_mapping_release(&arena->mapping);
	close(arena->fd);
	free(arena);
}

static struct backing *create_backing(enum backing_kind kind)
{
	struct backing *backing = allocate_or_exit(sizeof(*backing));

	backing->references = 1;
	backing->kind = kind;
	backing->page_size = sandbox.page_size;
	return backing;
}

struct backing *backing_create_shadow(struct arena **arena, uint64_t page_size, uint64_t length,
				      uint64_t contiguous_length)
{
	uint64_t max_size = round_down(get_limit(RLIMIT_FSIZE), page_size);
	uint64_t min_size = contiguous_length <= max_size ? contiguous_length : length;

	if (!*arena || (*arena)->page_size != page_size ||
	    (*arena)->mapping.length - (*arena)->used_length < min_size) {
		arena_put(*arena);
		*arena = create_arena(page_size, min_size);
	}
	if (!*arena)
		return NULL;

	struct backing *backing = create_backing(BACKING_SHADOW);
	backing->arena = *arena;
	backing->handle = backing->arena->fd;
	backing->page_size = page_size;
	backing->is_writable = true;
	backing->arena->references++;
	backing->mapping = backing->arena->mapping;
	backing->offset = backing->arena->used_length;
	backing->length = length;
	backing->arena->used_length += length;
	return backing;
}

/*
 * A new descriptor gets the lowest free number, so a high number means that few are left. Only
 * memory file systems have seals, and on others fstatfs() could block.
 */
struct backing *backing_create_file(int fd)
{
	if (fd > getdtablesize() / 4 * 3) {
		close(fd);
		fd = -1;
	}
	struct backing *backing = create_backing(BACKING_FILE);
	struct statfs status;

	if (fcntl(fd, F_GET_SEALS) >= 0 && fstatfs(fd, &status) == 0 &&
	    status.f_type == HUGETLBFS_MAGIC)
		backing->page_size = (uint64_t)status.f_bsize;
	backing->handle = fd;
	backing->is_writable = (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR;
	return backing;
}

struct backing *backing_create_segment(int id, uint64_t length)
{
	struct backing *backing = create_backing(BACKING_SEGMENT);

	backing->handle = id;
	backing->length = length;
	return backing;
}

struct backing *backing_create_device(void)
{
	return create_backing(BACKING_DEVICE);
}

void backing_punch_hole(const struct backing *backing, uint64_t offset, uint64_t length)
{
	fallocate(backing->arena->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
		  (off_t)length);
}

static void release_device_mapping(void *token)
{
	rdmaproxy_munmap_token(token);
}

void backing_put(struct backing *backing)
{
	if (!backing || --backing->references > 0)
		return;
	if (backing->kind == BACKING_SHADOW) {
		backing_punch_hole(backing, backing->offset, backing->length);
		arena_put(backing->arena);
	} else if (backing->kind == BACKING_FILE) {
		close(backing->handle);
	} else if (backing->token) { /* the release_mapping callback frees it */
		defer_release(release_device_mapping, backing->token);
		return;
	}
	free(backing);
}

/*
 * Every pin uses this one mapping. A ring in huge pages cannot be mirrored, so those are declared.
 * The limited number of declarations is not spent on other files.
 */
static void map_file(struct backing *backing)
{
	struct stat status;

	if (fstat(backing->handle, &status) == 0 &&
	    host_mapping_map_file(&backing->mapping, backing->handle,
				  round_up((uint64_t)status.st_size, backing->page_size),
				  backing->page_size,
				  PROT_READ | (backing->is_writable ? PROT_WRITE : 0)) &&
	    backing->is_writable && backing->page_size > sandbox.page_size)
		host_mapping_declare(&backing->mapping);
}

/* Linux allows this even after IPC_RMID. The page size is unknown, but divides the length. */
static void attach_segment(struct backing *backing)
{
	const uint64_t alignment = MIN(backing->length & -backing->length, MAX_HUGE_PAGE_SIZE);
	struct host_mapping *mapping = &backing->mapping;

	if (!host_mapping_reserve(mapping, backing->length, alignment))
		return;
	if (shmat(backing->handle, mapping->address, SHM_REMAP) != MAP_FAILED) {
		if (alignment >= MIN_HUGE_PAGE_SIZE)
			host_mapping_declare(mapping);
	} else if (shmat(backing->handle, mapping->address, SHM_REMAP | SHM_RDONLY) == MAP_FAILED) {
		host_mapping_release(mapping);
		*mapping = (struct host_mapping){ 0 };
	}
}

void backing_pin(struct backing *backing)
{
	backing->references++;
	if (backing->kind == BACKING_SHADOW) {
		backing->pin_count++;
		return;
	}
	pthread_mutex_lock(&mapping_lock);
	if (backing->pin_count++ == 0)
		(backing->kind == BACKING_FILE ? map_file : attach_segment)(backing);
	pthread_mutex_unlock(&mapping_lock);
}

static void unpin_mapping(struct backing *backing)
{
	struct host_mapping unused = { 0 };

	pthread_mutex_lock(&mapping_lock);
	if (--backing->pin_count == 0) {
		unused = backing->mapping;
		backing->mapping = (struct host_mapping){ 0 };
	}
	pthread_mutex_unlock(&mapping_lock);
	host_mapping_release(&unused);
}

void backing_unpin(struct backing *backing)
{
	if (backing->kind == BACKING_SHADOW)
		backing->pin_count--;
	else
		unpin_mapping(backing);
	backing_put(backing);
}
