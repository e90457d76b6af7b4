/* SPDX-License-Identifier: MIT */
/* Parses mountinfo, as described in proc(5). */
#include "mount_table.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

enum {
	FIELD_ID,
	FIELD_PARENT_ID,
	FIELD_DEVICE,
	FIELD_ROOT,
	FIELD_MOUNT_POINT,
	FIELD_OPTIONS,
	FIELD_COUNT
};

/* These expose the host's devices, processes or kernel settings. */
static const char *const kernel_filesystems[] = {
	"autofs",     "binder",     "binfmt_misc", "bpf",      "cgroup",   "cgroup2", "configfs",
	"cpuset",     "debugfs",    "devpts",      "devtmpfs", "efivarfs", "fusectl", "ipathfs",
	"mqueue",     "nfsd",       "nsfs",        "pidfs",    "proc",     "pstore",  "resctrl",
	"rpc_pipefs", "securityfs", "selinuxfs",   "smackfs",  "sysfs",    "tracefs", "xenfs",
};

/* The guest has its own mounts at these paths. */
static const char *const reserved_paths[] = { "/", "/dev", "/proc", "/sys" };

static bool is_volume(const char *type, const char *mount_point)
{
	for (size_t i = 0; i < ARRAY_SIZE(kernel_filesystems); i++)
		if (strcmp(type, kernel_filesystems[i]) == 0)
			return false;
	for (size_t i = 0; i < ARRAY_SIZE(reserved_paths); i++)
		if (fnmatch(reserved_paths[i], mount_point, FNM_LEADING_DIR) == 0)
			return fnmatch("/dev/shm/*", mount_point, 0) == 0;
	return true;
}

/* The kernel writes space, tab, newline and backslash as a backslash and three octal digits. */
static void unescape_path(char *path)
{
	char *output = path;

	for (const char *input = path; *input; output++) {
		if (input[0] == '\\' && strspn(input + 1, "01234567") >= 3) {
			*output = (char)((input[1] - '0') << 6 | (input[2] - '0') << 3 |
					 (input[3] - '0'));
			input += 4;
		} else {
			*output = *input++;
		}
	}
	*output = '\0';
}

/* Splits `line` in place. Returns false if it does not describe a volume. */
static bool parse_volume(char *line, struct volume *volume)
{
	char *fields[FIELD_COUNT], *cursor = line, *type = strstr(line, " - ");

	for (size_t i = 0; i < FIELD_COUNT; i++)
		fields[i] = strsep(&cursor, " ");
	if (!type || !cursor)
		return false;
	type += strlen(" - ");
	type[strcspn(type, " ")] = '\0';
	unescape_path(fields[FIELD_MOUNT_POINT]);
	*volume = (struct volume){ .line = line,
				   .mount_id = strtoull(fields[FIELD_ID], NULL, 10),
				   .device = fields[FIELD_DEVICE],
				   .root = fields[FIELD_ROOT],
				   .mount_point = fields[FIELD_MOUNT_POINT],
				   .is_read_only = strncmp(fields[FIELD_OPTIONS], "ro", 2) == 0 };
	return is_volume(type, volume->mount_point);
}

static int compare_volumes(const void *left, const void *right)
{
	const struct volume *a = left, *b = right;
	int order = strcmp(a->mount_point, b->mount_point);

	if (!order)
		order = strcmp(a->device, b->device);
	if (!order)
		order = strcmp(a->root, b->root);
	return order ? order : a->is_read_only - b->is_read_only;
}

int mount_table_read(struct mount_table *table, FILE *mountinfo)
{
	size_t line_size = 0, capacity = 0;
	struct volume volume;
	char *line = NULL;

	while (table->count > 0)
		free(table->volumes[--table->count].line);
	rewind(mountinfo);
	while (getline(&line, &line_size, mountinfo) > 0) {
		if (!parse_volume(line, &volume))
			continue;
		if (table->count == capacity) {
			capacity = 2 * capacity + 1;
			struct volume *grown =
				reallocarray(table->volumes, capacity, sizeof(volume));
			if (!grown)
				break;
			table->volumes = grown;
		}
		table->volumes[table->count++] = volume;
		line = NULL;
		line_size = 0;
	}

	int error = feof(mountinfo) ? 0 : -errno;
	free(line);
	if (table->count)
		qsort(table->volumes, table->count, sizeof(volume), compare_volumes);
	return error;
}

bool mount_table_contains(const struct mount_table *table, const struct volume *volume)
{
	return table->count &&
	       bsearch(volume, table->volumes, table->count, sizeof(*volume), compare_volumes);
}
