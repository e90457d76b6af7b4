/* SPDX-License-Identifier: MIT */
/* Passes the guest's trapped system calls to the library, and returns their results. */
#ifndef SYSCALLS_H
#define SYSCALLS_H

#include "netlink_socket.h"
#include "proxy_fd.h"

/* callbacks.c */

extern const struct rdmaproxy_callbacks callbacks;

/* inode_table.c: the library's identify_fd and release_inode callbacks */

int hold_inode(void *task, int32_t fd, uint64_t identity[2]);
void release_inode(void *opaque, const uint64_t identity[2]);

/* notify_listener.c */

void listener_start(int fd);

/* seccomp_trap.c */

/* For the tracer: handles the system call of a task in a seccomp stop, and resumes the task. */
void dispatch_seccomp_trap(struct task *task);

/* worker_request.c */

/* For the tracer: runs `handler` on a worker, then resumes the task. `proxy_fd` may be NULL. */
void request_start(struct task *task, const struct proxy_fd *proxy_fd,
		   int64_t (*handler)(struct task *task));

/* For the tracer: resumes the task with `result` once the releases that it caused are complete. */
void request_return_after_releases(struct task *task, int64_t result);

/* After a call into the library on the proxy fd with this inode, or 0: applies its side effects. */
void request_update_state(struct task *task, uint64_t inode);

/* For the thread that handled a verb: returns `result` to the task, and drops the reference. */
void request_finish(struct task *task, int64_t result);
bool has_running_requests(void);

/* device_syscalls.c */

/* For other threads: the task with this id in the guest is looking up `node`. */
void device_expect_open(pid_t guest_tid, const struct rdmaproxy_node *node);

/* At that task's next stop. Returns whether it was opening the node, which a worker now does. */
bool device_finish_open(struct task *task);

/*
 * For the tracer. Soft-RoCE writes a doorbell for each send. That never sleeps, and costs less than
 * two thread switches. Returns whether the task's call was such a write, and is now complete.
 */
bool device_try_doorbell_write(struct task *task, const struct proxy_fd *proxy_fd);

int64_t handle_read_write(struct task *task);
int64_t handle_device_mmap(struct task *task);

#endif
