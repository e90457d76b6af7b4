/* SPDX-License-Identifier: MIT */
/* Reading and writing sysfs-shaped directories. */
#include "host/filesystem.h"

#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "host/retry.h"
#include "util/util.h"

/* The umask reduces both. */
enum {
	DIRECTORY_MODE = 0777,
	FILE_MODE = 0666
};

void rdmaproxy__close_tree_fd(int fd)
{
	if (fd >= 0)
		close(fd);
}

/*
 * Opens one component at a time: O_NOFOLLOW covers only the last, and a seccomp filter cannot
 * inspect the flags of openat2().
 */
int rdmaproxy__open_tree_path(int directory, const char *path)
{
	int fd = directory;

	do {
		const int length = strcspn(path, "/");
		const int parent = fd;
		char name[NAME_MAX + 1];

		snprintf(name, sizeof(name), "%.*s", length, path);
		fd = RETRY_SYSCALL(openat(parent, length ? name : ".", TREE_OPEN_FLAGS));
		if (parent != directory)
			close(parent);
		path += length;
	} while (fd >= 0 && *path++);
	return fd;
}

ssize_t rdmaproxy__read_tree_file(int directory, const char *path, void *data, size_t buffer_size)
{
	const int fd = rdmaproxy__open_tree_path(directory, path);
	size_t length = 0;
	ssize_t result = 0;

	if (fd < 0)
		return fd;
	while (length < buffer_size &&
	       (result = RETRY_SYSCALL(read(fd, (char *)data + length, buffer_size - length))) > 0)
		length += result;
	close(fd);
	return result < 0 ? result : (ssize_t)length;
}

int rdmaproxy__open_tree_root(const char *path, bool create)
{
	if (create && mkdir(path, DIRECTORY_MODE) < 0 && errno != EEXIST)
		return -errno;
	return RETRY_SYSCALL(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

bool rdmaproxy__is_sysfs_tree(int directory)
{
	struct statfs status;

	return fstatfs(directory, &status) == 0 && status.f_type == SYSFS_MAGIC;
}

struct dirent_list {
	struct dirent **entries;
	size_t count;
	size_t capacity;
};

/* Appends a copy of `entry`, which readdir() need not have stored whole, with d_type filled in. */
static int append_dirent(struct dirent_list *list, int directory, const struct dirent *entry)
{
	const size_t size = offsetof(struct dirent, d_name) + strlen(entry->d_name) + 1;
	struct dirent *copy;
	struct stat status;

	if (list->count == list->capacity) {
		const size_t capacity = 2 * list->capacity + 1;
		struct dirent **entries =
			reallocarray(list->entries, capacity, sizeof(struct dirent *));

		if (!entries)
			return -ENOMEM;
		*list = (struct dirent_list){ entries, list->count, capacity };
	}
	copy = malloc(sizeof(*copy));
	if (!copy)
		return -ENOMEM;
	list->entries[list->count++] = memcpy(copy, entry, size);
	if (copy->d_type == DT_UNKNOWN &&
	    fstatat(directory, copy->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
		copy->d_type = IFTODT(status.st_mode);
	return 0;
}

static int read_dirents(DIR *stream, struct dirent_list *list)
{
	for (int error = 0;;) {
		const struct dirent *entry;

		errno = 0;
		entry = readdir(stream);
		if (!entry)
			return -errno;
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			error = append_dirent(list, dirfd(stream), entry);
		if (error)
			return error;
	}
}

static int compare_dirents(const void *left, const void *right)
{
	return strverscmp((*(struct dirent *const *)left)->d_name,
			  (*(struct dirent *const *)right)->d_name);
}

/* musl has no scandirat(). */
int rdmaproxy__list_tree_directory(int directory, struct dirent ***entries)
{
	const int fd = RETRY_SYSCALL(openat(directory, ".", TREE_OPEN_FLAGS | O_DIRECTORY));
	struct dirent_list list = { 0 };
	DIR *stream;
	int error;

	if (fd < 0)
		return fd;
	stream = fdopendir(fd);
	error = stream ? read_dirents(stream, &list) : -errno;
	if (stream)
		closedir(stream);
	else
		close(fd);
	if (error) {
		while (list.count > 0)
			free(list.entries[--list.count]);
		free(list.entries);
		return error;
	}
	if (list.count > 0)
		qsort(list.entries, list.count, sizeof(struct dirent *), compare_dirents);
	*entries = list.entries;
	return (int)list.count;
}

ssize_t rdmaproxy__read_tree_link(int directory, const char *name, char *target, size_t buffer_size)
{
	return RETRY_SYSCALL(readlinkat(directory, name, target, buffer_size));
}

int rdmaproxy__create_tree_path(int directory, const char *path, mode_t mode, const char *data,
				size_t length)
{
	ssize_t result = 0;
	int fd;

	if (S_ISDIR(mode))
		return RETRY_SYSCALL(mkdirat(directory, path, DIRECTORY_MODE));
	if (S_ISLNK(mode))
		return RETRY_SYSCALL(symlinkat(data, directory, path));
	fd = RETRY_SYSCALL(
		openat(directory, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE));
	if (fd < 0)
		return fd;
	for (size_t done = 0; done < length && result >= 0; done += result)
		result = RETRY_SYSCALL(write(fd, data + done, length - done));
	if (close(fd) < 0 && result >= 0)
		return -errno;
	return MIN(result, 0);
}

void rdmaproxy__remove_tree_path(int directory, const char *path, mode_t mode)
{
	unlinkat(directory, path, S_ISDIR(mode) ? AT_REMOVEDIR : 0);
}
