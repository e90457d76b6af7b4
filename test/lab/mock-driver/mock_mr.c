// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Memory regions backed by user memory, device memory or a dma-buf. */
#include "mock_driver.h"

#include <linux/dma-buf.h>

MOCK_IMPORT_DMA_BUF;

DEFINE_XARRAY(mock_mrs);

static struct mock_pin *get_mr_pin(const struct mock_mr *mr)
{
	return hlist_entry_safe(mr->resources.pins.first, struct mock_pin, node);
}

static int pin_mr(struct mock_mr *mr, u64 start, u64 length, u64 iova, u32 access)
{
	struct mock_pin *old = get_mr_pin(mr);
	struct mock_pin *pin = mock_pin_memory(&mr->resources, "region", start, length, access);

	if (IS_ERR(pin))
		return PTR_ERR(pin);
	mutex_lock(&mock_lock);
	mr->bytes = pin->bytes;
	mr->access = access;
	mr->ib.iova = iova;
	mr->ib.length = length;
	mutex_unlock(&mock_lock);
	if (old)
		mock_unpin_memory(old);
	return 0;
}

static struct mock_mr *alloc_mr(struct ib_pd *pd)
{
	struct mock_mr *mr = kzalloc(sizeof(*mr), GFP_KERNEL | __GFP_NOFAIL);
	u32 key = mock_alloc_number() << MOCK_KEY_SHIFT;

	mr->resources.context = to_mock(pd, pd)->resources.context;
	mr->ib.pd = pd;
	mr->ib.lkey = key | MOCK_LKEY_TAG;
	mr->ib.rkey = key | MOCK_RKEY_TAG;
	return mr;
}

static void free_mr(struct mock_mr *mr)
{
	if (mr->dmabuf) {
		struct iosys_map map = mr->dmabuf->vmap_ptr;

		dma_buf_vunmap_unlocked(mr->dmabuf, &map);
		dma_buf_put(mr->dmabuf);
	}
	kfree(mr);
}

static struct ib_mr *finish_mr(int error, struct mock_mr *mr)
{
	error = mock_finish_create(error, &mock_mrs, mr->ib.lkey >> MOCK_KEY_SHIFT, mr,
				   &mr->resources);
	if (!error)
		return &mr->ib;
	free_mr(mr);
	return ERR_PTR(error);
}

static struct ib_mr *reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 iova, int access,
				 MOCK_DMAH_PARAMETER struct ib_udata *udata)
{
	const struct mock_vendor *vendor = mock_get_vendor(pd->device);
	struct mock_mr *mr = alloc_mr(pd);
	int error = pin_mr(mr, start, length, iova, access);

	if (!error && vendor->reg_mr)
		error = vendor->reg_mr(mr, udata);
	return finish_mr(error, mr);
}

struct ib_mr *mock_reg_dm_mr(struct ib_pd *pd, u8 *bytes, u64 length, u32 access)
{
	struct mock_mr *mr = alloc_mr(pd);

	mr->bytes = bytes;
	mr->access = access;
	mr->ib.length = length;
	return finish_mr(0, mr);
}

struct ib_mr *mock_reg_dmabuf(struct ib_pd *pd, u64 offset, u64 length, u64 iova, int fd,
			      int access)
{
	struct dma_buf *buffer = dma_buf_get(fd);
	struct iosys_map map;

	if (IS_ERR(buffer))
		return ERR_CAST(buffer);
	if (offset > buffer->size || length > buffer->size - offset ||
	    dma_buf_vmap_unlocked(buffer, &map)) {
		dma_buf_put(buffer);
		return ERR_PTR(-EINVAL);
	}

	struct mock_mr *mr = alloc_mr(pd);
	mr->dmabuf = buffer;
	mr->bytes = map.vaddr + offset;
	mr->access = access;
	mr->ib.iova = iova;
	mr->ib.length = length;
	return finish_mr(0, mr);
}

struct ib_mr *mock_rereg_mr(struct ib_mr *ib, int flags, u64 start, u64 length, u64 iova,
			    int access, struct ib_pd *pd, struct ib_udata *udata)
{
	struct mock_mr *mr = to_mock(ib, mr);

	if (!get_mr_pin(mr))
		return ERR_PTR(-EOPNOTSUPP);

	int error = ib_umem_check_rereg(get_mr_pin(mr)->umem, flags, access);
	if (error)
		return ERR_PTR(error);
	if (!(flags & IB_MR_REREG_ACCESS))
		access = mr->access;
	if (flags & IB_MR_REREG_TRANS)
		return ERR_PTR(pin_mr(mr, start, length, iova, access));
	WRITE_ONCE(mr->access, access);
	return NULL;
}

static int dereg_mr(struct ib_mr *ib, struct ib_udata *udata)
{
	struct mock_mr *mr = to_mock(ib, mr);

	mock_destroy_object(&mock_mrs, ib->lkey >> MOCK_KEY_SHIFT, &mr->resources);
	free_mr(mr);
	return 0;
}

const struct ib_device_ops mock_mr_ops = {
	.reg_user_mr = reg_user_mr,
	.dereg_mr = dereg_mr,
};
