// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Pinned memory, and the procfs files through which tests inspect it:
 *   /proc/mock_rdma/pins     one line per pin: number, length, start offset and name
 *   /proc/mock_rdma/memory   the pinned bytes of each pin, at file offset number << 32
 */
#include "mock_driver.h"

#include <linux/proc_fs.h>
#include <linux/seq_file.h>
#include <linux/vmalloc.h>

static DEFINE_XARRAY(all_pins);
static DEFINE_MUTEX(pins_lock); /* prevents the release of a pin in all_pins */

/* Like a NIC, goes by DMA addresses, which are physical addresses in a VM without an IOMMU. */
static u8 *map_pages(struct ib_umem *umem)
{
	size_t max_count = DIV_ROUND_UP(ib_umem_offset(umem) + umem->length, PAGE_SIZE);
	struct page **pages = kvmalloc_array(max_count, sizeof(*pages), GFP_KERNEL);
	struct sg_dma_page_iter page;
	size_t count = 0;

	if (!pages)
		return NULL;
	for_each_sgtable_dma_page(&umem->sgt_append.sgt, &page, 0)
		if (count < max_count)
			pages[count++] = pfn_to_page(PHYS_PFN(sg_page_iter_dma_address(&page)));

	u8 *start = vmap(pages, count, VM_MAP, PAGE_KERNEL);
	kvfree(pages);
	return start ? start + ib_umem_offset(umem) : NULL;
}

void mock_unpin_memory(struct mock_pin *pin)
{
	mutex_lock(&pins_lock);
	xa_erase(&all_pins, pin->number);
	mutex_unlock(&pins_lock);
	hlist_del(&pin->node);
	if (pin->umem)
		vunmap(PTR_ALIGN_DOWN(pin->bytes, PAGE_SIZE));
	ib_umem_release(pin->umem);
	kfree(pin);
}

static struct mock_pin *add_pin(struct mock_resources *resources, const char *name,
				struct ib_umem *umem, u8 *bytes, size_t length)
{
	struct mock_pin *pin = kzalloc(sizeof(*pin), GFP_KERNEL | __GFP_NOFAIL);

	pin->umem = umem;
	pin->bytes = bytes;
	pin->length = length;
	pin->name = name;
	pin->number = mock_alloc_number();
	hlist_add_head(&pin->node, &resources->pins);
	if (bytes && xa_insert(&all_pins, pin->number, pin, GFP_KERNEL) == 0)
		return pin;
	mock_unpin_memory(pin);
	return ERR_PTR(-ENOMEM);
}

struct mock_pin *mock_add_umem(struct mock_resources *resources, const char *name,
			       struct ib_umem *umem)
{
	if (IS_ERR(umem))
		return ERR_CAST(umem);
	return add_pin(resources, name, umem, map_pages(umem), umem->length);
}

struct mock_pin *mock_pin_memory(struct mock_resources *resources, const char *name, u64 address,
				 size_t length, u32 access)
{
	return mock_add_umem(
		resources, name,
		ib_umem_get_va(resources->context->ib.device, address, length, access));
}

/*
 * As in mlx5_ib_db_map_user() and erdma_map_user_dbrecords(), the cache key is the user address. A
 * hit returns the page that was pinned first, whatever is mapped at that address now.
 */
static struct mock_pin *get_doorbell_page(struct mock_context *context, u64 address)
{
	u64 page = address & PAGE_MASK;
	struct mock_pin *pin;

	hlist_for_each_entry(pin, &context->doorbells.pins, node)
		if (pin->umem->owning_mm == current->mm && pin->umem->address == page)
			return pin;
	pin = mock_pin_memory(&context->doorbells, "doorbell", page, PAGE_SIZE, 0);
	if (!IS_ERR(pin))
		pin->start_offset = page - address;
	return pin;
}

void *mock_map_doorbell(struct mock_resources *resources, u64 address)
{
	/* Real drivers accept any address, but the mock would then read past the page. */
	if (!IS_ALIGNED(address, sizeof(u64)))
		return ERR_PTR(-EINVAL);

	guard(mutex)(&resources->context->doorbell_lock);
	struct mock_pin *pin = get_doorbell_page(resources->context, address);
	if (IS_ERR(pin))
		return pin;
	pin->refcount++;
	resources->doorbell = pin;

	/* List the record too, so that a client can detect a cache hit on the wrong page. */
	pin = add_pin(resources, "doorbell record", NULL, pin->bytes + offset_in_page(address),
		      sizeof(u64));
	return IS_ERR(pin) ? ERR_CAST(pin) : pin->bytes;
}

void mock_release_resources(struct mock_resources *resources)
{
	struct mock_pin *pin;
	struct mock_mmap_entry *map;
	struct hlist_node *next;

	hlist_for_each_entry_safe(pin, next, &resources->pins, node)
		mock_unpin_memory(pin);
	hlist_for_each_entry_safe(map, next, &resources->mmap_entries, node)
		rdma_user_mmap_entry_remove(&map->entry);
	if (resources->doorbell) {
		guard(mutex)(&resources->context->doorbell_lock);
		if (--resources->doorbell->refcount == 0)
			mock_unpin_memory(resources->doorbell);
	}
}

static int show_pins(struct seq_file *file, void *unused)
{
	struct mock_pin *pin;
	unsigned long number;

	guard(mutex)(&pins_lock);
	xa_for_each(&all_pins, number, pin)
		seq_printf(file, "%lu %zu %lld %s%s\n", number, pin->length, pin->start_offset,
			   pin->umem && pin->umem->is_dmabuf ? "dma-buf " : "", pin->name);
	return 0;
}

static ssize_t read_memory(struct file *file, char __user *to, size_t length, loff_t *position)
{
	loff_t offset = lower_32_bits(*position);

	guard(mutex)(&pins_lock);
	const struct mock_pin *pin = xa_load(&all_pins, upper_32_bits(*position));
	if (!pin)
		return -ENOENT;
	return simple_read_from_buffer(to, length, &offset, pin->bytes, pin->length);
}

static ssize_t write_memory(struct file *file, const char __user *from, size_t length,
			    loff_t *position)
{
	loff_t offset = lower_32_bits(*position);

	guard(mutex)(&pins_lock);
	const struct mock_pin *pin = xa_load(&all_pins, upper_32_bits(*position));
	if (!pin)
		return -ENOENT;
	return simple_write_to_buffer(pin->bytes, pin->length, &offset, from, length);
}

int mock_create_proc_files(void)
{
	static const struct proc_ops memory_ops = {
		.proc_read = read_memory,
		.proc_write = write_memory,
		.proc_lseek = default_llseek,
	};
	struct proc_dir_entry *directory = proc_mkdir("mock_rdma", NULL);

	if (directory && proc_create_single("pins", 0444, directory, show_pins) &&
	    proc_create("memory", 0666, directory, &memory_ops))
		return 0;
	return -ENOMEM;
}
