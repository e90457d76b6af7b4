/* SPDX-License-Identifier: MIT */
/*
 * Computes the call that transfers the remainder of a short count. The tracer cannot tell whether
 * its stop caused the short count, so each rule mirrors the kernel's condition for continuing.
 */
#include "file_properties.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/aio_abi.h>
#include <stddef.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

enum {
	RED_ZONE_SIZE = 128,
	STACK_ALIGNMENT = 16,
	TERMINAL_CHUNK_SIZE = 64, /* iterate_tty_read() waits for at most this many bytes */
};

/* One read, write or message, of which `done` bytes have been transferred. */
struct byte_transfer {
	int fd;
	bool is_write;
	uint32_t flags; /* MSG_* */
	uint64_t done, length;
	struct iovec buffer;   /* the unused part of the buffer that contains byte `done` */
	struct msghdr message; /* of sendmsg() or recvmsg(); otherwise zero */
};

/* The arguments that a step passes by reference. */
struct step_scratch {
	struct msghdr message;
	struct iovec buffer;
};

/* Returns MAX_RW_COUNT, at which the kernel truncates a transfer. */
static uint64_t get_max_transfer_size(void)
{
	return round_down(INT_MAX, sandbox.page_size);
}

/* Returns an address below the stack's red zone, where a signal frame would go. */
static uint64_t get_scratch_address(const struct task *task)
{
	struct __ptrace_syscall_info info = { 0 };

	ptrace(PTRACE_GET_SYSCALL_INFO, task->tid, sizeof(info), &info);
	return round_down(info.stack_pointer - RED_ZONE_SIZE - sizeof(struct step_scratch),
			  STACK_ALIGNMENT);
}

/* Returns the guest address of a copy of `message`, with `buffer` as its only element, or 0. */
static uint64_t write_scratch(struct task *task, struct msghdr message, struct iovec buffer)
{
	uint64_t address = get_scratch_address(task);

	message.msg_iov = (void *)(uintptr_t)(address + offsetof(struct step_scratch, buffer));
	message.msg_iovlen = 1;
	if (copy_to_guest(task, address, &(struct step_scratch){ message, buffer },
			  sizeof(struct step_scratch)) == 0)
		return address;
	log_ratelimited("cannot restart a call of thread %d: its stack is full", task->tid);
	return 0;
}

/* Sets the length and buffer of `transfer`. Returns whether any bytes remain. */
static bool select_buffer(struct byte_transfer *transfer, const struct iovec *vector, size_t count)
{
	const uint64_t max_size = get_max_transfer_size();

	for (size_t i = 0; i < count; i++) {
		uint64_t start = transfer->length;

		transfer->length += MIN(vector[i].iov_len, max_size - start);
		if (start <= transfer->done && transfer->done < transfer->length)
			transfer->buffer = (struct iovec){ (char *)vector[i].iov_base +
								   (transfer->done - start),
							   transfer->length - transfer->done };
	}
	return transfer->done < transfer->length;
}

static bool select_from_vector(struct task *task, struct byte_transfer *transfer, uint64_t address,
			       uint64_t count)
{
	struct iovec vector[IOV_MAX];

	return count <= IOV_MAX &&
	       copy_from_guest(task, vector, address, count * sizeof(*vector)) == 0 &&
	       select_buffer(transfer, vector, count);
}

static bool select_from_message(struct task *task, struct byte_transfer *transfer, uint64_t address)
{
	struct msghdr *message = &transfer->message;

	return copy_from_guest(task, message, address, sizeof(*message)) == 0 &&
	       select_from_vector(task, transfer, (uintptr_t)message->msg_iov, message->msg_iovlen);
}

/* Sets a step of the form number(fd, buffer, length, flags). */
static bool set_buffer_step(struct continuation *continuation, const struct byte_transfer *transfer,
			    int64_t number, uint32_t flags)
{
	continuation->step =
		(struct syscall){ number,
				  { (uint64_t)transfer->fd, (uintptr_t)transfer->buffer.iov_base,
				    transfer->buffer.iov_len, flags } };
	continuation->step_length = (int64_t)transfer->buffer.iov_len;
	return true;
}

/* Shortens the buffer to end at byte `min_size`. Returns false if that has been reached. */
static bool limit_to_min_size(struct byte_transfer *transfer, uint64_t min_size)
{
	if (transfer->done >= min_size)
		return false;
	transfer->buffer.iov_len = MIN(transfer->buffer.iov_len, min_size - transfer->done);
	return true;
}

static bool prepare_stream_receive(struct task *task, struct continuation *continuation,
				   struct byte_transfer *transfer,
				   const struct file_properties *file)
{
	uint64_t min_size = transfer->flags & MSG_WAITALL ? transfer->length : file->min_read_size;
	struct msghdr message = { .msg_control = transfer->message.msg_control,
				  .msg_controllen = continuation->entry.control_size };

	if ((transfer->flags & (MSG_OOB | MSG_ERRQUEUE)) || file->has_urgent_data)
		return false;
	/* unix_stream_read_generic() returns at ancillary data, and does not wait in a peek. */
	if (file->is_unix &&
	    ((transfer->flags & MSG_PEEK) || transfer->message.msg_controllen ||
	     (transfer->message.msg_flags & MSG_CTRUNC) ||
	     (message.msg_control && continuation->entry.call.number != SYS_recvmsg)))
		return false;
	if ((transfer->flags & MSG_PEEK) && !file->has_peek_offset) {
		continuation->step_kind = STEP_REPEAT;
		return transfer->done < min_size &&
		       (continuation->step_count == 0 || !file->is_shut_down);
	}

	/* After SO_RCVLOWAT bytes, the original call would also return whatever else is queued. */
	bool must_wait = limit_to_min_size(transfer, min_size);
	if (!must_wait && continuation->step_count == 0)
		return false;
	uint32_t flags = transfer->flags | (must_wait ? MSG_WAITALL : MSG_DONTWAIT);
	set_buffer_step(continuation, transfer, SYS_recvfrom, flags);
	if (!message.msg_controllen)
		return true;

	uint64_t scratch = write_scratch(task, message, transfer->buffer);
	continuation->step =
		(struct syscall){ SYS_recvmsg, { (uint64_t)transfer->fd, scratch, flags } };
	return scratch != 0;
}

/* pwritev2() is repeated as such, to keep its RWF_* flags. */
static bool prepare_file_write(struct task *task, struct continuation *continuation,
			       const struct byte_transfer *transfer)
{
	set_buffer_step(continuation, transfer, SYS_write, 0);
	if (continuation->call.number != SYS_pwritev2)
		return true;

	uint64_t scratch = write_scratch(task, (struct msghdr){ 0 }, transfer->buffer);
	continuation->step = continuation->call;
	continuation->step.args[1] = scratch + offsetof(struct step_scratch, buffer);
	continuation->step.args[2] = 1;
	return scratch != 0;
}

static bool prepare_byte_transfer(struct task *task, struct continuation *continuation,
				  struct byte_transfer *transfer)
{
	const struct file_properties file = get_file_properties(task, transfer->fd);
	bool may_block = !file.is_nonblocking && !(transfer->flags & MSG_DONTWAIT);

	switch (file.class) {
	case FILE_CLASS_SOCKET:
		if (!file.is_stream || !may_block)
			return false;
		if (!transfer->is_write)
			return prepare_stream_receive(task, continuation, transfer, &file);
		/* The first part has connected, and has used the call's one zerocopy id. */
		return set_buffer_step(continuation, transfer, SYS_sendto,
				       (transfer->flags & ~(MSG_FASTOPEN | MSG_ZEROCOPY)) |
					       MSG_NOSIGNAL);
	case FILE_CLASS_PIPE:
		return transfer->is_write && may_block &&
		       prepare_file_write(task, continuation, transfer);
	case FILE_CLASS_TERMINAL:
		if (transfer->is_write)
			return prepare_file_write(task, continuation, transfer);
		return may_block &&
		       limit_to_min_size(transfer, MIN(file.min_read_size, TERMINAL_CHUNK_SIZE)) &&
		       set_buffer_step(continuation, transfer, SYS_read, 0);
	case FILE_CLASS_MEMORY_DEVICE:
		return set_buffer_step(continuation, transfer,
				       transfer->is_write ? SYS_write : SYS_read, 0);
	default:
		return false;
	}
}

static bool prepare_read_or_write(struct task *task, struct continuation *continuation,
				  bool is_write)
{
	const uint64_t *args = continuation->call.args;
	const struct iovec buffer = { (void *)(uintptr_t)args[1], args[2] };
	struct byte_transfer transfer = { .fd = (int)args[0],
					  .is_write = is_write,
					  .done = (uint64_t)continuation->result };
	bool has_remainder;

	switch (continuation->call.number) {
	case SYS_sendmsg:
	case SYS_recvmsg:
		transfer.flags = (uint32_t)args[2];
		has_remainder = select_from_message(task, &transfer, args[1]);
		break;
	case SYS_sendto:
	case SYS_recvfrom:
		transfer.flags = (uint32_t)args[3];
		has_remainder = select_buffer(&transfer, &buffer, 1);
		break;
	case SYS_preadv2:
	case SYS_pwritev2:
		transfer.flags = args[5] & RWF_NOWAIT ? MSG_DONTWAIT : 0;
		has_remainder = select_from_vector(task, &transfer, args[1], args[2]);
		break;
	case SYS_readv:
	case SYS_writev:
	case SYS_preadv:
	case SYS_pwritev:
		has_remainder = select_from_vector(task, &transfer, args[1], args[2]);
		break;
	default:
		has_remainder = select_buffer(&transfer, &buffer, 1);
	}
	return has_remainder && prepare_byte_transfer(task, continuation, &transfer);
}

/* Subtracts the result so far from the step's count argument. Returns whether any is left. */
static bool reduce_count(struct continuation *continuation, size_t index, uint64_t max_count)
{
	uint64_t count = MIN(continuation->call.args[index], max_count);

	continuation->step_length = (int64_t)count - continuation->result;
	continuation->step.args[index] = (uint64_t)continuation->step_length;
	return continuation->step_length > 0;
}

static uint64_t get_last_message_address(const struct continuation *continuation)
{
	return continuation->call.args[1] +
	       (uint64_t)(continuation->result - 1) * sizeof(struct mmsghdr);
}

/* On a stream socket, the last message that a batch has counted can itself be short. */
static bool prepare_batch_message(struct task *task, struct continuation *continuation)
{
	const uint64_t *args = continuation->call.args;
	uint64_t address = get_last_message_address(continuation);
	struct byte_transfer transfer = { .fd = (int)args[0],
					  .is_write = continuation->call.number == SYS_sendmmsg,
					  .flags = (uint32_t)args[3] & ~MSG_WAITFORONE };
	uint32_t done;

	if (copy_from_guest(task, &done, address + offsetof(struct mmsghdr, msg_len),
			    sizeof(done)) < 0)
		return false;
	transfer.done = done;
	if (!transfer.is_write && (!done || (args[3] & (MSG_WAITALL | MSG_PEEK)) != MSG_WAITALL ||
				   ((args[3] & MSG_WAITFORONE) && continuation->result > 1)))
		return false;
	return select_from_message(task, &transfer, address) &&
	       prepare_byte_transfer(task, continuation, &transfer);
}

/* Stores the remaining time, at least 1 ns, in the timeout argument of recvmmsg(). */
static void update_batch_timeout(struct task *task, const struct continuation *continuation)
{
	int64_t remaining = MAX(continuation->entry.batch_deadline - get_monotonic_time(), 1);
	const struct timespec timeout = { remaining / NSEC_PER_SEC, remaining % NSEC_PER_SEC };

	if (continuation->entry.batch_deadline)
		copy_to_guest(task, continuation->call.args[4], &timeout, sizeof(timeout));
}

/*
 * do_recvmmsg() leaves the error that ended the batch in sk_err, even ERESTARTSYS. Clears that, and
 * returns false if it was a real error.
 */
static bool clear_batch_interruption(struct task *task, int fd)
{
	int error = consume_socket_error(task, fd);

	if (!error || error == EINTR || error == ERESTARTSYS)
		return true;
	defer_socket_error(task, fd, error);
	return false;
}

static bool prepare_batch(struct task *task, struct continuation *continuation)
{
	const uint64_t *args = continuation->call.args;
	bool is_send = continuation->call.number == SYS_sendmmsg;

	if ((args[3] & MSG_DONTWAIT) || get_file_properties(task, (int)args[0]).is_nonblocking)
		return false;
	if (!is_send && continuation->result < (uint32_t)args[2] && !(args[3] & MSG_WAITFORONE) &&
	    !clear_batch_interruption(task, (int)args[0]))
		return false;
	if (prepare_batch_message(task, continuation)) {
		continuation->step_kind = STEP_BATCH_MESSAGE;
		return true;
	}
	continuation->step = continuation->call;
	continuation->step.args[1] += (uint64_t)continuation->result * sizeof(struct mmsghdr);
	if (!reduce_count(continuation, 2, MIN((uint32_t)args[2], is_send ? IOV_MAX : INT_MAX)))
		return false;
	if (!is_send && ((args[3] & (MSG_WAITFORONE | MSG_OOB | MSG_ERRQUEUE)) ||
			 (args[4] && !read_guest_timespec(task, args[4]))))
		return false;
	update_batch_timeout(task, continuation);
	return true;
}

/* Output to a pipe is one operation that is never cut short; other output is a loop. */
static bool prepare_splice(struct task *task, struct continuation *continuation,
			   size_t output_index, size_t count_index)
{
	int output_fd = (int)continuation->call.args[output_index];

	return reduce_count(continuation, count_index, get_max_transfer_size()) &&
	       get_file_properties(task, output_fd).class != FILE_CLASS_PIPE;
}

bool continuation_prepare_step(struct task *task, struct continuation *continuation)
{
	struct syscall *step = &continuation->step;
	uint64_t done = (uint64_t)continuation->result;

	*step = continuation->call;
	continuation->step_length = 0;
	continuation->step_kind = continuation->result < 0 ? STEP_REPEAT : STEP_REMAINDER;
	if (continuation->result < 0) {
		update_batch_timeout(task, continuation);
		return true;
	}

	switch (step->number) {
	case SYS_read:
	case SYS_readv:
	case SYS_pread64:
	case SYS_preadv:
	case SYS_preadv2:
	case SYS_recvfrom:
	case SYS_recvmsg:
		return prepare_read_or_write(task, continuation, false);
	case SYS_write:
	case SYS_writev:
	case SYS_pwrite64:
	case SYS_pwritev:
	case SYS_pwritev2:
	case SYS_sendto:
	case SYS_sendmsg:
		return prepare_read_or_write(task, continuation, true);
	case SYS_recvmmsg:
	case SYS_sendmmsg:
		return prepare_batch(task, continuation);
	case SYS_sendfile:
		return prepare_splice(task, continuation, 0, 3);
	case SYS_copy_file_range:
		return prepare_splice(task, continuation, 2, 4);
	case SYS_splice:
		/* After a partial transfer, splice() does not wait for its input pipe. */
		step->args[5] |= SPLICE_F_NONBLOCK;
		return prepare_splice(task, continuation, 2, 4);
	case SYS_getrandom:
		step->args[0] += done;
		return reduce_count(continuation, 1, get_max_transfer_size());
	case SYS_getdents64:
		step->args[1] += done;
		return reduce_count(continuation, 2, (uint32_t)step->args[2]);
	case SYS_io_getevents:
	case SYS_io_pgetevents:
		step->args[2] -= done;
		step->args[3] += done * sizeof(struct io_event);
		return reduce_count(continuation, 1, INT64_MAX);
	default:
		return false;
	}
}

/* Copies the outputs of a recvmsg() step to the guest's own struct msghdr. */
static void copy_message_outputs(struct task *task, const struct continuation *continuation)
{
	const size_t offset = offsetof(struct msghdr, msg_controllen);
	char outputs[offsetof(struct msghdr, msg_flags) + sizeof(int) -
		     offsetof(struct msghdr, msg_controllen)];

	if (copy_from_guest(task, outputs, continuation->step.args[1] + offset, sizeof(outputs)) ==
	    0)
		copy_to_guest(task, continuation->call.args[1] + offset, outputs, sizeof(outputs));
}

static void add_to_last_message(struct task *task, const struct continuation *continuation,
				uint32_t count)
{
	uint64_t address =
		get_last_message_address(continuation) + offsetof(struct mmsghdr, msg_len);
	uint32_t length;

	if (copy_from_guest(task, &length, address, sizeof(length)) == 0)
		copy_to_guest(task, address, &(uint32_t){ length + count }, sizeof(length));
}

/* After a partial transfer, Linux leaves sk_err for the next call; a failed step has cleared it. */
static bool has_consumed_socket_error(const struct syscall *step, int64_t result)
{
	return (step->number == SYS_sendto || step->number == SYS_recvfrom ||
		step->number == SYS_recvmsg || step->number == SYS_recvmmsg) &&
	       result < 0 && result != -EAGAIN && result != -EPIPE && result != -EFAULT &&
	       result != -EBADF && result != -ENOMEM;
}

void continuation_finish_step(struct task *task, struct continuation *continuation,
			      int64_t step_result)
{
	const struct syscall *step = &continuation->step;

	if (continuation->result > 0)
		continuation->step_count++;
	if (continuation->step_kind == STEP_REPEAT) {
		/* A repeated connect() reports its timeout as EALREADY. */
		bool is_connecting = step->number == SYS_connect && step_result == -EALREADY;

		continuation->result = is_connecting ? -EINPROGRESS : step_result;
		return;
	}
	if (has_consumed_socket_error(step, step_result))
		defer_socket_error(task, (int)step->args[0], (int)-step_result);
	if (step_result <= 0)
		return;
	if (step->number == SYS_recvmsg)
		copy_message_outputs(task, continuation);
	if (continuation->step_kind == STEP_BATCH_MESSAGE)
		add_to_last_message(task, continuation, (uint32_t)step_result);
	else
		continuation->result += step_result;
}
