/* SPDX-License-Identifier: MIT */
/* A thread of the guest. It is also the `task` that the library passes to the callbacks. */
#ifndef TASK_H
#define TASK_H

#include "registers.h"
#include "restart.h"

#include <semaphore.h>
#include <sys/queue.h>
#include <sys/uio.h>

struct task;

enum task_state {
	TASK_RUNNING,
	TASK_STOPPED,    /* in a ptrace stop whose job is queued */
	TASK_IN_HANDLER, /* in a ptrace stop, while the supervisor handles its call */
};

/* Work that only the tracer thread may do. */
struct tracer_job {
	TAILQ_ENTRY(tracer_job) link;
	struct task *task;
	void (*run)(void *argument);
	void *argument;
	sem_t *done; /* posted after `run`, unless NULL */
};

/* The task's current call into the library. */
struct proxy_request {
	int64_t (*handler)(struct task *task);
	struct rdmaproxy_file *file;
	uint64_t inode;
	bool may_block;
	struct rdmaproxy_span prefetched; /* guest bytes that have been read already */
	struct rdmaproxy_node node;       /* for open() */
	int open_flags;
	uint64_t release_serial; /* of the last release before the call was trapped */
	uint64_t mapped_address; /* for mmap() */
	int64_t result;
	struct tracer_job completion_job;
};

struct task {
	/* For any thread that holds a reference. */
	atomic_uint references;
	pid_t tid, tgid;
	uint64_t id;
	struct address_space *space;
	atomic_bool dead;
	_Atomic pid_t guest_tid;
	_Atomic uint64_t intercept_mask; /* INTERCEPT_* */

	/* Set while the task waits for a notification response. Whoever clears it must respond. */
	atomic_bool notification_pending;
	uint64_t notification_id;

	/* The descriptor that the task's next notification installs, plus one; or 0. */
	atomic_int addfd_source;
	uint32_t addfd_flags;

	/* The descriptor of its last verb, under the lock of proxy_fd.c. */
	struct {
		int fd;
		uint64_t generation;
		struct rdmaproxy_file *file;
	} fd_cache;

	/* For the thread that handles its call. */
	struct syscall call;
	struct proxy_request request;

	/* The remaining members belong to the tracer. */
	LIST_ENTRY(task) link;
	struct tracer_job event_job; /* handles its stop or its exit */
	enum task_state state;
	int status;                         /* the wait status of its last stop */
	bool interrupt_requested;           /* PTRACE_INTERRUPT was sent since then */
	bool wakeup_pending;                /* the interrupt would end its next sleep at once */
	bool unstoppable;                   /* it waits in vfork, or is a zombie leader */
	bool cannot_open_files;             /* it will stop or exit before it can open a file */
	uint64_t pending_intercept_mask;    /* to add before its next system call */
	struct rdmaproxy_node opening_node; /* that it has looked up; the name is empty if none */
	struct restart_state restart;
	struct aio_submission *aio_submission; /* while it is in io_submit() */

	/* While it is TASK_IN_HANDLER. */
	struct regs regs;
	uint64_t syscall_address;
	bool at_entry;          /* its own call has not run yet */
	bool is_injecting;      /* all its signals are blocked, and `signal_mask` is its own mask */
	bool stop_after_resume; /* it must report another stop before it returns to user mode */
	uint64_t signal_mask;
	bool is_forking;           /* in a fork() that its handler runs */
	struct task *forked_child; /* a reference to the child of that fork() */
};

LIST_HEAD(task_list, task);

/* The tasks that have not exited, for the tracer. */
extern struct task_list tasks;

/* task.c */

/* For the tracer. task_remove() marks the task dead; references to it stay valid. */
struct task *task_add(pid_t tid);
void task_remove(struct task *task);

/* task_find() is for the tracer, and takes no reference. task_get() takes one. */
struct task *task_find(pid_t tid);
struct task *task_get(pid_t tid);
void task_put(struct task *task);

/* For the tracer: the task whose id in the guest's PID namespace is `guest_tid`, or NULL. */
struct task *task_find_by_guest_tid(pid_t guest_tid);
pid_t task_get_guest_tid(struct task *task);

/* For the tracer: makes the task stop before it next returns to user mode. */
void task_interrupt(struct task *task);

void send_notification_response(uint64_t notification_id, int64_t result);

/* The last number on a line of /proc/TID/status, such as "Tgid:", or 0. */
uint64_t task_read_status_field(pid_t tid, const char *label, int base);
bool task_is_zombie(const struct task *task);
bool task_is_exiting(const struct task *task);

/* Returns whether the task is asleep in the kernel. `number` is -1 outside a system call. */
bool task_get_blocking_syscall(const struct task *task, int64_t *number);

/* Logs "cannot ACTION", with the resource limit that explains the task's failed system call. */
void log_resource_failure(const struct task *task, const char *action, int error);

/* Returns a duplicate of one of the task's descriptors. */
int task_import_fd(const struct task *task, int fd);

/* The inode behind one of the task's descriptors. This makes no request to its file system. */
struct inode_identity {
	dev_t device;
	uint64_t inode;
};
int task_identify_fd(const struct task *task, int fd, struct inode_identity *identity);

/* The same, and returns an O_PATH descriptor that keeps the inode allocated. */
int task_open_fd_path(const struct task *task, int fd, struct inode_identity *identity);

/* guest_copy.c */

enum copy_direction {
	FROM_GUEST,
	TO_GUEST
};

/* These wait while the task's pages are migrated. They copy everything or fail with -EFAULT. */
int copy_spans(struct task *task, enum copy_direction direction, const struct rdmaproxy_span *spans,
	       size_t count);
int copy_from_guest(struct task *task, void *data, uint64_t address, size_t length);
int copy_to_guest(struct task *task, uint64_t address, const void *data, size_t length);

/* Reads element `index` of a guest's array of struct iovec. */
int copy_iovec_from_guest(struct task *task, uint64_t array, uint64_t index, struct iovec *vector);

/* For a worker that copies on behalf of the handler that holds the write lock. */
int copy_unlocked(struct task *task, enum copy_direction direction, uint64_t address, void *data,
		  size_t length);

#endif
