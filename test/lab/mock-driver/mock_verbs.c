// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The vendor-independent part of creating, modifying and destroying verbs objects. */
#include "mock_driver.h"

DEFINE_MUTEX(mock_lock);
DEFINE_XARRAY(mock_cqs);
DEFINE_XARRAY(mock_srqs);
DEFINE_XARRAY(mock_qps);

int mock_finish_create(int error, struct xarray *table, u32 number, void *object,
		       struct mock_resources *resources)
{
	if (!error && table) {
		guard(mutex)(&mock_lock);
		error = xa_insert(table, number, object, GFP_KERNEL);
	}
	if (error)
		mock_release_resources(resources);
	return error;
}

int mock_destroy_object(struct xarray *table, u32 number, struct mock_resources *resources)
{
	mutex_lock(&mock_lock);
	xa_erase(table, number);
	mutex_unlock(&mock_lock);
	mock_release_resources(resources);
	return 0;
}

static int alloc_pd(struct ib_pd *ib, struct ib_udata *udata)
{
	const struct mock_vendor *vendor = mock_get_vendor(ib->device);
	struct mock_pd *pd = to_mock(ib, pd);

	pd->resources.context = mock_get_udata_context(udata);
	pd->number = mock_alloc_number();
	return mock_finish_create(vendor->alloc_pd ? vendor->alloc_pd(pd, udata) : 0, NULL, 0, pd,
				  &pd->resources);
}

static int dealloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	mock_release_resources(&to_mock(pd, pd)->resources);
	return 0;
}

static int create_ah(struct ib_ah *ah, struct rdma_ah_init_attr *init, struct ib_udata *udata)
{
	const struct mock_vendor *vendor = mock_get_vendor(ah->device);

	return vendor->create_ah ? vendor->create_ah(mock_alloc_number(), udata) : -EOPNOTSUPP;
}

static int destroy_ah(struct ib_ah *ah, u32 flags)
{
	return 0;
}

static int create_cq(struct ib_cq *ib, const struct ib_cq_init_attr *init,
		     struct uverbs_attr_bundle *attrs)
{
	const struct mock_vendor *vendor = mock_get_vendor(ib->device);
	struct mock_cq *cq = to_mock(ib, cq);

	if (init->cqe < 1 || init->cqe > vendor->max_cqe)
		return -EINVAL;
	ib->cqe = init->cqe;
	cq->resources.context = mock_get_udata_context(&attrs->driver_udata);
	cq->number = mock_alloc_number();
	return mock_finish_create(vendor->create_cq(cq, init->cqe, &attrs->driver_udata), &mock_cqs,
				  cq->number, cq, &cq->resources);
}

static int destroy_cq(struct ib_cq *ib, struct ib_udata *udata)
{
	struct mock_cq *cq = to_mock(ib, cq);

	return mock_destroy_object(&mock_cqs, cq->number, &cq->resources);
}

static int create_srq(struct ib_srq *ib, struct ib_srq_init_attr *init, struct ib_udata *udata)
{
	const struct mock_vendor *vendor = mock_get_vendor(ib->device);
	struct mock_srq *srq = to_mock(ib, srq);

	if (!vendor->create_srq)
		return -EOPNOTSUPP;
	if (init->attr.max_wr >= vendor->max_wr || init->attr.max_sge > vendor->max_sge)
		return -EINVAL;
	srq->resources.context = mock_get_udata_context(udata);
	srq->number = mock_alloc_number();
	srq->attr = init->attr;

	int error = vendor->create_srq(srq, udata);
	init->attr = srq->attr;
	return mock_finish_create(error, &mock_srqs, srq->number, srq, &srq->resources);
}

static int modify_srq(struct ib_srq *srq, struct ib_srq_attr *attr, enum ib_srq_attr_mask mask,
		      struct ib_udata *udata)
{
	if (mask != IB_SRQ_LIMIT || attr->srq_limit > to_mock(srq, srq)->attr.max_wr)
		return -EINVAL;
	to_mock(srq, srq)->attr.srq_limit = attr->srq_limit;
	return 0;
}

static int query_srq(struct ib_srq *srq, struct ib_srq_attr *attr)
{
	*attr = to_mock(srq, srq)->attr;
	return 0;
}

static int destroy_srq(struct ib_srq *ib, struct ib_udata *udata)
{
	struct mock_srq *srq = to_mock(ib, srq);

	return mock_destroy_object(&mock_srqs, srq->number, &srq->resources);
}

static int create_qp(struct ib_qp *ib, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	const struct mock_vendor *vendor = mock_get_vendor(ib->device);
	struct mock_qp *qp = to_mock(ib, qp);

	/* ib_core passes no udata for an XRC target QP. */
	qp->resources.context = udata ? mock_get_udata_context(udata) : NULL;
	qp->attr.cap = init->cap;
	qp->sq_sig_type = init->sq_sig_type;
	ib->qp_num = mock_alloc_number();
	return mock_finish_create(vendor->create_qp(qp, init, udata), &mock_qps, ib->qp_num, qp,
				  &qp->resources);
}

static int modify_qp(struct ib_qp *ib, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	const struct mock_vendor *vendor = mock_get_vendor(ib->device);
	struct mock_qp *qp = to_mock(ib, qp);

	guard(mutex)(&mock_lock);
	enum ib_qp_state next = mask & IB_QP_STATE ? attr->qp_state : qp->attr.qp_state;
	/* ib_core has no state transition table for IB_QPT_DRIVER. */
	if (ib->qp_type != IB_QPT_DRIVER &&
	    !ib_modify_qp_is_ok(qp->attr.qp_state, next, ib->qp_type, mask))
		return -EINVAL;
	qp->attr.qp_state = qp->attr.cur_qp_state = next;
	if (mask & IB_QP_PORT)
		qp->attr.port_num = attr->port_num;
	if (mask & IB_QP_ACCESS_FLAGS)
		qp->attr.qp_access_flags = attr->qp_access_flags;
	if (mask & IB_QP_DEST_QPN)
		qp->attr.dest_qp_num = attr->dest_qp_num;
	if (mask & IB_QP_PATH_MTU)
		qp->attr.path_mtu = attr->path_mtu;
	return vendor->modify_qp ? vendor->modify_qp(qp, udata) : 0;
}

static int query_qp(struct ib_qp *ib, struct ib_qp_attr *attr, int mask,
		    struct ib_qp_init_attr *init)
{
	const struct mock_qp *qp = to_mock(ib, qp);

	guard(mutex)(&mock_lock);
	*attr = qp->attr;
	*init = (struct ib_qp_init_attr){
		.qp_type = ib->qp_type,
		.cap = qp->attr.cap,
		.sq_sig_type = qp->sq_sig_type,
	};
	return 0;
}

static int destroy_qp(struct ib_qp *qp, struct ib_udata *udata)
{
	return mock_destroy_object(&mock_qps, qp->qp_num, &to_mock(qp, qp)->resources);
}

static int destroy_wq(struct ib_wq *ib, struct ib_udata *udata)
{
	struct mock_wq *wq = to_mock(ib, wq);

	mock_release_resources(&wq->resources);
	kfree(wq);
	return 0;
}

static struct ib_wq *create_wq(struct ib_pd *pd, struct ib_wq_init_attr *init,
			       struct ib_udata *udata)
{
	const struct mock_vendor *vendor = mock_get_vendor(pd->device);

	if (!vendor->create_wq)
		return ERR_PTR(-EOPNOTSUPP);

	struct mock_wq *wq = kzalloc(vendor->wq_size, GFP_KERNEL | __GFP_NOFAIL);
	wq->resources.context = mock_get_udata_context(udata);
	wq->ib.wq_num = mock_alloc_number();

	int error = vendor->create_wq(wq, udata);
	if (!error)
		return &wq->ib;
	destroy_wq(&wq->ib, udata);
	return ERR_PTR(error);
}

static int modify_wq(struct ib_wq *wq, struct ib_wq_attr *attr, u32 mask, struct ib_udata *udata)
{
	if (mask & IB_WQ_STATE)
		WRITE_ONCE(wq->state, attr->wq_state);
	return 0;
}

static int create_table(struct ib_rwq_ind_table *table, struct ib_rwq_ind_table_init_attr *init,
			struct ib_udata *udata)
{
	table->ind_tbl_num = mock_alloc_number();
	return 0;
}

static int destroy_table(struct ib_rwq_ind_table *table)
{
	return 0;
}

const struct ib_device_ops mock_verbs_ops = {
	.alloc_pd = alloc_pd,
	.dealloc_pd = dealloc_pd,
	.create_user_ah = create_ah,
	.destroy_ah = destroy_ah,
	.create_cq = create_cq,
#if MOCK_HAS_LINUX_7_2
	.create_user_cq = create_cq,
#endif
	.destroy_cq = destroy_cq,
	.create_srq = create_srq,
	.modify_srq = modify_srq,
	.query_srq = query_srq,
	.destroy_srq = destroy_srq,
	.create_qp = create_qp,
	.modify_qp = modify_qp,
	.query_qp = query_qp,
	.destroy_qp = destroy_qp,
	.create_wq = create_wq,
	.modify_wq = modify_wq,
	.destroy_wq = destroy_wq,
	.create_rwq_ind_table = create_table,
	.destroy_rwq_ind_table = destroy_table,
	.size_ib_ah = sizeof(struct ib_ah),
	.size_ib_rwq_ind_table = sizeof(struct ib_rwq_ind_table),
	INIT_RDMA_OBJ_SIZE(ib_pd, mock_pd, ib),
	INIT_RDMA_OBJ_SIZE(ib_cq, mock_cq, ib),
	INIT_RDMA_OBJ_SIZE(ib_srq, mock_srq, ib),
	INIT_RDMA_OBJ_SIZE(ib_qp, mock_qp, ib),
};
