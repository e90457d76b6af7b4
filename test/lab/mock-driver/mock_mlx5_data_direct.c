// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * ConnectX-8's data direct: a second PCI function, without an RDMA device, through which dma-buf
 * MRs can be accessed. If that function exists, every mock ConnectX is paired with it.
 */
#include "mock_mlx5.h"

const struct mock_vendor mock_mlx5_data_direct = {
	.name = "mlx5-data-direct",
	.pci_vendor = PCI_VENDOR_ID_MELLANOX,
	.pci_device = 0x2100,
};

static struct pci_dev *cx_get_data_direct_function(void)
{
	return pci_get_device(mock_mlx5_data_direct.pci_vendor, mock_mlx5_data_direct.pci_device,
			      NULL);
}

/* With the flag, this makes the checks of reg_user_mr_dmabuf_by_data_direct(). */
struct ib_mr *cx_reg_dmabuf_mr(struct ib_pd *pd, u64 offset, u64 length, u64 iova, int fd,
			       int access, MOCK_DMAH_PARAMETER struct uverbs_attr_bundle *attrs)
{
	struct pci_dev *function __free(pci_dev_put) = cx_get_data_direct_function();
	u32 flags;
	int error = uverbs_get_flags32(&flags, attrs, MLX5_IB_ATTR_REG_DMABUF_MR_ACCESS_FLAGS,
				       MLX5_IB_UAPI_REG_DMABUF_ACCESS_DATA_DIRECT);

	if (error)
		return ERR_PTR(error);
	if (flags && !PAGE_ALIGNED(iova))
		return ERR_PTR(-EOPNOTSUPP);
	if (flags && !function)
		return ERR_PTR(-EINVAL);
	return mock_reg_dmabuf(pd, offset, length, iova, fd, access);
}

ADD_UVERBS_ATTRIBUTES_SIMPLE(cx_dmabuf_attributes, UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR,
			     UVERBS_ATTR_FLAGS_IN(MLX5_IB_ATTR_REG_DMABUF_MR_ACCESS_FLAGS,
						  enum mlx5_ib_uapi_reg_dmabuf_flags, UA_OPTIONAL));

static int
UVERBS_HANDLER(MLX5_IB_METHOD_GET_DATA_DIRECT_SYSFS_PATH)(struct uverbs_attr_bundle *attrs)
{
	struct pci_dev *function __free(pci_dev_put) = cx_get_data_direct_function();

	if (!function)
		return -ENODEV;

	char *path __free(kfree) = kobject_get_path(&function->dev.kobj, GFP_KERNEL);
	if (!path)
		return -ENOMEM;
	if (strlen(path) >= uverbs_attr_get_len(attrs, MLX5_IB_ATTR_GET_DATA_DIRECT_SYSFS_PATH))
		return -ENOSPC;
	return uverbs_copy_to(attrs, MLX5_IB_ATTR_GET_DATA_DIRECT_SYSFS_PATH, path,
			      strlen(path) + 1);
}

DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_GET_DATA_DIRECT_SYSFS_PATH,
			    UVERBS_ATTR_PTR_OUT(MLX5_IB_ATTR_GET_DATA_DIRECT_SYSFS_PATH,
						UVERBS_ATTR_MIN_SIZE(0), UA_MANDATORY));

ADD_UVERBS_METHODS(cx_path_methods, UVERBS_OBJECT_DEVICE,
		   &UVERBS_METHOD(MLX5_IB_METHOD_GET_DATA_DIRECT_SYSFS_PATH));

const struct uapi_definition cx_data_direct_methods[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_MR, &cx_dmabuf_attributes),
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DEVICE, &cx_path_methods),
	{},
};
