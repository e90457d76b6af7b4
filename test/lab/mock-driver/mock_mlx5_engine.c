// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The kernel thread that emulates the ConnectX: it detects doorbells, runs QPs, and delivers
 * completions and their events. A store to RAM raises no interrupt, so it polls. As on the NIC, a
 * doorbell record takes effect only after a write to the UAR page, which tests that mapping.
 */
#include "mock_mlx5.h"

#include <linux/delay.h>
#include <linux/kthread.h>
#include <linux/mlx5/doorbell.h>

enum {
	CX_BUSY_SLEEP_US = 50,
	CX_IDLE_SLEEP_US = 2000,
	CX_POLLS_UNTIL_IDLE = 100,
	CX_BLUEFLAME_HALF = CX_BLUEFLAME_SIZE / 2,
};

static DEFINE_XARRAY_ALLOC1(cx_uars); /* pages by number, under mock_lock */
static DECLARE_WAIT_QUEUE_HEAD(cx_uar_wait_queue);

int cx_register_uar(void *page, u32 *number)
{
	guard(mutex)(&mock_lock);
	int error = xa_alloc(&cx_uars, number, page, xa_limit_16b, GFP_KERNEL);

	wake_up(&cx_uar_wait_queue);
	return error;
}

void cx_unregister_uar(const void *page)
{
	unsigned long number;
	void *registered;

	guard(mutex)(&mock_lock);
	xa_for_each(&cx_uars, number, registered)
		if (registered == page)
			xa_erase(&cx_uars, number);
}

static bool cx_is_ahead(u32 index, u32 other)
{
	return sign_extend32(index - other, 23) > 0;
}

static void cx_report_overrun(struct ib_cq *cq)
{
	struct ib_event event = { .device = cq->device,
				  .element.cq = cq,
				  .event = IB_EVENT_CQ_ERR };

	cq->event_handler(&event, cq->cq_context);
}

void cx_write_cqe(struct ib_cq *ib, const struct cx_completion *completion)
{
	struct cx_cq *cq = to_cx(ib, cq);
	u32 entries = ib->cqe + 1;

	if (!cx_is_ahead(be32_to_cpu(READ_ONCE(cq->record[0])) + entries, cq->produced)) {
		cx_report_overrun(ib);
		return;
	}

	/* A 128-byte CQE has the usual fields in its second half. */
	u8 *end = cq->base.ring->bytes + (cq->produced % entries + 1) * cq->entry_size;
	struct mlx5_cqe64 *entry = (struct mlx5_cqe64 *)end - 1;

	memset(entry, 0, offsetof(struct mlx5_cqe64, op_own));
	entry->srqn = cpu_to_be32(completion->user_index);
	entry->immediate = completion->immediate;
	entry->byte_cnt = cpu_to_be32(completion->length);
	entry->sop_drop_qpn = cpu_to_be32(completion->send_opcode << 24 | completion->qp_number);
	entry->wqe_counter = cpu_to_be16(completion->index);
	((struct mlx5_err_cqe *)entry)->syndrome = completion->syndrome;
	smp_store_release(&entry->op_own, completion->opcode << 4 | !!(cq->produced & entries));
	cq->produced++;
	if (completion->solicited || completion->syndrome)
		cq->produced_solicited = cq->produced;
}

static bool cx_consume_doorbell(void *doorbell)
{
	return READ_ONCE(*(u64 *)doorbell) && xchg((u64 *)doorbell, 0);
}

/* QPs share a UAR and one store can overwrite another, so a store updates all of its QPs. */
static void cx_poll_send_doorbells(u32 uar, u8 *page)
{
	struct cx_qp *qp;
	unsigned long number;
	bool was_written = false;

	for (size_t offset = MLX5_BF_OFFSET; offset < PAGE_SIZE; offset += CX_BLUEFLAME_HALF)
		was_written |= cx_consume_doorbell(page + offset);
	if (!was_written)
		return;
	xa_for_each(&mock_qps, number, qp)
		if (cx_is_mlx5_device(qp->base.ib.device) && qp->uar == uar)
			qp->doorbell_count = be32_to_cpu(READ_ONCE(*qp->sq.doorbell_counter));
}

static void cx_poll_cq_doorbells(u32 uar, u8 *page)
{
	const __be32 consumed = cpu_to_be32(CX_ARM_CONSUMED);
	unsigned long number;
	struct cx_cq *cq;

	if (!cx_consume_doorbell(page + MLX5_CQ_DOORBELL))
		return;
	xa_for_each(&mock_cqs, number, cq) {
		if (!cx_is_mlx5_device(cq->base.ib.device) || cq->uar != uar)
			continue;

		__be32 request = xchg(&cq->record[1], consumed);
		if (request != consumed) {
			cq->arm = be32_to_cpu(request);
			xa_set_mark(&mock_cqs, number, CX_ACTIVE);
		}
	}
}

/* The arm word holds the consumer index, so a CQE written just before arming raises the event. */
static void cx_notify_cq(struct cx_cq *cq)
{
	u32 newest = cq->arm & MLX5_CQ_DB_REQ_NOT_SOL ? cq->produced_solicited : cq->produced;

	if (cx_is_ahead(newest, cq->arm)) {
		xa_clear_mark(&mock_cqs, cq->base.number, CX_ACTIVE);
		cq->base.ib.comp_handler(&cq->base.ib, cq->base.ib.cq_context);
	}
}

static bool cx_poll_once(void)
{
	unsigned long number;
	bool made_progress = false;
	struct cx_qp *qp;
	struct cx_cq *cq;
	u8 *page;

	guard(mutex)(&mock_lock);
	xa_for_each(&cx_uars, number, page) {
		cx_poll_send_doorbells(number, page);
		cx_poll_cq_doorbells(number, page);
	}
	xa_for_each_marked(&mock_qps, number, qp, CX_ACTIVE)
		made_progress |= cx_run_qp(qp);
	xa_for_each_marked(&mock_cqs, number, cq, CX_ACTIVE)
		cx_notify_cq(cq);
	return made_progress;
}

static int cx_run_engine(void *unused)
{
	for (u64 idle = 0; !kthread_should_stop();) {
		wait_event_idle(cx_uar_wait_queue, !xa_empty(&cx_uars));
		idle = cx_poll_once() ? 0 : idle + 1;

		u32 sleep_us = idle < CX_POLLS_UNTIL_IDLE ? CX_BUSY_SLEEP_US : CX_IDLE_SLEEP_US;
		usleep_range_state(sleep_us, sleep_us, TASK_IDLE);
	}
	return 0;
}

int cx_start_engine(void)
{
	struct task_struct *thread = kthread_run(cx_run_engine, NULL, "mock-mlx5");

	if (IS_ERR(thread))
		return PTR_ERR(thread);
	/* Polling clients keep every CPU busy, and must not starve this thread. */
	sched_set_fifo_low(thread);
	return 0;
}
