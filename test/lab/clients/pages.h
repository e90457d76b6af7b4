/* SPDX-License-Identifier: MIT */
/*
 * Helpers for the clients that test memory. The program or the device fills a page with one letter.
 * A range is printed as one character per page: its letter, '0' if it is zero, '?' if its bytes
 * differ, and '-' if reading it faults.
 */
#ifndef PAGES_H
#define PAGES_H

#include "client.h"

#include <sys/mman.h>

enum {
	PROT_RW = PROT_READ | PROT_WRITE,
	MAP_PRIVATE_ANON = MAP_PRIVATE | MAP_ANONYMOUS,
	MAP_SHARED_ANON = MAP_SHARED | MAP_ANONYMOUS,
};

/* Returns this process's loopback connection, which it opens on first use. */
struct nic *get_loopback_nic(void);

/* Maps `count` pages, with MAP_FIXED unless `address` is NULL. */
uint8_t *map_pages_at(void *address, size_t count, int protection, int flags, int fd);

/* Returns an unlinked file in /dev/shm of `count` pages, filled with 'F'. */
int create_filled_file(size_t count);

/* Registers `count` pages on the loopback connection, with ACCESS_READ_WRITE. */
struct ibv_mr *register_pages(void *pages, size_t count);
void deregister_mr(struct ibv_mr *mr);

/* Fill each page with `letter`. fill_pages() skips the pages that fault. */
void fill_pages(void *pages, size_t count, char letter);
void fill_by_dma(const struct ibv_mr *mr, char letter);

/* Prints `pages` as the program reads them and, unless `mr` is NULL, `mr` as the device does. */
void print_pages(const char *label, const void *pages, size_t count, const struct ibv_mr *mr);

#endif
