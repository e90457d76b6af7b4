/* SPDX-License-Identifier: MIT */
/* Exports the library's sysfs tree, with the host's PCI functions moved to other domains. */
#include "sysfs_requests.h"

#include <errno.h>
#include <rdmaproxy/snapshot.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
	MAX_ATTRIBUTE_SIZE = 4096,
	BATCH_SIZE = 32
};

static const char hex_digits[] = "0123456789abcdef";

/* Matches "DDDD:BB" at the end of a name, or before ":DD.F". */
static bool is_pci_bus(const char *text)
{
	if (strspn(text, hex_digits) != 4 || text[4] != ':' || strspn(text + 5, hex_digits) != 2)
		return false;
	return !text[7] || text[7] == '/' ||
	       (text[7] == ':' && strspn(text + 8, hex_digits) == 2 && text[10] == '.');
}

/* Inverts the top bit of each domain in `path`. That is its own inverse, so it works both ways. */
static void invert_pci_domains(char *path)
{
	for (; *path; path++)
		if (is_pci_bus(path))
			*path = hex_digits[(strchr(hex_digits, *path) - hex_digits) ^ 8];
}

static int get_host_path(const struct guest_call *call, char path[VRDMA_MAX_PATH])
{
	const int error = call_get_string(call, path, VRDMA_MAX_PATH);

	if (!error)
		invert_pci_domains(path);
	return error;
}

/* Returns the size of the packed entry. */
static size_t pack_entry(struct rdmaproxy *proxy, const char *directory,
			 struct rdmaproxy_sysfs_entry *entry, char *buffer)
{
	char path[VRDMA_MAX_PATH + sizeof(entry->name) + 1], target[VRDMA_MAX_PATH] = "";
	struct vrdma_sysfs_entry header = { entry->mode, strlen(entry->name) + 1, 0 };
	size_t packed_size;

	if (S_ISLNK(entry->mode)) {
		snprintf(path, sizeof(path), "%s%s%s", directory, *directory ? "/" : "",
			 entry->name);
		/* A link whose device has just gone has an empty target, which the guest skips. */
		rdmaproxy_sysfs_read(proxy, path, target, sizeof(target) - 1);
		invert_pci_domains(target);
		header.target_size = strlen(target) + 1;
	}
	invert_pci_domains(entry->name);
	packed_size = VRDMA_ALIGN(sizeof(header) + header.name_size + header.target_size);
	memset(buffer, 0, packed_size);
	buffer = mempcpy(buffer, &header, sizeof(header));
	memcpy(mempcpy(buffer, entry->name, header.name_size), target, header.target_size);
	return packed_size;
}

int64_t handle_sysfs_list(struct guest_call *call)
{
	struct rdmaproxy *proxy = call->device->proxy;
	struct rdmaproxy_sysfs_entry entries[BATCH_SIZE];
	uint64_t position = call->request->arguments[0];
	char path[VRDMA_MAX_PATH];
	size_t size, length = 0;
	char *buffer = call_get_data_buffer(call, &size);
	const int error = get_host_path(call, path);

	if (error)
		return error;
	for (;;) {
		/* No more entries are taken than are sure to fit, so the position is exact. */
		const size_t max_entry_size =
			sizeof(struct vrdma_sysfs_entry) + sizeof(entries->name) + VRDMA_MAX_PATH;
		const size_t free_count = (size - length) / max_entry_size;
		const size_t max_count = free_count < BATCH_SIZE ? free_count : BATCH_SIZE;
		int64_t count;

		if (!max_count) {
			call->response->value = position;
			break;
		}
		count = rdmaproxy_sysfs_list_entries(proxy, path, &position, entries, max_count);
		if (count < 0)
			return count;
		for (int64_t i = 0; i < count; i++)
			length += pack_entry(proxy, path, &entries[i], buffer + length);
		if ((size_t)count < max_count)
			break;
	}
	call_set_data_length(call, length);
	return 0;
}

int64_t handle_sysfs_read(struct guest_call *call)
{
	char path[VRDMA_MAX_PATH];
	size_t size;
	void *buffer = call_get_data_buffer(call, &size);
	int64_t result = get_host_path(call, path);

	if (!result)
		result =
			rdmaproxy_sysfs_read(call->device->proxy, path, buffer, MAX_ATTRIBUTE_SIZE);
	if (result > 0)
		call_set_data_length(call, result);
	return result;
}
