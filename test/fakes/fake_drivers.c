/* SPDX-License-Identifier: MIT */
/*
 * Models the memory that each kernel driver pins, reads or writes through its payloads, with the
 * driver's own formulas and the offsets of its ABI header.
 */
#include "fakes/fake_kernel.h"

#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>

#include <rdmaproxy/driver.h>
#include <rdmaproxy/plugins.h>

/* A little-endian field of the payload. Bytes that the library did not send read as zero. */
#define U16(offset) load_integer(call->request->uhw + (offset), sizeof(uint16_t))
#define U32(offset) load_integer(call->request->uhw + (offset), sizeof(uint32_t))
#define U64(offset) load_integer(call->request->uhw + (offset), sizeof(uint64_t))

#define TRY(step)                       \
	do {                            \
		int result_ = (step);   \
		if (result_ < 0)        \
			return result_; \
	} while (0)

static uint64_t round_up_to_power_of_two(uint64_t number)
{
	uint64_t power = 1;

	while (power < number)
		power *= 2;
	return power;
}

static uint64_t round_up_to_pages(uint64_t size)
{
	return (size + PAGE - 1) / PAGE * PAGE;
}

static int require_payload_size(const struct kernel_call *call, size_t size)
{
	return call->uhw_in.size < size ? -EINVAL : 0;
}

/* Models a handler that copies its whole struct regardless of udata->inlen. */
static int copy_whole_payload(struct kernel_call *call, size_t size)
{
	if (call->uhw_in.size == 0)
		return -EFAULT;
	fake_check_staging(call->uhw_in.data, size);
	memcpy(call->request->uhw, call->uhw_in.data, size);
	return 0;
}

/* Models a handler that writes `size` bytes of response regardless of udata->outlen. */
static void write_whole_response(struct kernel_call *call, size_t size)
{
	uint8_t *const response = call->uhw_out.data;

	if (call->uhw_out.size == 0 || call->uhw_out.size >= size)
		return;
	fake_check_staging(response, size);
	memset(response + call->uhw_out.size, UINT8_MAX, size - call->uhw_out.size);
}

/* Some drivers pin a ring read-only, but the device can still write to it. */
static int pin_ring(struct kernel_call *call, uint64_t address, uint64_t length)
{
	return add_pin(call, address, length, PIN_WRITE | PIN_GUARDED);
}

static int pin_doorbell(struct kernel_call *call, uint64_t address, uint64_t record_size)
{
	fake_require(address < PAGE || address % PAGE + record_size <= PAGE,
		     "a doorbell record runs out of its page");
	return add_pin(call, address, sizeof(uint64_t), PIN_WRITE | PIN_CACHED);
}

/* core/umem.c in Linux 7.2: buffer descriptors, which only some drivers look for. */

enum {
	CQ_BUFFER_VA = 8,
	CQ_BUFFER_LENGTH = 9,
	CQ_BUF_UMEM = 12,
	QP_BUF_UMEM = 15,
	QP_RQ_BUF_UMEM = 16,
	QP_SQ_BUF_UMEM = 17,
	MLX5_QP_DBR_BUF_UMEM = DRIVER_NS + 2,
	MLX5_CQ_DBR_BUF_UMEM = DRIVER_NS + 3,
	BUFFER_IN_DMABUF = 0,
	BUFFER_AT_ADDRESS = 1
};

struct fake_buffer_desc {
	uint32_t type;
	int32_t fd;
	uint32_t flags;
	uint32_t optional_flags;
	uint64_t addr;
	uint64_t length;
};

/* Copies attribute `id` of a method to `value`. Returns false if it is absent. */
static bool read_attr(const struct kernel_call *call, uint16_t id, struct buffer value)
{
	size_t length;
	const void *bytes = call->request->command == NO_COMMAND
				    ? fake_request_get_attr(call->request, id, &length)
				    : NULL;

	if (bytes)
		memcpy(value.data, bytes, MIN(length, value.size));
	return bytes != NULL;
}

/* ib_umem_get_attr_or_va(): `address` and `length` apply if there is no descriptor. */
static int pin_buffer(struct kernel_call *call, uint16_t id, uint64_t address, uint64_t length,
		      bool is_record)
{
	struct fake_buffer_desc desc = { BUFFER_AT_ADDRESS, .addr = address, .length = length };

	read_attr(call, id, BUFFER(desc));
	if (desc.flags || desc.type > BUFFER_AT_ADDRESS || desc.length < length)
		return -EINVAL;
	if (desc.type == BUFFER_AT_ADDRESS)
		return is_record ? pin_doorbell(call, desc.addr, length)
				 : pin_ring(call, desc.addr, desc.length);
	if (desc.fd < 0)
		return -EBADF;

	const struct fake_fd *fd = fake_fd_get(desc.fd);

	fake_require(fd && fd->ops == &dmabuf_ops && fd->guest == call->context->guest,
		     "descriptor %d is not a dma-buf that the embedder gave", desc.fd);
	return 0;
}

/* ib_umem_get_cq_buf_or_va(), which also accepts the older attributes. */
static int pin_cq_buffer(struct kernel_call *call, uint64_t address, uint64_t length)
{
	uint64_t stated_length = 0;
	const bool has_address = read_attr(call, CQ_BUFFER_VA, BUFFER(address));

	if (!read_attr(call, CQ_BUFFER_LENGTH, BUFFER(stated_length)) && !has_address &&
	    !has_value(call, DMABUF))
		return pin_buffer(call, CQ_BUF_UMEM, address, length, false);
	if (has_address == has_value(call, DMABUF) || stated_length < length)
		return -EINVAL;
	return has_address ? pin_ring(call, address, stated_length) : 0;
}

void swap_first_pin(struct kernel_call *call)
{
	struct fake_range old = call->object->pins[0];

	call->object->pins[0] = call->changes.pins[0];
	call->changes.pins[0] = old;
	if (call->object->pin_count == 0) {
		call->object->pin_count = 1;
		call->changes.pin_count = 0;
	}
}

/* sw/rxe/rxe_srq.c */

static int rxe_modify_srq(struct kernel_call *call)
{
	const uint64_t mminfo[2] = { (uint64_t)call->object->number * PAGE, PAGE };

	TRY(require_payload_size(call, sizeof(uint64_t)));
	if (!(call->values[FLAGS] & SRQ_MASK_MAX_WR))
		return 0;
	if (U64(0) == 0)
		return -EFAULT;
	fake_check_staging((void *)(uintptr_t)U64(0), sizeof(mminfo));
	memcpy((void *)(uintptr_t)U64(0), mminfo, sizeof(mminfo));
	return 0;
}

/* hw/mlx5/ */

enum {
	MLX5_SEND_BLOCK = 64,
	MLX5_MAX_SHIFT = 32,
	MLX5_QUERY_HCA_CAP = 0x0100
};

static int mlx5_get_context(struct kernel_call *call)
{
	if (U32(8) & MLX5_IB_ALLOC_UCTX_DEVX)
		require_grant(call, RDMAPROXY_ALLOW_DEVX, "a DEVX context");
	return 0;
}

static int mlx5_pin_cq(struct kernel_call *call, uint64_t entry_size)
{
	if (entry_size != 64 && entry_size != 128)
		return -EINVAL;
	return pin_cq_buffer(call, U64(0),
			     round_up_to_power_of_two(call->values[ENTRIES] + 1) * entry_size);
}

/* The response reports the rounded entry count. */
static void mlx5_set_cq_size(struct kernel_call *call, size_t offset)
{
	uint32_t entries = round_up_to_power_of_two(call->values[ENTRIES] + 1) - 1;
	void *out = (uint8_t *)call->out.data + offset;

	if (call->request->command == NO_COMMAND)
		out = fake_request_get_attr(call->request, UVERBS_ATTR_CREATE_CQ_RESP_CQE, NULL);
	if (out)
		memcpy(out, &entries, sizeof(entries));
	call->object->length = entries;
}

static int mlx5_create_cq(struct kernel_call *call)
{
	write_whole_response(call, sizeof(uint32_t));
	TRY(require_payload_size(call, offsetof(struct mlx5_ib_create_cq, flags)));
	TRY(mlx5_pin_cq(call, U32(16)));
	mlx5_set_cq_size(call, call->request->command == NO_COMMAND
				       ? 0
				       : offsetof(struct ib_uverbs_create_cq_resp, cqe));
	return pin_buffer(call, MLX5_CQ_DBR_BUF_UMEM, U64(8), 8, true);
}

static int mlx5_resize_cq(struct kernel_call *call)
{
	if (round_up_to_power_of_two(call->values[ENTRIES] + 1) != call->object->length + 1) {
		TRY(copy_whole_payload(call, sizeof(struct mlx5_ib_resize_cq)));
		TRY(mlx5_pin_cq(call, U16(8)));
		swap_first_pin(call);
	}
	mlx5_set_cq_size(call, 0);
	return 0;
}

static int mlx5_create_qp(struct kernel_call *call)
{
	bool has_separate_sq =
		call->values[TYPE] == IB_UVERBS_QPT_RAW_PACKET || has_value(call, SOURCE_QPN);

	if (has_value(call, TABLE))
		return require_payload_size(call, sizeof(struct mlx5_ib_create_qp_rss));
	TRY(require_payload_size(call, offsetof(struct mlx5_ib_create_qp, ece_options)));
	if (call->values[TYPE] == IB_UVERBS_QPT_DRIVER && U32(28) & MLX5_QP_FLAG_TYPE_DCT &&
	    !(U32(28) & MLX5_QP_FLAG_TYPE_DCI))
		return 0;
	if (U32(24) >= MLX5_MAX_SHIFT)
		return -EINVAL;

	uint64_t rq_length = U32(20) << U32(24);
	uint64_t sq_length = U32(16) * MLX5_SEND_BLOCK;
	uint64_t first_length = has_separate_sq ? rq_length : rq_length + sq_length;

	if (first_length)
		TRY(pin_buffer(call, has_separate_sq ? QP_RQ_BUF_UMEM : QP_BUF_UMEM, U64(0),
			       first_length, false));
	TRY(pin_buffer(call, MLX5_QP_DBR_BUF_UMEM, U64(8), 8, true));
	return has_separate_sq && sq_length
		       ? pin_buffer(call, QP_SQ_BUF_UMEM, U64(40), sq_length, false)
		       : 0;
}

static int mlx5_create_srq(struct kernel_call *call)
{
	uint64_t entry_size = MAX(32, round_up_to_power_of_two(16 + 16 * call->values[RECV_SGE]));

	TRY(pin_ring(call, U64(0),
		     round_up_to_power_of_two(call->values[RECV_WR] + 1) * entry_size));
	return pin_doorbell(call, U64(8), 8);
}

static int mlx5_create_wq(struct kernel_call *call)
{
	TRY(require_payload_size(
		call, offsetof(struct mlx5_ib_create_wq, single_wqe_log_num_of_strides)));
	if (U64(0) == 0 || U32(16) == 0 || U32(20) >= MLX5_MAX_SHIFT)
		return -EINVAL;
	TRY(pin_ring(call, U64(0), U32(16) << U32(20)));
	return pin_doorbell(call, U64(8), 8);
}

static int mlx5_create_flow(struct kernel_call *call)
{
	if (call->uhw_in.size == 0 || U32(0) == 0)
		return 0;
	if (U32(0) > 1)
		return -EINVAL;
	TRY(copy_whole_payload(call, sizeof(struct mlx5_ib_create_flow) +
					     sizeof(struct mlx5_ib_flow_counters_data)));
	if (U64(8) == 0)
		return U32(16) ? -EFAULT : 0;
	fake_check_staging((void *)(uintptr_t)U64(8),
			   U32(16) * sizeof(struct mlx5_ib_flow_counters_desc));
	return 0;
}

int run_devx_umem(struct kernel_call *call)
{
	return pin_region(call, call->values[ACCESS]);
}

int run_devx_other(struct kernel_call *call)
{
	size_t length;
	const uint8_t *in =
		fake_request_get_attr(call->request, MLX5_IB_ATTR_DEVX_OTHER_CMD_IN, &length);

	if (length < sizeof(uint16_t))
		return -EINVAL;
	if ((in[0] << 8 | in[1]) != MLX5_QUERY_HCA_CAP)
		require_grant(call, RDMAPROXY_ALLOW_DEVX, "a firmware command");
	return 0;
}

/* hw/efa/efa_verbs.c, and the counters of rdma-core 65's provider. */

static int efa_create_cq(struct kernel_call *call)
{
	uint64_t value = 0;

	if (!read_attr(call, CQ_BUF_UMEM, BUFFER(value)) &&
	    !read_attr(call, CQ_BUFFER_LENGTH, BUFFER(value)))
		return 0;
	return pin_cq_buffer(
		call, 0, round_up_to_pages((uint32_t)(U32(4) * U16(8) * call->values[ENTRIES])));
}

int run_create_comp_cntr(struct kernel_call *call)
{
	if (call->context->driver_id != RDMA_DRIVER_EFA)
		return 0;
	TRY(pin_buffer(call, DRIVER_NS, 0, sizeof(uint64_t), true));
	return pin_buffer(call, DRIVER_NS + 1, 0, sizeof(uint64_t), true);
}

/* hw/irdma/verbs.c: a queue's ring is an MR, which the driver finds by its iova. */

static int irdma_reg_mr(struct kernel_call *call)
{
	call->object->is_queue = U16(0) != 0;
	fake_require(!call->object->is_queue ||
			     kernel_pin_is_writable(call->context->guest, &call->changes.pins[0]),
		     "an irdma queue, which the device writes, is pinned for reading");
	return 0;
}

static int irdma_attach_queue_mr(struct kernel_call *call, int error)
{
	const struct kernel_context *context = call->context;

	for (uint32_t handle = 0; handle < context->object_capacity; handle++) {
		struct kernel_object *mr = context->objects[handle];

		if (!mr || !mr->is_queue || mr->iova != U64(0))
			continue;
		if (call->object->queue_mr)
			call->object->queue_mr->queue_count--;
		call->object->queue_mr = mr;
		mr->is_queue = false;
		mr->queue_count++;
		return 0;
	}
	return error;
}

static int irdma_create_cq(struct kernel_call *call)
{
	return irdma_attach_queue_mr(call, -EPROTO);
}

static int irdma_resize_cq(struct kernel_call *call)
{
	if (call->values[ENTRIES] == call->object->length - 1)
		return 0;
	TRY(irdma_attach_queue_mr(call, -ENOMEM));
	call->object->length = call->values[ENTRIES];
	return 0;
}

static int irdma_create_qp(struct kernel_call *call)
{
	return U64(0) ? irdma_attach_queue_mr(call, -ENODATA) : 0;
}

/* hw/mana/ */

enum {
	MANA_CQ_ENTRY = 64,
	MANA_RC_QUEUES = 4,
	MANA_RSS_RESPONSE_SIZE = 520
};

static int mana_create_cq(struct kernel_call *call)
{
	TRY(require_payload_size(call, sizeof(uint64_t)));
	return pin_ring(call, U64(0), call->values[ENTRIES] * MANA_CQ_ENTRY);
}

static int mana_create_wq(struct kernel_call *call)
{
	TRY(require_payload_size(call, 16));
	return pin_ring(call, U64(0), U32(8));
}

static int mana_create_qp(struct kernel_call *call)
{
	write_whole_response(call, has_value(call, TABLE) ? MANA_RSS_RESPONSE_SIZE : 16);
	if (call->values[TYPE] == IB_UVERBS_QPT_RAW_PACKET)
		return has_value(call, TABLE) ? require_payload_size(call, 64)
					      : mana_create_wq(call);
	if (call->values[TYPE] != IB_UVERBS_QPT_RC)
		return -EINVAL;
	TRY(require_payload_size(call, 48));
	for (size_t i = 0; i < MANA_RC_QUEUES; i++)
		TRY(pin_ring(call, U64(8 * i), U32(32 + 4 * i)));
	return 0;
}

/* hw/bnxt_re/ib_verbs.c, for a chip of the P7 generation with a host MSN table. */

enum {
	BNXT_RE_NO_POWER_OF_TWO = 1 << 0,
	BNXT_RE_VARIABLE_WQES = 1 << 1,
	BNXT_RE_MAX_WQES = 65407,
	BNXT_RE_SGES = 6,
	BNXT_RE_RESERVED_WQES = 129
};

static uint64_t bnxt_re_get_depth(const struct kernel_call *call, uint64_t entries,
				  uint64_t reserved_count)
{
	bool is_exact = call->context->negotiated & BNXT_RE_NO_POWER_OF_TWO;

	return MIN(is_exact ? entries + reserved_count
			    : round_up_to_power_of_two(entries + reserved_count),
		   BNXT_RE_MAX_WQES + reserved_count);
}

static int bnxt_re_get_context(struct kernel_call *call)
{
	enum {
		HAS_CHIP = 0x01,
		HAS_MODE = 0x02,
		POWER_OF_TWO_DISABLED = 0x10,
		HAS_MSN_TABLE = 0x40,
		COMP_MASK_INDEX = 6,
		MODE_INDEX = 10
	};
	uint32_t response[12] = { [COMP_MASK_INDEX] = HAS_CHIP | HAS_MSN_TABLE };

	call->context->negotiated = call->uhw_in.size >= sizeof(uint64_t) ? U64(0) : 0;
	if (call->context->negotiated & BNXT_RE_NO_POWER_OF_TWO)
		response[COMP_MASK_INDEX] |= POWER_OF_TWO_DISABLED;
	if (call->context->negotiated & BNXT_RE_VARIABLE_WQES) {
		response[COMP_MASK_INDEX] |= HAS_MODE;
		response[MODE_INDEX] = 1;
	}
	copy_response(call->uhw_out, response, sizeof(response));
	return 0;
}

static int bnxt_re_pin_cq(struct kernel_call *call, size_t payload)
{
	TRY(copy_whole_payload(call, payload));
	return pin_cq_buffer(call, U64(0), 32 * bnxt_re_get_depth(call, call->values[ENTRIES], 1));
}

static int bnxt_re_create_cq(struct kernel_call *call)
{
	return bnxt_re_pin_cq(call, 16);
}

/* The old ring stays pinned, at index 1, until the next poll. */
static int bnxt_re_resize_cq(struct kernel_call *call)
{
	struct kernel_object *cq = call->object;

	if (cq->pin_count > 1)
		return -EBUSY;
	TRY(bnxt_re_pin_cq(call, 8));
	swap_first_pin(call);
	cq->pins[cq->pin_count++] = call->changes.pins[--call->changes.pin_count];
	return 0;
}

static int bnxt_re_poll_cq(struct kernel_call *call)
{
	struct kernel_object *cq = call->object;

	/* ib_uverbs_poll_cq() calls the driver once for each requested completion. */
	if (cq->pin_count > 1 && call->values[ENTRIES])
		kernel_unpin(call->context->guest, &cq->pins[--cq->pin_count]);
	return 0;
}

static int bnxt_re_create_qp(struct kernel_call *call)
{
	bool is_variable = call->context->negotiated & BNXT_RE_VARIABLE_WQES;
	uint64_t sge_count = is_variable ? MIN(call->values[RECV_SGE], BNXT_RE_SGES) : BNXT_RE_SGES;
	uint64_t count =
		is_variable ? U32(32)
			    : bnxt_re_get_depth(call, call->values[SEND_WR], BNXT_RE_RESERVED_WQES);
	uint64_t sq_length = count * (is_variable ? 16 : 128);

	write_whole_response(call, 8);
	if (call->values[TYPE] == IB_UVERBS_QPT_RC)
		sq_length += 16 * round_up_to_power_of_two(count);
	TRY(pin_buffer(call, QP_SQ_BUF_UMEM, U64(0), round_up_to_pages(sq_length), false));
	if (has_value(call, SRQ))
		return 0;
	return pin_buffer(call, QP_RQ_BUF_UMEM, U64(8),
			  round_up_to_pages(bnxt_re_get_depth(call, call->values[RECV_WR], 1) *
					    (32 + 16 * sge_count)),
			  false);
}

static int bnxt_re_create_srq(struct kernel_call *call)
{
	uint64_t count = bnxt_re_get_depth(call, call->values[RECV_WR], 1);

	write_whole_response(call, 16);
	TRY(copy_whole_payload(call, 16));
	return pin_ring(call, U64(0), round_up_to_pages(count * (32 + 16 * BNXT_RE_SGES)));
}

/* hw/erdma/erdma_verbs.c */

static int erdma_create_cq(struct kernel_call *call)
{
	TRY(pin_doorbell(call, U64(0), 8));
	return pin_ring(call, U64(8), U32(16));
}

static int erdma_create_qp(struct kernel_call *call)
{
	uint64_t sq_length = 32 * round_up_to_power_of_two(4 * call->values[SEND_WR]);
	uint64_t rq_length = 32 * round_up_to_power_of_two(call->values[RECV_WR]);

	write_whole_response(call, 16);
	if (U32(16) < round_up_to_pages(sq_length) + rq_length)
		return -EINVAL;
	TRY(pin_doorbell(call, U64(0), 16));
	/* The rings may then share a page, which the fake would count once for each pin. */
	if (U64(8) % PAGE)
		return pin_ring(call, U64(8), round_up_to_pages(sq_length) + rq_length);
	TRY(pin_ring(call, U64(8), sq_length));
	return pin_ring(call, U64(8) + round_up_to_pages(sq_length), rq_length);
}

/* hw/ionic/ionic_controlpath.c in Linux 7.2, for a device with two DMA engines. */

enum {
	IONIC_REQUEST_SIZE = 40,
	IONIC_QDESC_SIZE = 16,
	IONIC_CMB_ENABLE_BITS = 0x0101 /* of sq_cmb and rq_cmb */
};

static int ionic_pin_queue(struct kernel_call *call, size_t index)
{
	const size_t offset = index * IONIC_QDESC_SIZE;

	if (U64(offset) == 0 || U64(offset) % PAGE || U32(offset + 8) == 0)
		return -EINVAL;
	return pin_ring(call, U64(offset), U32(offset + 8));
}

static int ionic_create_cq(struct kernel_call *call)
{
	const uint64_t udma_mask = U16(32) & 3;

	TRY(require_payload_size(call, IONIC_REQUEST_SIZE));
	for (size_t i = 0; i < 2; i++)
		if (udma_mask & 1 << i)
			TRY(ionic_pin_queue(call, i));
	return udma_mask ? 0 : -EINVAL;
}

static int ionic_create_qp(struct kernel_call *call)
{
	TRY(require_payload_size(call, IONIC_REQUEST_SIZE));
	if (U16(34) & IONIC_CMB_ENABLE_BITS)
		require_grant(call, RDMAPROXY_ALLOW_DEVICE_MEMORY, "a ring in controller memory");
	TRY(ionic_pin_queue(call, 0));
	return ionic_pin_queue(call, 1);
}

static const struct driver_model models[] = {
	[RDMA_DRIVER_RXE] = { .modify_srq = rxe_modify_srq,
			      .data_path = 1ULL << CMD(POST_SEND) | 1ULL << CMD(REQ_NOTIFY_CQ) },
	[RDMA_DRIVER_MLX5] = { .get_context = mlx5_get_context,
			       .create_cq = mlx5_create_cq,
			       .resize_cq = mlx5_resize_cq,
			       .create_qp = mlx5_create_qp,
			       .create_srq = mlx5_create_srq,
			       .create_wq = mlx5_create_wq,
			       .create_flow = mlx5_create_flow },
	[RDMA_DRIVER_EFA] = { .create_cq = efa_create_cq },
	[RDMA_DRIVER_IRDMA] = { .reg_mr = irdma_reg_mr,
				.create_cq = irdma_create_cq,
				.resize_cq = irdma_resize_cq,
				.create_qp = irdma_create_qp },
	[DRIVER_ID_MANA] = { .create_cq = mana_create_cq,
			     .create_qp = mana_create_qp,
			     .create_wq = mana_create_wq },
	[RDMA_DRIVER_BNXT_RE] = { .get_context = bnxt_re_get_context,
				  .create_cq = bnxt_re_create_cq,
				  .resize_cq = bnxt_re_resize_cq,
				  .create_qp = bnxt_re_create_qp,
				  .create_srq = bnxt_re_create_srq,
				  .poll_cq = bnxt_re_poll_cq,
				  .data_path = 1ULL << CMD(POLL_CQ) },
	[RDMA_DRIVER_ERDMA] = { .create_cq = erdma_create_cq, .create_qp = erdma_create_qp },
	[DRIVER_ID_IONIC] = { .create_cq = ionic_create_cq, .create_qp = ionic_create_qp },
};

const struct driver_model *get_driver_model(uint32_t driver_id)
{
	return &models[driver_id];
}

/* Only rxe and efa charge kernel memory, and their `check` hooks do nothing else. */
const struct rdmaproxy_driver *const *fake_get_uncharged_drivers(void)
{
	static struct rdmaproxy_extension extensions[ARRAY_SIZE(models)][RDMAPROXY_VERB_COUNT];
	static struct rdmaproxy_driver copies[ARRAY_SIZE(models)];
	static const struct rdmaproxy_driver *drivers[ARRAY_SIZE(models) + 1];

	if (drivers[0])
		return drivers;
	for (size_t i = 0; rdmaproxy_all_drivers[i]; i++) {
		drivers[i] = rdmaproxy_all_drivers[i];
		if (drivers[i] != &rdmaproxy_rxe && drivers[i] != &rdmaproxy_efa)
			continue;
		copies[i] = *drivers[i];
		for (size_t j = 0; copies[i].extensions[j].verb; j++) {
			extensions[i][j] = copies[i].extensions[j];
			extensions[i][j].check = NULL;
		}
		copies[i].extensions = extensions[i];
		copies[i].get_memory_type = NULL;
		drivers[i] = &copies[i];
	}
	return drivers;
}
