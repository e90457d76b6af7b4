// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Device mappings, each a range of the shared memory window. The backend replaces the pages of a
 * revoked device itself. When the whole session ends, the window is replaced here.
 */
#include <linux/io.h>
#include <linux/mm.h>
#include <linux/mman.h>

#include "virtio_rdmaproxy.h"

/* Shared by every VMA that fork(), mremap() or a split makes of one mmap(). */
struct vrdma_mapping {
	struct kref references;
	struct list_head link;
	struct vrdma_device *device; /* the VMAs' file holds it, and `address_space` */
	struct address_space *address_space;
	u64 window_offset;
	pgoff_t first_page_index;
	void __iomem *reservation; /* on x86, this sets the memory type of the user's PTEs */
	struct xarray zero_pages;  /* by index, once the window is lost */
};

static struct page *get_replacement_page(struct vrdma_mapping *mapping, pgoff_t index)
{
	struct page *page = xa_load(&mapping->zero_pages, index), *existing;

	if (page)
		return page;
	page = alloc_page(GFP_HIGHUSER | __GFP_ZERO | __GFP_ACCOUNT);
	if (!page)
		return NULL;
	existing = xa_cmpxchg(&mapping->zero_pages, index, NULL, page, GFP_KERNEL);
	if (!existing)
		return page;
	__free_page(page);
	return xa_is_err(existing) ? NULL : existing;
}

static vm_fault_t handle_fault(struct vm_fault *fault)
{
	struct vrdma_mapping *mapping = fault->vma->vm_private_data;
	struct vrdma_device *device = mapping->device;
	const pgoff_t index = fault->pgoff - mapping->first_page_index;
	vm_fault_t result = VM_FAULT_OOM;
	struct page *page;

	down_read(&device->mapping_lock);
	if (!device->has_lost_window)
		result = vmf_insert_pfn(fault->vma, fault->address,
					PHYS_PFN(device->window.addr + mapping->window_offset) +
						index);
	else if ((page = get_replacement_page(mapping, index)))
		result = vmf_insert_pfn_prot(fault->vma, fault->address, page_to_pfn(page),
					     vm_get_page_prot(fault->vma->vm_flags));
	up_read(&device->mapping_lock);
	return result;
}

static void free_mapping(struct kref *references)
{
	struct vrdma_mapping *mapping = container_of(references, struct vrdma_mapping, references);
	struct vrdma_device *device = mapping->device;
	unsigned long index;
	struct page *page;

	down_write(&device->mapping_lock);
	list_del(&mapping->link);
	if (mapping->reservation)
		iounmap(mapping->reservation);
	up_write(&device->mapping_lock);
	vrdma_run_simple_call(device, VRDMA_OP_MUNMAP, 0, mapping->window_offset);
	xa_for_each(&mapping->zero_pages, index, page)
		__free_page(page);
	xa_destroy(&mapping->zero_pages);
	kfree(mapping);
}

static void open_vma(struct vm_area_struct *vma)
{
	kref_get(&((struct vrdma_mapping *)vma->vm_private_data)->references);
}

static void close_vma(struct vm_area_struct *vma)
{
	kref_put(&((struct vrdma_mapping *)vma->vm_private_data)->references, free_mapping);
}

static const struct vm_operations_struct vma_operations = {
	.open = open_vma,
	.close = close_vma,
	.fault = handle_fault,
};

/* Needs the mapping lock. */
static int set_memory_type(struct vrdma_mapping *mapping, struct vm_area_struct *vma,
			   enum vrdma_memory_type type)
{
	struct virtio_device *virtio = mapping->device->virtio;
	const phys_addr_t start = mapping->device->window.addr + mapping->window_offset;
	const size_t length = vma->vm_end - vma->vm_start;

	if (mapping->device->has_lost_window)
		return -EIO;
	/* QEMU replies before it updates its memory map, under a lock that this read waits for. */
	virtio->config->get_status(virtio);

	if (type == VRDMA_MEMORY_RAM) {
		mapping->reservation = ioremap_cache(start, length);
	} else if (type == VRDMA_MEMORY_WRITE_COMBINING) {
		mapping->reservation = ioremap_wc(start, length);
		vma->vm_page_prot = pgprot_writecombine(vma->vm_page_prot);
	} else {
		mapping->reservation = ioremap(start, length);
		vma->vm_page_prot = pgprot_noncached(vma->vm_page_prot);
	}
	return mapping->reservation ? 0 : -ENOMEM;
}

/* Returns the window offset, or a negative errno. */
static s64 map_on_host(const struct vrdma_file *state, const struct vm_area_struct *vma,
		       enum vrdma_memory_type *type)
{
	struct vrdma_call call;
	s64 result;

	vrdma_begin_call(&call, state->device, VRDMA_OP_MMAP, state->handle);
	call.request->arguments[0] = (u64)vma->vm_pgoff << PAGE_SHIFT;
	call.request->arguments[1] = vma->vm_end - vma->vm_start;
	call.request->arguments[2] = (vma->vm_flags & VM_READ ? PROT_READ : 0) |
				     (vma->vm_flags & VM_WRITE ? PROT_WRITE : 0) |
				     (vma->vm_flags & VM_EXEC ? PROT_EXEC : 0);
	result = vrdma_run_call(&call);
	*type = result < 0 ? VRDMA_MEMORY_RAM : call.response->value;
	vrdma_end_call(&call);
	return result;
}

int vrdma_mmap(struct file *file, struct vm_area_struct *vma)
{
	const unsigned long flags = VM_IO | VM_PFNMAP | VM_DONTEXPAND | VM_DONTDUMP;
	const struct vrdma_file *state = file->private_data;
	struct vrdma_device *device = state->device;
	struct vrdma_mapping *mapping;
	enum vrdma_memory_type type;
	s64 result;

	/* vmf_insert_pfn() is a BUG() in a copy-on-write mapping. */
	if (!(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;
	mapping = kzalloc(sizeof(*mapping), GFP_KERNEL_ACCOUNT);
	result = mapping ? map_on_host(state, vma, &type) : -ENOMEM;
	if (result < 0) {
		kfree(mapping);
		return result;
	}
	kref_init(&mapping->references);
	mapping->device = device;
	mapping->address_space = file->f_mapping;
	mapping->window_offset = result;
	mapping->first_page_index = vma->vm_pgoff;
	xa_init(&mapping->zero_pages);

	down_write(&device->mapping_lock);
	list_add(&mapping->link, &device->mappings);
	result = set_memory_type(mapping, vma, type);
	up_write(&device->mapping_lock);
	if (result) {
		kref_put(&mapping->references, free_mapping);
		return result;
	}
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 3, 0)
	vm_flags_set(vma, flags);
#else
	vma->vm_flags |= flags;
#endif
	vma->vm_private_data = mapping;
	vma->vm_ops = &vma_operations;
	return 0;
}

void vrdma_detach_mappings(struct vrdma_device *device)
{
	struct vrdma_mapping *mapping;

	down_write(&device->mapping_lock);
	device->has_lost_window = true;
	list_for_each_entry(mapping, &device->mappings, link) {
		if (!mapping->reservation)
			continue;
		unmap_mapping_range(mapping->address_space, 0, 0, true);
		iounmap(mapping->reservation);
		mapping->reservation = NULL;
	}
	up_write(&device->mapping_lock);
}
