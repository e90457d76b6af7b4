/* SPDX-License-Identifier: MIT */
/* Fills and prints pages, through the CPU and through the device. */
#include "pages.h"

#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static _Thread_local sigjmp_buf fault_context;

struct nic *get_loopback_nic(void)
{
	static struct nic nic;
	static pid_t owner_pid;

	/* Linux lets only the opener ring Soft-RoCE's doorbell, so a child needs its own. */
	if (owner_pid != getpid())
		nic_open_loopback(&nic);
	owner_pid = getpid();
	return &nic;
}

uint8_t *map_pages_at(void *address, size_t count, int protection, int flags, int fd)
{
	void *pages = mmap(address, count * PAGE_BYTES, protection,
			   flags | (address ? MAP_FIXED : 0), fd, 0);

	CHECK(pages != MAP_FAILED);
	return pages;
}

int create_filled_file(size_t count)
{
	int fd = open("/dev/shm", O_TMPFILE | O_RDWR, 0600);
	char page[PAGE_BYTES];

	memset(page, 'F', sizeof(page));
	while (count--)
		CHECK(write(fd, page, sizeof(page)) == sizeof(page));
	return fd;
}

struct ibv_mr *register_pages(void *pages, size_t count)
{
	struct ibv_mr *mr =
		ibv_reg_mr(get_loopback_nic()->pd, pages, count * PAGE_BYTES, ACCESS_READ_WRITE);

	CHECK(mr);
	return mr;
}

void deregister_mr(struct ibv_mr *mr)
{
	CHECK(!ibv_dereg_mr(mr));
}

static void handle_fault(int signal_number)
{
	siglongjmp(fault_context, signal_number);
}

static void set_fault_handler(sighandler_t handler)
{
	signal(SIGSEGV, handler);
	signal(SIGBUS, handler);
}

static bool copy_page(void *destination, const void *source)
{
	if (sigsetjmp(fault_context, true))
		return false;
	memcpy(destination, source, PAGE_BYTES);
	return true;
}

void fill_pages(void *pages, size_t count, char letter)
{
	char page[PAGE_BYTES];

	memset(page, letter, sizeof(page));
	set_fault_handler(handle_fault);
	for (size_t i = 0; i < count; i++)
		copy_page((char *)pages + i * PAGE_BYTES, page);
	set_fault_handler(SIG_DFL);
}

void fill_by_dma(const struct ibv_mr *mr, char letter)
{
	char page[PAGE_BYTES];

	memset(page, letter, sizeof(page));
	for (size_t offset = 0; offset < mr->length; offset += PAGE_BYTES)
		CHECK(!dma_write(get_loopback_nic(), mr->rkey, (uintptr_t)mr->addr + offset, page,
				 PAGE_BYTES));
}

static int get_page_letter(const char *page)
{
	if (memcmp(page, page + 1, PAGE_BYTES - 1) != 0)
		return '?';
	return page[0] ? page[0] : '0';
}

void print_pages(const char *label, const void *pages, size_t count, const struct ibv_mr *mr)
{
	char page[PAGE_BYTES];

	printf("%s: program ", label);
	set_fault_handler(handle_fault);
	for (size_t i = 0; i < count; i++)
		putchar(copy_page(page, (const char *)pages + i * PAGE_BYTES)
				? get_page_letter(page)
				: '-');
	set_fault_handler(SIG_DFL);
	if (mr)
		printf(", device ");
	for (size_t offset = 0; mr && offset < mr->length; offset += PAGE_BYTES) {
		CHECK(!dma_read(get_loopback_nic(), mr->rkey, (uintptr_t)mr->addr + offset, page,
				PAGE_BYTES));
		putchar(get_page_letter(page));
	}
	putchar('\n');
}
