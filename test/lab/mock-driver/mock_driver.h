/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * A mock of vendors' NIC drivers, on the real ib_core and ib_uverbs. It implements the ABI that a
 * vendor's provider library uses, and pins the ranges that the vendor's driver pins. This header
 * declares the code that the vendor files share.
 */
#ifndef MOCK_DRIVER_H
#define MOCK_DRIVER_H

#include <linux/args.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>
#include <rdma/uverbs_ioctl.h>
#include <rdma/uverbs_std_types.h>

#define UVERBS_MODULE_NAME mock_rdma
#include <rdma/uverbs_named_ioctl.h>

#include "mock_compat.h"

#define to_mock(object, type) container_of(object, struct mock_##type, ib)

/* Evaluates two to four expressions in order, and yields the first nonzero one. */
#define FIRST_ERROR(...) CONCATENATE(FIRST_ERROR_, COUNT_ARGS(__VA_ARGS__))(__VA_ARGS__)
#define FIRST_ERROR_2(a, b) ((a) ?: (b))
#define FIRST_ERROR_3(a, b, c) ((a) ?: (b) ?: (c))
#define FIRST_ERROR_4(a, b, c, d) ((a) ?: (b) ?: (c) ?: (d))

/* Mandatory attributes of a driver method, and a helper that writes a scalar output. */
#define MOCK_HANDLE(id, object, access) UVERBS_ATTR_IDR(id, object, access, UA_MANDATORY)
#define MOCK_IN(id, type) UVERBS_ATTR_PTR_IN(id, UVERBS_ATTR_TYPE(type), UA_MANDATORY)
#define MOCK_OUT(id, type) UVERBS_ATTR_PTR_OUT(id, UVERBS_ATTR_TYPE(type), UA_MANDATORY)
#define mock_copy_to_attr(attrs, id, type, value) \
	uverbs_copy_to(attrs, id, &(type){ value }, sizeof(type))

enum {
	MOCK_PORT = 1,
	MOCK_KEY_SHIFT = 8, /* a memory key is the MR number and a tag byte */
	MOCK_LKEY_TAG = 0x1c,
	MOCK_RKEY_TAG = 0x2c,
};

/* Pinned user memory. Like a NIC, the mock accesses the pages, never the user address. */
struct mock_pin {
	struct hlist_node node;
	struct ib_umem *umem; /* NULL for a doorbell record, which is part of a cached page */
	u8 *bytes;
	size_t length;
	const char *name;
	s64 start_offset; /* offset of the first pinned byte from the command's address */
	u32 number;
	u32 refcount; /* objects that use a doorbell page */
};

enum mock_mmap_flags {
	MOCK_MMAP_RAM = 0,
	MOCK_MMAP_IO = 1 << 0, /* like MMIO: cannot be pinned, and is zapped at removal */
	MOCK_MMAP_READ_ONLY = 1 << 1,
};

/* Device or kernel memory that user space can mmap. */
struct mock_mmap_entry {
	struct rdma_user_mmap_entry entry;
	struct hlist_node node;
	void *bytes;
	enum mock_mmap_flags flags;
};

/* The resources that one object holds until it is destroyed. */
struct mock_resources {
	struct mock_context *context;
	struct hlist_head pins;
	struct hlist_head mmap_entries;
	struct mock_pin *doorbell;
};

struct mock_device {
	struct ib_device ib;
	const struct mock_vendor *vendor;
	u16 lid;
};

struct mock_context {
	struct ib_ucontext ib;
	struct mock_resources resources;
	struct mutex doorbell_lock; /* protects `doorbells` and their refcounts */
	struct mock_resources doorbells;
	u64 features; /* flags negotiated with the provider */
};

struct mock_pd {
	struct ib_pd ib;
	struct mock_resources resources;
	u32 number;
};

struct mock_mr {
	struct ib_mr ib;
	struct mock_resources resources;
	u8 *bytes;
	struct dma_buf *dmabuf;
	u32 access;
	u32 reg_type; /* enum irdma_memreg_type */
};

struct mock_cq {
	struct ib_cq ib;
	struct mock_resources resources;
	struct mock_pin *ring;
	struct mock_pin *next_ring; /* during a resize */
	u32 number;
};

struct mock_srq {
	struct ib_srq ib;
	struct mock_resources resources;
	struct ib_srq_attr attr;
	u32 number;
};

struct mock_qp {
	struct ib_qp ib;
	struct mock_resources resources;
	struct ib_qp_attr attr;
	enum ib_sig_type sq_sig_type;
};

struct mock_wq {
	struct ib_wq ib;
	struct mock_resources resources;
};

/*
 * One mocked device type. The hooks implement the vendor-specific part of a verb: payloads, pins
 * and mmap entries. The common code releases an object's mock_resources, also when a hook fails. An
 * object type without a create hook is unsupported.
 */
struct mock_vendor {
	const char *name; /* value of the `nics` module parameter */
	const char *pci_driver;
	u16 pci_vendor;
	u16 pci_device;
	const char *device_name;
	u8 node_type;
	u32 max_wr;
	u32 max_sge;
	u32 max_cqe;
	u64 extra_commands;
	size_t wq_size;
	const struct ib_device_ops *ops; /* override the common ones; NULL for no RDMA device */
	const struct uapi_definition *methods;

	int (*start)(void);
	int (*query_device)(struct ib_device_attr *attr, struct ib_udata *udata);
	int (*alloc_context)(struct mock_context *context, struct ib_udata *udata);
	int (*alloc_pd)(struct mock_pd *pd, struct ib_udata *udata);
	int (*reg_mr)(struct mock_mr *mr, struct ib_udata *udata);
	int (*create_ah)(u32 number, struct ib_udata *udata);
	int (*create_cq)(struct mock_cq *cq, u32 entries, struct ib_udata *udata);
	int (*create_srq)(struct mock_srq *srq, struct ib_udata *udata);
	int (*create_wq)(struct mock_wq *wq, struct ib_udata *udata);
	int (*create_qp)(struct mock_qp *qp, struct ib_qp_init_attr *init, struct ib_udata *udata);
	int (*modify_qp)(struct mock_qp *qp, struct ib_udata *udata); /* under mock_lock */
};

extern const struct mock_vendor mock_bnxt_re;
extern const struct mock_vendor mock_efa;
extern const struct mock_vendor mock_erdma;
extern const struct mock_vendor mock_ionic;
extern const struct mock_vendor mock_irdma;
extern const struct mock_vendor mock_irdma_unlisted;
extern const struct mock_vendor mock_mana;
extern const struct mock_vendor mock_mlx5;
extern const struct mock_vendor mock_mlx5_data_direct;

static inline const struct mock_vendor *mock_get_vendor(struct ib_device *device)
{
	return to_mock(device, device)->vendor;
}

static inline struct mock_context *mock_get_udata_context(struct ib_udata *udata)
{
	return rdma_udata_to_drv_context(udata, struct mock_context, ib);
}

static inline struct mock_context *mock_get_attrs_context(struct uverbs_attr_bundle *attrs)
{
	struct ib_ucontext *context = ib_uverbs_get_ucontext(attrs);

	return IS_ERR(context) ? ERR_CAST(context) : to_mock(context, context);
}

/* mock_device.c */
struct mock_device *mock_add_device(const struct mock_vendor *vendor, struct pci_dev *pci);
void mock_remove_device(struct mock_device *device);
/* Returns a 24-bit number that is unique among all objects. */
u32 mock_alloc_number(void);
/* Copies min_size to size bytes of the driver payload. The rest of `request` is unchanged. */
int mock_copy_request(struct ib_udata *udata, void *request, size_t size, size_t min_size);
int mock_copy_response(struct ib_udata *udata, const void *response, size_t size);

/* mock_verbs.c. mock_lock protects the tables, their objects and all data path state. */
extern struct mutex mock_lock;
extern struct xarray mock_mrs, mock_cqs, mock_srqs, mock_qps;
extern const struct ib_device_ops mock_verbs_ops;
/* Inserts `object` in `table` (may be NULL), or releases `resources` if `error` is set. */
int mock_finish_create(int error, struct xarray *table, u32 number, void *object,
		       struct mock_resources *resources);
int mock_destroy_object(struct xarray *table, u32 number, struct mock_resources *resources);

/* mock_mr.c */
extern const struct ib_device_ops mock_mr_ops;
struct ib_mr *mock_reg_dmabuf(struct ib_pd *pd, u64 offset, u64 length, u64 iova, int fd,
			      int access);
struct ib_mr *mock_reg_dm_mr(struct ib_pd *pd, u8 *bytes, u64 length, u32 access);
struct ib_mr *mock_rereg_mr(struct ib_mr *ib, int flags, u64 start, u64 length, u64 iova,
			    int access, struct ib_pd *pd, struct ib_udata *udata);

/* mock_pin.c */
int mock_create_proc_files(void);
struct mock_pin *mock_pin_memory(struct mock_resources *resources, const char *name, u64 address,
				 size_t length, u32 access);
/* Takes over `umem`, which may be an error pointer. */
struct mock_pin *mock_add_umem(struct mock_resources *resources, const char *name,
			       struct ib_umem *umem);
void mock_unpin_memory(struct mock_pin *pin);
/* Returns the doorbell record at `address`, from the context's cache of pinned pages. */
void *mock_map_doorbell(struct mock_resources *resources, u64 address);
void mock_release_resources(struct mock_resources *resources);

/* mock_mmap.c. An entry gets the lowest free page offset from first_page upward. */
struct mock_mmap_entry *mock_add_mmap_entry(struct mock_resources *resources, size_t length,
					    enum mock_mmap_flags flags, u32 first_page);
int mock_add_mmap_key(struct mock_resources *resources, size_t length, enum mock_mmap_flags flags,
		      u64 *offset);
/* Constructor and destructor of a uverbs object that is one mappable page. */
struct mock_mmap_entry *mock_add_mmap_object(struct uverbs_attr_bundle *attrs, u16 handle,
					     enum mock_mmap_flags flags, u32 first_page);
int mock_free_mmap_object(struct ib_uobject *object, enum rdma_remove_reason why,
			  struct uverbs_attr_bundle *attrs);
extern const struct ib_device_ops mock_mmap_ops;

#endif
