// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The RDMA device and its contexts. Every device has one InfiniBand port, which needs no network
 * interface. There are no kernel verbs, so rdma_cm does not use these devices.
 */
#include "mock_driver.h"

enum {
	GID_COUNT = 2,
	MAX_OBJECTS = 1 << 16,
	MAX_READS = 16,
	DEFAULT_PKEY = 0xffff,
};

static const u64 FIRST_GUID = 0x0200000000a00000;
static const u64 LINK_LOCAL_PREFIX = 0xfe80000000000000;

u32 mock_alloc_number(void)
{
	/* Starts above the special QP numbers and MLX5_TERMINATE_SCATTER_LIST_LKEY. */
	static atomic_t last = ATOMIC_INIT(0x10);

	return atomic_inc_return(&last) & GENMASK(23, 0);
}

int mock_copy_request(struct ib_udata *udata, void *request, size_t size, size_t min_size)
{
	if (udata->inlen < min_size)
		return -EINVAL;
	return ib_copy_from_udata(request, udata, min(size, udata->inlen));
}

int mock_copy_response(struct ib_udata *udata, const void *response, size_t size)
{
	return ib_copy_to_udata(udata, (void *)response, min(size, udata->outlen));
}

static int query_device(struct ib_device *device, struct ib_device_attr *attr,
			struct ib_udata *udata)
{
	const struct mock_vendor *vendor = mock_get_vendor(device);

	*attr = (struct ib_device_attr){
		.fw_ver = 1ULL << 32,
		.sys_image_guid = device->node_guid,
		.vendor_id = vendor->pci_vendor,
		.vendor_part_id = vendor->pci_device,
		.max_mr_size = U64_MAX,
		.page_size_cap = PAGE_SIZE,
		.max_pd = MAX_OBJECTS,
		.max_mr = MAX_OBJECTS,
		.max_ah = MAX_OBJECTS,
		.max_cq = MAX_OBJECTS,
		.max_qp = MAX_OBJECTS,
		.max_srq = vendor->create_srq ? MAX_OBJECTS : 0,
		.max_cqe = vendor->max_cqe,
		.max_qp_wr = vendor->max_wr,
		.max_srq_wr = vendor->max_wr - 1,
		.max_send_sge = vendor->max_sge,
		.max_recv_sge = vendor->max_sge,
		.max_srq_sge = vendor->max_sge,
		.max_sge_rd = vendor->max_sge,
		.max_qp_rd_atom = MAX_READS,
		.max_qp_init_rd_atom = MAX_READS,
		.max_pkeys = 1,
	};
	/* Linux 7.2 passes no udata when it registers the device. */
	return vendor->query_device ? vendor->query_device(attr, udata ?: &(struct ib_udata){}) : 0;
}

static int query_port(struct ib_device *device, u32 port, struct ib_port_attr *attr)
{
	attr->state = IB_PORT_ACTIVE;
	attr->phys_state = IB_PORT_PHYS_STATE_LINK_UP;
	attr->max_mtu = IB_MTU_4096;
	attr->active_mtu = IB_MTU_4096;
	attr->active_width = IB_WIDTH_4X;
	attr->active_speed = IB_SPEED_EDR;
	attr->max_msg_sz = SZ_1G;
	attr->max_vl_num = 1;
	attr->gid_tbl_len = GID_COUNT;
	attr->pkey_tbl_len = 1;
	attr->lid = to_mock(device, device)->lid;
	return 0;
}

static int get_port_immutable(struct ib_device *device, u32 port,
			      struct ib_port_immutable *immutable)
{
	immutable->gid_tbl_len = GID_COUNT;
	immutable->pkey_tbl_len = 1;
	immutable->core_cap_flags = RDMA_CORE_CAP_PROT_IB | RDMA_CORE_CAP_PROT_RAW_PACKET;
	return 0;
}

static int query_gid(struct ib_device *device, u32 port, int index, union ib_gid *gid)
{
	gid->global.subnet_prefix = cpu_to_be64(LINK_LOCAL_PREFIX);
	gid->global.interface_id = device->node_guid | cpu_to_be64(index);
	return 0;
}

static int query_pkey(struct ib_device *device, u32 port, u16 index, u16 *pkey)
{
	*pkey = DEFAULT_PKEY;
	return index == 0 ? 0 : -EINVAL;
}

static void dealloc_ucontext(struct ib_ucontext *context)
{
	mock_release_resources(&to_mock(context, context)->resources);
}

static int alloc_ucontext(struct ib_ucontext *ib, struct ib_udata *udata)
{
	struct mock_context *context = to_mock(ib, context);

	context->resources.context = context;
	context->doorbells.context = context;
	mutex_init(&context->doorbell_lock);

	int error = mock_get_vendor(ib->device)->alloc_context(context, udata);
	if (error)
		dealloc_ucontext(ib);
	return error;
}

/* ib_core removes a device with open files only if the driver has this operation. */
static void disassociate_ucontext(struct ib_ucontext *context)
{
}

static const struct ib_device_ops device_ops = {
	.owner = THIS_MODULE,
	.query_device = query_device,
	.query_port = query_port,
	.get_port_immutable = get_port_immutable,
	.query_gid = query_gid,
	.query_pkey = query_pkey,
	.alloc_ucontext = alloc_ucontext,
	.dealloc_ucontext = dealloc_ucontext,
	.disassociate_ucontext = disassociate_ucontext,
	INIT_RDMA_OBJ_SIZE(ib_ucontext, mock_context, ib),
};

struct mock_device *mock_add_device(const struct mock_vendor *vendor, struct pci_dev *pci)
{
	struct mock_device *device = ib_alloc_device(mock_device, ib);

	if (!device)
		return ERR_PTR(-ENOMEM);
	device->vendor = vendor;
	device->lid = PCI_SLOT(pci->devfn) + 1;
	device->ib.dev.parent = &pci->dev;
	device->ib.node_type = vendor->node_type;
	device->ib.node_guid = cpu_to_be64(FIRST_GUID + device->lid * GID_COUNT);
	device->ib.phys_port_cnt = 1;
	device->ib.num_comp_vectors = 1;
	device->ib.uverbs_cmd_mask |= vendor->extra_commands;
	device->ib.driver_def = vendor->methods;
	snprintf(device->ib.node_desc, sizeof(device->ib.node_desc), "%s mock", vendor->name);
	ib_set_device_ops(&device->ib, vendor->ops);
	ib_set_device_ops(&device->ib, &device_ops);
	ib_set_device_ops(&device->ib, &mock_verbs_ops);
	ib_set_device_ops(&device->ib, &mock_mr_ops);
	ib_set_device_ops(&device->ib, &mock_mmap_ops);

	int error = FIRST_ERROR(dma_set_mask(&pci->dev, DMA_BIT_MASK(64)),
				ib_register_device(&device->ib, vendor->device_name, &pci->dev));
	if (!error)
		return device;
	ib_dealloc_device(&device->ib);
	return ERR_PTR(error);
}

void mock_remove_device(struct mock_device *device)
{
	ib_unregister_device(&device->ib);
	ib_dealloc_device(&device->ib);
}
