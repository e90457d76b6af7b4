/* SPDX-License-Identifier: MIT */
/*
 * Guest memory that the device can reach: the interface to the rest of the mini-sandbox.
 * memory/shadow.h explains how private memory is registered.
 */
#ifndef GUEST_MEMORY_H
#define GUEST_MEMORY_H

#include "../ptrace/task.h"
#include "address_space.h"

/* memory_syscalls.c, for the tracer */

bool is_memory_syscall(const struct syscall *call);

/* Returns true and sets `result` if it has run the task's call, or false if the kernel should. */
bool handle_memory_syscall(struct task *task, int64_t *result);

/* async_io.c, for the tracer */

/* Call this at the exit of each traced system call. */
void aio_finish_submission(struct task *task);

/* device_mapping.c */

/* The library's map, replace_mapping and release_mapping callbacks. The cookie is a backing. */
int memory_map_device(void *task, int host_fd, const struct rdmaproxy_mapping *mapping);
void memory_replace_mapping(void *opaque, void *cookie);
void memory_release_mapping(void *opaque, void *cookie);

/* For the tracer: replaces revoked mappings through a task that is returning to user mode. */
void memory_replace_revoked(struct task *task);

/* guest_pin.c */

/* The library's pin and unpin callbacks. */
int memory_pin(void *task, uint64_t address, uint64_t length, uint32_t access,
	       struct rdmaproxy_pin *pin, void **token);
void memory_unpin(void *opaque, void *token);

/* For the thread that handled the task's verb: makes deregistered stack pages private again. */
void memory_restore_unpinned_stack(struct task *task);

#endif
