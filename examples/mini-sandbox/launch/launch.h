/* SPDX-License-Identifier: MIT */
/* Starts the guest, and confines the guest and the supervisor. These exit on failure. */
#ifndef LAUNCH_H
#define LAUNCH_H

#include "../sandbox.h"

#include <signal.h>

/* launch.c */

/* Saves the limits and signal state that the program inherits, then sets the supervisor's own. */
void launch_prepare(const sigset_t *blocked_signals);

/*
 * Starts the init process of the guest's PID namespace, and the volume monitor. Returns its pid.
 * The file at `hidden_path`, unless that is NULL, is covered in the guest.
 */
pid_t launch_init_process(char **command, const char *hidden_path);

/* Returns the next descriptor that the init process sends: /dev/fuse, then the seccomp listener. */
int launch_receive_fd(void);

/* Lets the init process start the program. The tracer must have attached to it. */
void launch_program(void);

/* mounts.c, in the init process */

/* Mounts the FUSE filesystem at a temporary path, and returns its /dev/fuse descriptor. */
int mount_fuse_filesystem(void);

/* Builds /dev, /sys and a writable /proc. The FUSE server must be running. */
void build_guest_mounts(void);

/*
 * Makes the processes' files and the host-wide settings in /proc read-only, and resolves the
 * working directory again. Returns a close-on-exec descriptor of a writable, detached copy of
 * /proc.
 */
int finish_guest_mounts(void);

/* Mounts over the file at `path`, so that the guest can neither use nor replace it. */
void hide_file_from_guest(const char *path);

/* volume_monitor.c */

/* Forks the monitor. It works from end of file on `ready_fd` until the init process exits. */
void start_volume_monitor(pid_t init_pid, int init_pidfd, bool has_user_namespace, int ready_fd);
void stop_volume_monitor(void);

/* privileges.c */

bool has_capability(pid_t tid, int capability);

/* Drops the capabilities that a driver would record in a guest's context, unless in `allow`. */
void drop_raw_capabilities(uint32_t allow);

/* Each drops the privileges that its process no longer needs. It must be single-threaded. */
void confine_supervisor(void);
void confine_guest(void);
void confine_volume_monitor(void);

#endif
