// SPDX-License-Identifier: GPL-2.0 OR MIT
/* mmap entries: register pages and kernel-allocated rings. All of them are backed by RAM. */
#include "mock_driver.h"

static struct mock_mmap_entry *to_mmap_entry(struct rdma_user_mmap_entry *entry)
{
	return container_of(entry, struct mock_mmap_entry, entry);
}

struct mock_mmap_entry *mock_add_mmap_entry(struct mock_resources *resources, size_t length,
					    enum mock_mmap_flags flags, u32 first_page)
{
	void *bytes =
		length ? alloc_pages_exact(length, GFP_KERNEL | __GFP_ZERO | __GFP_NOWARN) : NULL;

	if (!bytes)
		return ERR_PTR(-ENOMEM);

	struct mock_mmap_entry *map = kzalloc(sizeof(*map), GFP_KERNEL | __GFP_NOFAIL);
	map->bytes = bytes;
	map->flags = flags;

	int error = rdma_user_mmap_entry_insert_range(&resources->context->ib, &map->entry, length,
						      first_page, U32_MAX);
	if (error) {
		free_pages_exact(bytes, length);
		kfree(map);
		return ERR_PTR(error);
	}
	hlist_add_head(&map->node, &resources->mmap_entries);
	return map;
}

int mock_add_mmap_key(struct mock_resources *resources, size_t length, enum mock_mmap_flags flags,
		      u64 *offset)
{
	struct mock_mmap_entry *map = mock_add_mmap_entry(resources, length, flags, 0);

	if (IS_ERR(map))
		return PTR_ERR(map);
	*offset = rdma_user_mmap_get_offset(&map->entry);
	return 0;
}

struct mock_mmap_entry *mock_add_mmap_object(struct uverbs_attr_bundle *attrs, u16 handle,
					     enum mock_mmap_flags flags, u32 first_page)
{
	struct mock_resources resources = { .context = mock_get_attrs_context(attrs) };
	struct mock_mmap_entry *map = mock_add_mmap_entry(&resources, PAGE_SIZE, flags, first_page);

	if (IS_ERR(map))
		return map;
	hlist_del(&map->node);
	uverbs_attr_get_uobject(attrs, handle)->object = map;
	uverbs_finalize_uobj_create(attrs, handle);
	return map;
}

int mock_free_mmap_object(struct ib_uobject *object, enum rdma_remove_reason why,
			  struct uverbs_attr_bundle *attrs)
{
	struct mock_mmap_entry *map = object->object;

	rdma_user_mmap_entry_remove(&map->entry);
	return 0;
}

static int insert_pages(struct mock_mmap_entry *map, struct vm_area_struct *vma)
{
	int error = 0;

	if (map->flags & MOCK_MMAP_READ_ONLY) {
		if (vma->vm_flags & (VM_WRITE | VM_EXEC))
			return -EPERM;
		vm_flags_clear(vma, VM_MAYWRITE);
	}
	if (map->flags & MOCK_MMAP_IO)
		return rdma_user_mmap_io(map->entry.ucontext, vma, PHYS_PFN(__pa(map->bytes)),
					 map->entry.npages * PAGE_SIZE, vma->vm_page_prot,
					 &map->entry);
	for (size_t offset = 0; !error && offset < map->entry.npages * PAGE_SIZE;
	     offset += PAGE_SIZE)
		error = vm_insert_page(vma, vma->vm_start + offset,
				       virt_to_page(map->bytes + offset));
	return error;
}

static int map_to_user(struct ib_ucontext *context, struct vm_area_struct *vma)
{
	struct rdma_user_mmap_entry *entry = rdma_user_mmap_entry_get(context, vma);

	if (!entry)
		return -EINVAL;

	int error = insert_pages(to_mmap_entry(entry), vma);
	rdma_user_mmap_entry_put(entry);
	return error;
}

static void free_mmap_entry(struct rdma_user_mmap_entry *entry)
{
	free_pages_exact(to_mmap_entry(entry)->bytes, entry->npages * PAGE_SIZE);
	kfree(to_mmap_entry(entry));
}

const struct ib_device_ops mock_mmap_ops = {
	.mmap = map_to_user,
	.mmap_free = free_mmap_entry,
};
