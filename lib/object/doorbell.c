/* SPDX-License-Identifier: MIT */
/*
 * Shares one mirror among the objects whose doorbell records lie in one page of a file. mlx5 and
 * ERDMA cache a doorbell page by its address, so the mirror stays mapped until the last of those
 * objects is destroyed. Their caches are lists, so sharing also keeps creation linear.
 */
#include <search.h>
#include <stdlib.h>

#include "object/pin.h"

struct doorbell_page {
	struct file_page page;
	struct mirror mirror;
	size_t references; /* guarded by proxy->lock */
};

static int compare_pages(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(struct file_page));
}

static void reference_doorbell(struct doorbell_page *doorbell, struct mirror *mirror)
{
	doorbell->references++;
	*mirror = (struct mirror){ .address = doorbell->mirror.address, .doorbell = doorbell };
}

bool rdmaproxy__find_doorbell(struct rdmaproxy *proxy, const struct file_page *page,
			      struct mirror *mirror)
{
	struct doorbell_page *const *node;

	pthread_mutex_lock(&proxy->lock);
	node = tfind(page, &proxy->doorbell_pages, compare_pages);
	if (node)
		reference_doorbell(*node, mirror);
	pthread_mutex_unlock(&proxy->lock);
	return node;
}

/* If another thread has mapped the same page meanwhile, the mirror stays private. */
int rdmaproxy__share_doorbell(struct rdmaproxy *proxy, const struct file_page *page,
			      struct mirror *mirror)
{
	struct doorbell_page *doorbell = malloc(sizeof(*doorbell));
	struct doorbell_page *const *node;

	if (!doorbell)
		return -ENOMEM;
	*doorbell = (struct doorbell_page){ .page = *page, .mirror = *mirror };
	pthread_mutex_lock(&proxy->lock);
	node = tsearch(doorbell, &proxy->doorbell_pages, compare_pages);
	if (node && *node == doorbell)
		reference_doorbell(doorbell, mirror);
	pthread_mutex_unlock(&proxy->lock);
	if (!mirror->doorbell)
		free(doorbell);
	return node ? 0 : -ENOMEM;
}

void rdmaproxy__put_doorbell(struct rdmaproxy *proxy, struct mirror *mirror)
{
	struct doorbell_page *doorbell = mirror->doorbell;
	bool is_last;

	pthread_mutex_lock(&proxy->lock);
	is_last = --doorbell->references == 0;
	if (is_last)
		tdelete(doorbell, &proxy->doorbell_pages, compare_pages);
	pthread_mutex_unlock(&proxy->lock);
	*mirror = is_last ? doorbell->mirror : (struct mirror){ 0 };
	if (is_last)
		free(doorbell);
}

void rdmaproxy__free_doorbells(struct rdmaproxy *proxy)
{
	tdestroy(proxy->doorbell_pages, free);
}
