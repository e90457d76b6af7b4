/* SPDX-License-Identifier: MIT */
/*
 * The pipeline of every uverbs request: decode, check, translate, forward, reply, commit. It knows
 * no particular verb: what differs between verbs is in their specs and hooks.
 */
#include "uverbs/uverbs_request.h"

static NOINLINE int check_payload(struct rdmaproxy_call *call, struct arg *payload)
{
	const struct rdmaproxy_payload *layout = call->extension->payloads;
	const uint32_t length = payload ? payload->length : 0;
	int error;

	if (!layout)
		return rdmaproxy__check_unknown_bytes(call, payload, 0);
	while (layout->name && layout->when && !layout->when(call))
		layout++;
	if (!layout->name)
		return rdmaproxy__refuse(call, -EINVAL, "the driver's payload matches no layout");
	if (layout->needs && (error = rdmaproxy_call_need(call, layout->needs)))
		return error;
	if (length < layout->min_size)
		return rdmaproxy__refuse_field(call, layout->name, -EINVAL,
					       "the driver's payload is too short: length %u, "
					       "expected at least %u",
					       length, layout->min_size);
	if (!payload)
		return 0;
	payload->fields = layout->fields;
	error = rdmaproxy__check_unknown_bytes(call, payload, layout->size);
	return error ? error : rdmaproxy__check_args(call, payload, 1);
}

/* The core's specs and hook run first, since their params select the layout of the payload. */
static int check_request(struct uverbs_request *request)
{
	const struct rdmaproxy_method *method = request->method;
	struct rdmaproxy_call *call = &request->call;
	int error = method->needs ? rdmaproxy_call_need(call, method->needs) : 0;

	if (!error)
		error = rdmaproxy__check_args(call, call->args, call->arg_count);
	if (!error && method->check)
		error = method->check(call);
	request->needs_cleanup = !error && method->cleanup;
	if (!error && (request->payload || call->extension->payloads))
		error = check_payload(call, request->payload);
	if (!error && call->extension->check)
		error = call->extension->check(call);
	if (!error && call->new_file_field)
		error = rdmaproxy__alloc_event_file(request->file, call->new_file_field->type,
						    &request->new_event_file, &call->reason);
	return error;
}

/* Linux reports a missing verb or context before any other error, and clients depend on that. */
COLD static int get_refusal_errno(struct uverbs_request *request, int error)
{
	struct rdmaproxy_call *call = &request->call;
	int absent_errno;

	if (!request->method || !rdmaproxy__is_refused(call) || request->is_revoked ||
	    call->needs_retry || error == RDMAPROXY_RETRY)
		return error;
	absent_errno = rdmaproxy__probe_method(request);
	if (absent_errno)
		return rdmaproxy__refuse_field(call, NULL, absent_errno,
					       "the host's driver lacks it");
	if (error == -ENOENT && !request->file->has_context &&
	    rdmaproxy__find_attr_by_kind(request->method, RDMAPROXY_CREATE))
		return -EINVAL;
	return error;
}

static NOINLINE int prepare_reply(struct uverbs_request *request)
{
	struct rdmaproxy_call *call = &request->call;
	struct rdmaproxy_span attrs = { .guest = request->guest_attrs_address };
	uint32_t flags = call->operation == RDMAPROXY_CREATE ? RDMAPROXY_REPLY_UNDOABLE : 0;

	if (request->new_event_file)
		flags |= RDMAPROXY_REPLY_UNDOABLE | RDMAPROXY_REPLY_INSTALLS_FILE;
	if (request->guest_attrs && call->arg_count)
		attrs.length =
			(call->args[call->arg_count - 1].index + 1) * sizeof(*request->guest_attrs);
	return rdmaproxy__prepare_reply(call, attrs, flags);
}

/* A revoked device, like a removed one, accepts a destroy and reports the delivered events. */
COLD static int emulate_destroy(struct rdmaproxy_call *call)
{
	for (struct arg *arg = call->args; arg < call->args + call->arg_count; arg++) {
		arg->is_written = arg->spec->form == RDMAPROXY_ATTR_OUT && arg->fields;
		FOR_EACH_SPEC(struct rdmaproxy_field, field, arg->fields)
			if (field->param == RDMAPROXY_PARAM_EVENTS)
				memcpy(arg->bytes + field->offset, &call->target->size,
				       field->size);
	}
	return 0;
}

static bool needs_preparation(const struct rdmaproxy_call *call)
{
	return call->target->dependent_type || call->file->device->driver.prepare_destroy;
}

static int forward_to_host(struct uverbs_request *request)
{
	struct rdmaproxy_call *call = &request->call;
	int error;

	if (UNLIKELY(request->is_revoked))
		return emulate_destroy(call);
	if (call->operation == RDMAPROXY_DESTROY && needs_preparation(call) &&
	    (error = rdmaproxy__prepare_destroy(request->file, call->target)))
		return error;
	return request->method->forward ? request->method->forward(call) : forward_request(request);
}

/* Like the kernel, marks an ioctl's written outputs and stores a new handle or descriptor in its
 * attr. */
static ALWAYS_INLINE int send_reply(struct uverbs_request *request, bool succeeded)
{
	struct rdmaproxy_call *call = &request->call;
	struct ib_uverbs_attr *attrs = request->guest_attrs;
	const uint8_t span_count = call->span_count;
	size_t first = SIZE_MAX;
	size_t end = 0;

	FOR_EACH_BIT(i, request->outputs) {
		const struct arg *arg = &call->args[i];

		if (arg->is_written)
			rdmaproxy__add_span(call, arg->guest_address, arg->bytes, arg->length);
		if (attrs && arg->is_written)
			attrs[arg->index].flags |= UVERBS_ATTR_F_VALID_OUTPUT;
		else if (attrs && succeeded && arg->spec->form == RDMAPROXY_ATTR_WORD)
			attrs[arg->index].data = request->host_attrs[i].data;
		else
			continue;
		first = MIN(first, arg->index);
		end = arg->index + 1;
	}
	if (end)
		rdmaproxy__add_span(call, request->guest_attrs_address + first * sizeof(*attrs),
				    &attrs[first], (end - first) * sizeof(*attrs));
	return rdmaproxy__copy_out_spans(call, span_count);
}

static void store_new_descriptor(const struct rdmaproxy_call *call, int64_t fd)
{
	if (call->new_file_field)
		store_integer(call->new_file, call->new_file_field->size, fd);
}

/*
 * Takes ownership of the host's new descriptor and, unless the request has failed with `error`,
 * gives the guest one. That cannot be taken back, so a first reply proves that the second will
 * succeed.
 */
static NOINLINE int deliver_event_file(struct uverbs_request *request, int error)
{
	struct rdmaproxy_call *call = &request->call;
	const int32_t host_fd = (int32_t)load_integer(call->new_file, call->new_file_field->size);
	int result = host_fd < 0 ? -EBADF
				 : rdmaproxy__register_event_file(request->new_event_file, host_fd);

	store_new_descriptor(call, -1);
	if (error)
		return error;
	if (result)
		return rdmaproxy__refuse(call, result, "the event file cannot be set up");
	result = send_reply(request, true);
	if (result)
		return result;
	result = call->proxy->callbacks.install_file(call->task, request->new_event_file);
	if (result < 0)
		return rdmaproxy__refuse(call, result, "the guest cannot be given a descriptor");
	request->new_event_file = NULL;
	store_new_descriptor(call, result);
	if (call->is_traced)
		rdmaproxy__trace_number(call, "fd", result);
	return 0;
}

/* Returns false if the host keeps the object, which must then be committed for the teardown. */
COLD static bool undo_create(struct uverbs_request *request)
{
	struct rdmaproxy_call *call = &request->call;

	if (rdmaproxy__send_destroy(request->file, call->target->type, call->target->handle,
				    &(uint64_t){ 0 }) == 0)
		return true;
	if (call->target_slot)
		return false;
	rdmaproxy__leak_ranges(call->proxy, call->pins);
	call->pins = NULL;
	return true;
}

/* The host has succeeded, so the object table must follow even if the reply fails. */
static int complete_request(struct uverbs_request *request)
{
	struct rdmaproxy_call *call = &request->call;
	int error = call->operation == RDMAPROXY_CREATE ? rdmaproxy__reserve_new_handle(call) : 0;

	FOR_EACH_BIT(i, request->outputs)
		if (call->args[i].fields && call->args[i].is_written && !error)
			error = rdmaproxy__parse_output(call, &call->args[i]);
	if (call->extension->done)
		call->extension->done(call);
	if (request->method->done)
		request->method->done(call);
	if (!error)
		error = call->override_errno;
	if (request->new_event_file)
		error = deliver_event_file(request, error);
	if (!error)
		error = send_reply(request, true);
	if (call->operation &&
	    (!error || call->operation != RDMAPROXY_CREATE || !undo_create(request)))
		rdmaproxy__commit_call(call);
	return error;
}

/* Runs every step after the decode. *host_succeeded is set if the host carried out the request. */
static int execute_request(struct uverbs_request *request, bool *host_succeeded)
{
	struct rdmaproxy_call *call = &request->call;
	int error;

	if ((call->span_count && (error = rdmaproxy__copy_in_args(call))) ||
	    (error = check_request(request)) ||
	    ((call->address_count || call->identity_count) &&
	     (error = rdmaproxy__translate_fields(call))) ||
	    ((call->needs_retry || call->proxy->callbacks.prepare_reply) &&
	     (error = prepare_reply(request))))
		return get_refusal_errno(request, error);

	error = forward_to_host(request);
	if (call->pins)
		rdmaproxy__unmap_transient_mirrors(call->proxy, call->pins);
	call->starts_results = true;
	*host_succeeded = !error;
	if (!error)
		return complete_request(request);

	/* A failure can have outputs too, such as a firmware status, but no host descriptor. */
	store_new_descriptor(call, -1);
	send_reply(request, false);
	return error;
}

static inline int begin_request(struct uverbs_request *request, struct uverbs_file *file,
				void *task)
{
	const enum uverbs_state state = rdmaproxy__enter_file(file);

	memset(request, 0, offsetof(struct uverbs_request, guest_attrs_address));
	request->file = file;
	request->is_revoked = state != UVERBS_OPEN;
	rdmaproxy__begin_call(&request->call, &file->base, &file->table, task);
	if (UNLIKELY(state == UVERBS_DRAINING))
		return rdmaproxy__refuse(&request->call, -EIO, REASON_REVOKED);
	return 0;
}

/* Executes a request unless its decode failed, and ends it. A success returns `success_result`. */
static int64_t finish_request(struct uverbs_request *request, int decode_error,
			      int64_t success_result)
{
	bool host_succeeded = false;
	int64_t result = decode_error ? get_refusal_errno(request, decode_error)
				      : execute_request(request, &host_succeeded);

	if (request->needs_cleanup)
		request->method->cleanup(&request->call, host_succeeded);
	if (request->new_event_file)
		rdmaproxy_close(request->new_event_file);
	result = rdmaproxy__end_call(&request->call, result ? result : success_result);
	rdmaproxy__leave_file(request->file, UNLIKELY(result == RDMAPROXY_RETRY)
						     ? UNCOUNTED_CALL
						     : request->call.statistics_type);
	return result;
}

int rdmaproxy__handle_uverbs_ioctl(struct rdmaproxy_file *base, void *task, uint64_t address)
{
	struct uverbs_request request;
	int error = begin_request(&request, to_uverbs_file(base), task);

	if (!error)
		error = rdmaproxy__decode_ioctl(&request, address);
	return (int)finish_request(&request, error, 0);
}

int64_t rdmaproxy__handle_uverbs_write(struct rdmaproxy_file *base, void *task, uint64_t address,
				       uint64_t length)
{
	struct uverbs_request request;
	int error = begin_request(&request, to_uverbs_file(base), task);

	if (!error)
		error = rdmaproxy__decode_write(&request, address, length);
	return finish_request(&request, error, (int64_t)length);
}
