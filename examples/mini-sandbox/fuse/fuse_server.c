/* SPDX-License-Identifier: MIT */
/* Implements the FUSE protocol for fuse_tree.c, so that no path lookup needs to be trapped. */
#include "fuse_filesystem.h"

#include "../syscalls/syscalls.h"

#include <dirent.h>
#include <limits.h>
#include <linux/fuse.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum {
	CACHE_SECONDS = 86400,
	MAX_FILE_SIZE = 65536, /* sysfs gives one page at most */
	BLOCK_SIZE = 4096,
};

/* Its address is its FUSE node id. Only existing paths get one, so none needs to be freed. */
struct fuse_node {
	const char *path;
	uint64_t inode;
};

/* The text of an open file, or the entries of an open directory. A read at offset 0 refills it. */
struct file_buffer {
	char *data;
	size_t length, capacity;
	int error; /* a negative errno if it could not be filled */
};

struct fuse_request {
	struct fuse_in_header header;
	union {
		char name[FUSE_MIN_READ_BUFFER];
		struct fuse_read_in read;
		struct fuse_release_in release;
	};
};

static int fuse_fd;
static uint64_t cache_seconds;
static struct fuse_attr default_attributes; /* the members that are equal for all nodes */
static void *nodes_by_path;

static int compare_nodes(const void *a, const void *b)
{
	return strcmp(((const struct fuse_node *)a)->path, ((const struct fuse_node *)b)->path);
}

/* Returns NULL if memory is exhausted. */
static const struct fuse_node *get_or_create_node(const char *path)
{
	static uint64_t last_inode = FUSE_ROOT_ID;
	struct fuse_node **found =
		tfind(&(struct fuse_node){ .path = path }, &nodes_by_path, compare_nodes);

	if (found)
		return *found;
	struct fuse_node *node = malloc(sizeof(*node) + strlen(path) + 1);
	if (!node)
		return NULL;
	*node = (struct fuse_node){ memcpy(node + 1, path, strlen(path) + 1), ++last_inode };
	if (tsearch(node, &nodes_by_path, compare_nodes))
		return node;
	free(node);
	return NULL;
}

static const struct fuse_node *get_request_node(const struct fuse_request *request)
{
	static const struct fuse_node root = { "", FUSE_ROOT_ID };
	uint64_t id = request->header.nodeid;

	return id == FUSE_ROOT_ID ? &root : (const struct fuse_node *)(uintptr_t)id;
}

/* `length` may be a negative errno. The reply fails, harmlessly, if the request was aborted. */
static void send_reply_by_id(uint64_t unique, const void *data, int64_t length)
{
	size_t size = (size_t)MAX(length, 0);
	struct fuse_out_header header = {
		.len = (uint32_t)(sizeof(header) + size),
		.error = (int32_t)MIN(length, 0),
		.unique = unique,
	};
	const struct iovec parts[] = { { &header, sizeof(header) }, { (void *)data, size } };

	(void)!writev(fuse_fd, parts, ARRAY_SIZE(parts));
}

static void send_reply(const struct fuse_request *request, const void *data, int64_t length)
{
	if (length == -ENOMEM || length == -EMFILE || length == -ENFILE)
		log_ratelimited("cannot serve the guest's /sys or /dev/infiniband: %s",
				describe_error((int)-length));
	send_reply_by_id(request->header.unique, data, length);
}

static struct fuse_attr get_attributes(const struct fuse_node *node,
				       const struct fuse_tree_entry *entry)
{
	struct fuse_attr result = default_attributes;

	result.ino = node->inode;
	result.mode = entry->mode;
	result.size = entry->size;
	result.rdev = (uint32_t)entry->device;
	return result;
}

static void handle_init(const struct fuse_request *request)
{
	const struct fuse_init_out out = {
		.major = FUSE_KERNEL_VERSION,
		.minor = FUSE_KERNEL_MINOR_VERSION,
		.max_write = BLOCK_SIZE,
	};

	send_reply(request, &out, sizeof(out));
}

struct node_lookup {
	struct fuse_in_header header;
	struct fuse_entry_out out;
	struct rdmaproxy_node node;
};

/* Runs on a worker: it waits for the tracer, which may be waiting for another FUSE request. */
static void finish_node_lookup(void *argument)
{
	struct node_lookup *lookup = argument;

	device_expect_open((pid_t)lookup->header.pid, &lookup->node);
	send_reply_by_id(lookup->header.unique, &lookup->out, sizeof(lookup->out));
	free(lookup);
}

/* The lookup of a device node is never cached, since it is how the supervisor detects an open(). */
static void handle_lookup(const struct fuse_request *request)
{
	struct fuse_tree_entry entry;
	char path[PATH_MAX];
	int length = snprintf(path, sizeof(path), "%s/%s", get_request_node(request)->path,
			      request->name);
	int error = length < PATH_MAX ? fuse_tree_lookup(path, &entry) : -ENAMETOOLONG;
	const struct fuse_node *node = error ? NULL : get_or_create_node(path);

	if (!node) {
		send_reply(request, NULL, error ? error : -ENOMEM);
		return;
	}

	const struct fuse_entry_out out = {
		.nodeid = (uintptr_t)node,
		.entry_valid = S_ISCHR(entry.mode) || entry.is_volatile ? 0 : cache_seconds,
		.attr_valid = cache_seconds,
		.attr = get_attributes(node, &entry),
	};
	if (!S_ISCHR(entry.mode)) {
		send_reply(request, &out, sizeof(out));
		return;
	}
	struct node_lookup *lookup = malloc(sizeof(*lookup));
	if (!lookup) {
		send_reply(request, NULL, -ENOMEM);
		return;
	}
	*lookup = (struct node_lookup){ request->header, out, entry.node };
	/* Queued work could wait forever: a verb's worker may be waiting for this task to stop. */
	if (!try_spawn_worker(finish_node_lookup, lookup))
		finish_node_lookup(lookup);
}

static void handle_getattr(const struct fuse_request *request)
{
	struct fuse_tree_entry entry = { 0 };
	int error = fuse_tree_lookup(get_request_node(request)->path, &entry);
	const struct fuse_attr_out out = {
		.attr_valid = cache_seconds,
		.attr = get_attributes(get_request_node(request), &entry),
	};

	send_reply(request, &out, error ? error : (int64_t)sizeof(out));
}

static void handle_readlink(const struct fuse_request *request)
{
	char target[PATH_MAX - 1];

	send_reply(request, target,
		   fuse_tree_read(get_request_node(request)->path, target, sizeof(target)));
}

static void handle_open(const struct fuse_request *request)
{
	const struct fuse_open_out out = {
		.fh = (uintptr_t)calloc(1, sizeof(struct file_buffer)),
		.open_flags = request->header.opcode == FUSE_OPEN ? FOPEN_DIRECT_IO : 0,
	};

	send_reply(request, &out, out.fh ? (int64_t)sizeof(out) : -ENOMEM);
}

static void append_bytes(struct file_buffer *buffer, const void *data, size_t length)
{
	if (!buffer->data || buffer->length + length >= buffer->capacity) {
		size_t capacity = 2 * (buffer->length + length) + 1;
		char *grown = realloc(buffer->data, capacity);

		if (!grown) {
			buffer->error = -ENOMEM;
			return;
		}
		buffer->data = grown;
		buffer->capacity = capacity;
	}
	memcpy(buffer->data + buffer->length, data, length);
	buffer->length += length;
}

static void append_directory_entry(void *context, const char *name, uint32_t mode)
{
	static const char padding[sizeof(uint64_t)];
	struct file_buffer *buffer = context;
	struct fuse_dirent entry = { .namelen = (uint32_t)strlen(name), .type = IFTODT(mode) };

	entry.ino = entry.off = buffer->length + FUSE_DIRENT_SIZE(&entry);
	append_bytes(buffer, &entry, FUSE_NAME_OFFSET);
	append_bytes(buffer, name, entry.namelen);
	append_bytes(buffer, padding, entry.off - buffer->length);
}

static void fill_buffer(const struct fuse_request *request, struct file_buffer *buffer)
{
	static char text[MAX_FILE_SIZE];
	const char *path = get_request_node(request)->path;
	int64_t result;

	buffer->length = 0;
	buffer->error = 0;
	if (request->header.opcode == FUSE_READDIR) {
		append_directory_entry(buffer, ".", S_IFDIR);
		append_directory_entry(buffer, "..", S_IFDIR);
		result = fuse_tree_list(path, append_directory_entry, buffer);
	} else {
		result = fuse_tree_read(path, text, sizeof(text));
		append_bytes(buffer, text, (size_t)MAX(result, 0));
	}
	if (result < 0)
		buffer->error = (int)result;
}

/* The kernel discards a truncated directory entry, and requests it again. */
static void handle_read(const struct fuse_request *request)
{
	struct file_buffer *buffer = (struct file_buffer *)(uintptr_t)request->read.fh;

	if (request->read.offset == 0 || !buffer->data || buffer->error)
		fill_buffer(request, buffer);
	if (buffer->error) {
		send_reply(request, NULL, buffer->error);
		return;
	}
	size_t offset = MIN(request->read.offset, buffer->length);
	send_reply(request, buffer->data + offset,
		   (int64_t)MIN(buffer->length - offset, request->read.size));
}

static void handle_release(const struct fuse_request *request)
{
	struct file_buffer *buffer = (struct file_buffer *)(uintptr_t)request->release.fh;

	free(buffer->data);
	free(buffer);
	send_reply(request, NULL, 0);
}

static void dispatch_request(const struct fuse_request *request)
{
	switch (request->header.opcode) {
	case FUSE_INIT:
		handle_init(request);
		break;
	case FUSE_LOOKUP:
		handle_lookup(request);
		break;
	case FUSE_GETATTR:
		handle_getattr(request);
		break;
	case FUSE_READLINK:
		handle_readlink(request);
		break;
	case FUSE_OPEN:
	case FUSE_OPENDIR:
		handle_open(request);
		break;
	case FUSE_READ:
	case FUSE_READDIR:
		handle_read(request);
		break;
	case FUSE_RELEASE:
	case FUSE_RELEASEDIR:
		handle_release(request);
		break;
	case FUSE_STATFS:
		send_reply(request,
			   &(struct fuse_statfs_out){
				   .st = { .bsize = BLOCK_SIZE, .namelen = NAME_MAX } },
			   sizeof(struct fuse_statfs_out));
		break;
	case FUSE_FORGET:
	case FUSE_BATCH_FORGET:
	case FUSE_INTERRUPT:
		break;
	default:
		send_reply(request, NULL, -ENOSYS);
	}
}

void fuse_run(void)
{
	static struct fuse_request request;

	for (;;) {
		if (read(fuse_fd, &request, sizeof(request)) > 0)
			dispatch_request(&request);
		else if (errno != EINTR && errno != ENOENT && errno != ENOMEM)
			return;
	}
}

void fuse_init(int fd, bool entries_removable)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	fuse_fd = fd;
	cache_seconds = entries_removable ? 0 : CACHE_SECONDS;
	default_attributes = (struct fuse_attr){ .nlink = 1, .uid = geteuid(), .gid = getegid() };
	default_attributes.atime = default_attributes.mtime = default_attributes.ctime =
		(uint64_t)now.tv_sec;
}
