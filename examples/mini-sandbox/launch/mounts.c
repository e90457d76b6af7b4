/* SPDX-License-Identifier: MIT */
/*
 * The guest's mounts: the host's files with their device nodes disabled, a short /dev, a /proc of
 * its own, and a FUSE filesystem for /sys and /dev/infiniband.
 */
#include "launch.h"

#include "../fuse/fuse_filesystem.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

/* Both are unmounted before the program starts. */
#define HOST_DEV_MOUNT "/dev/.host"
#define FUSE_MOUNT "/dev/.fuse"

enum {
	RESTRICTED_FLAGS = MS_NOSUID | MS_NODEV | MS_NOEXEC,
	DIRECTORY_MODE = 0755,
};

/* What an ordinary or a GPU program needs from /dev. */
static const char *const allowed_devices[] = {
	"null",   "zero", "full",      "random",  "urandom", "tty", "console", "shm",
	"mqueue", "log",  "hugepages", "nvidia*", "dri",     "kfd", "udmabuf", "dma_heap",
};

static const char *const dev_symlinks[][2] = {
	{ "pts/ptmx", "/dev/ptmx" },          { "/proc/self/fd", "/dev/fd" },
	{ "/proc/self/fd/0", "/dev/stdin" },  { "/proc/self/fd/1", "/dev/stdout" },
	{ "/proc/self/fd/2", "/dev/stderr" },
};

static char working_directory[PATH_MAX];

static void check_mount(int result, const char *target)
{
	const char *remedy = "";

	if (result >= 0)
		return;
	/* A user namespace may mount proc only if no part of an existing one is covered. */
	if (errno == EPERM && strcmp(target, "/proc") == 0)
		remedy = "; unmask the container's /proc (podman --security-opt 'unmask=/proc/*'), "
			 "or run with CAP_SYS_ADMIN and CAP_SYS_PTRACE";
	else if (errno == EPERM || errno == EACCES || errno == ENOSYS)
		remedy = "; allow mounts in the AppArmor, SELinux or seccomp profile";
	log_fatal("cannot mount the guest's %s: %s%s", target, describe_error(errno), remedy);
}

static void mount_filesystem(const char *type, const char *target, uint64_t flags,
			     const char *options)
{
	check_mount(mount("mini-sandbox", target, type, flags, options), target);
}

/* Returns false if `source` does not exist. */
static bool bind_path(const char *source, const char *target)
{
	int result = mount(source, target, NULL, MS_BIND | MS_REC, NULL);

	if (result < 0 && errno == ENOENT)
		return false;
	check_mount(result, target);
	return true;
}

static void set_mount_attributes(const char *path, uint64_t attributes)
{
	struct mount_attr mount_attributes = { .attr_set = attributes };

	check_mount(mount_setattr(AT_FDCWD, path, AT_RECURSIVE, &mount_attributes,
				  sizeof(mount_attributes)),
		    path);
}

static void make_directory(const char *path)
{
	check_mount(mkdir(path, DIRECTORY_MODE), path);
}

static void remove_mount(const char *path)
{
	check_mount(umount2(path, MNT_DETACH), path);
	rmdir(path);
}

static void bind_device(const char *name)
{
	char source[PATH_MAX], target[PATH_MAX];
	struct stat status;

	snprintf(source, sizeof(source), HOST_DEV_MOUNT "/%s", name);
	snprintf(target, sizeof(target), "/dev/%s", name);
	if (stat(source, &status) < 0)
		return;
	if (S_ISDIR(status.st_mode))
		make_directory(target);
	else
		check_mount(mknod(target, S_IFREG, 0), target);
	bind_path(source, target);
}

static void populate_dev(void)
{
	DIR *host_dev = opendir(HOST_DEV_MOUNT);

	if (!host_dev)
		log_fatal("cannot list /dev: %s", describe_error(errno));
	for (const struct dirent *entry; (entry = readdir(host_dev));)
		for (size_t i = 0; i < ARRAY_SIZE(allowed_devices); i++)
			if (fnmatch(allowed_devices[i], entry->d_name, 0) == 0)
				bind_device(entry->d_name);
	closedir(host_dev);
	for (size_t i = 0; i < ARRAY_SIZE(dev_symlinks); i++)
		check_mount(symlink(dev_symlinks[i][0], dev_symlinks[i][1]), dev_symlinks[i][1]);

	/* A bind mount of the host's ptmx would not find its devpts instance. */
	make_directory("/dev/pts");
	mount_filesystem("devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC, "ptmxmode=666");
}

int mount_fuse_filesystem(void)
{
	char options[128];

	if (!getcwd(working_directory, sizeof(working_directory)))
		strcpy(working_directory, "/");
	/* The volume monitor takes the place of mount propagation. */
	check_mount(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "/");
	int fuse_fd = check_with_remedy(open("/dev/fuse", O_RDWR | O_CLOEXEC), "open /dev/fuse",
					"load the fuse module, give this user access to it, or "
					"pass --device /dev/fuse to the container");
	int host_dev =
		open_tree(AT_FDCWD, "/dev", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
	check_mount(host_dev, "/dev");
	set_mount_attributes("/", MOUNT_ATTR_NODEV);

	mount_filesystem("tmpfs", "/dev", RESTRICTED_FLAGS, "mode=755");
	make_directory(HOST_DEV_MOUNT);
	check_mount(move_mount(host_dev, "", AT_FDCWD, HOST_DEV_MOUNT, MOVE_MOUNT_F_EMPTY_PATH),
		    "/dev");

	/* With nodev, stat() shows device nodes, but open() fails with EACCES. */
	make_directory(FUSE_MOUNT);
	snprintf(options, sizeof(options), "fd=%d,rootmode=%o,user_id=%u,group_id=%u,allow_other",
		 fuse_fd, S_IFDIR, geteuid(), getegid());
	mount_filesystem("fuse", FUSE_MOUNT, RESTRICTED_FLAGS | MS_RDONLY, options);
	return fuse_fd;
}

static void bind_fuse_directories(void)
{
	char target[PATH_MAX];

	for (const char *const *path = host_sysfs_mount_points; *path; path++) {
		snprintf(target, sizeof(target), FUSE_MOUNT "%s", *path);
		if (bind_path(*path, target))
			set_mount_attributes(target, MOUNT_ATTR_RDONLY);
	}
	bind_path(FUSE_MOUNT FUSE_SYS_PATH, "/sys");
	if (sandbox.has_devices) {
		make_directory("/dev/infiniband");
		bind_path(FUSE_MOUNT FUSE_NODES_PATH, "/dev/infiniband");
	}
}

void build_guest_mounts(void)
{
	mode_t saved_umask = umask(0);

	populate_dev();
	bind_fuse_directories();
	remove_mount(FUSE_MOUNT);
	remove_mount(HOST_DEV_MOUNT);
	mount_filesystem("proc", "/proc", RESTRICTED_FLAGS, NULL);
	umask(saved_umask);
}

/* The mount table also lists mounts that another one covers. */
static bool is_proc_mount_root(const char *path)
{
	struct statfs filesystem;
	struct statx status;

	return statfs(path, &filesystem) == 0 && filesystem.f_type == PROC_SUPER_MAGIC &&
	       statx(AT_FDCWD, path, 0, 0, &status) == 0 &&
	       (status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

/*
 * A write to /proc/PID/mem could reach a page that a migration has copied already, and be lost. No
 * seccomp filter can recognize one, so every reachable procfs mount is made read-only.
 */
static void make_proc_mounts_read_only(void)
{
	FILE *table = setmntent("/proc/self/mounts", "re");

	if (!table)
		log_fatal("cannot read /proc/self/mounts: %s", describe_error(errno));
	for (const struct mntent *entry; (entry = getmntent(table));)
		if (strcmp(entry->mnt_type, "proc") == 0 && is_proc_mount_root(entry->mnt_dir))
			set_mount_attributes(entry->mnt_dir, MOUNT_ATTR_RDONLY);
	endmntent(table);
}

/* Through sys and irq, root could change the host, or run programs outside the sandbox. */
static bool is_writable_proc_directory(const struct dirent *entry)
{
	return entry->d_type == DT_DIR && isalpha((unsigned char)entry->d_name[0]) &&
	       strcmp(entry->d_name, "sys") != 0 && strcmp(entry->d_name, "irq") != 0 &&
	       strcmp(entry->d_name, "bus") != 0;
}

/* The directories of drivers and subsystems, such as /proc/pressure, stay writable. */
static void bind_writable_proc_directories(void)
{
	struct mount_attr writable = { .attr_clr = MOUNT_ATTR_RDONLY };
	DIR *proc = opendir("/proc");
	char path[PATH_MAX];

	if (!proc)
		log_fatal("cannot list /proc: %s", describe_error(errno));
	for (const struct dirent *entry; (entry = readdir(proc));) {
		snprintf(path, sizeof(path), "/proc/%s", entry->d_name);
		if (is_writable_proc_directory(entry) && bind_path(path, path))
			check_mount(mount_setattr(AT_FDCWD, path, 0, &writable, sizeof(writable)),
				    path);
	}
	closedir(proc);
}

int finish_guest_mounts(void)
{
	int writable_proc = open_tree(AT_FDCWD, "/proc", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

	check_mount(writable_proc, "/proc");
	make_proc_mounts_read_only();
	bind_writable_proc_directories();
	if (access("/proc/bus", F_OK) == 0) /* it lists every PCI function */
		mount_filesystem("tmpfs", "/proc/bus", RESTRICTED_FLAGS | MS_RDONLY, "mode=555");

	/* A working directory under one of the new mounts would still show the files beneath it. */
	if (chdir(working_directory) < 0 && errno != EACCES)
		check_or_exit(chdir("/"), "change directory");
	return writable_proc;
}

/* The cover is a read-only file in proc, which the volume monitor leaves mounted. */
void hide_file_from_guest(const char *path)
{
	if (bind_path("/proc/version", path))
		set_mount_attributes(path, MOUNT_ATTR_RDONLY);
}
