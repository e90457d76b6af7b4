/* SPDX-License-Identifier: MIT */
/* The list is private memory: only the futex offset points into guest RAM. */
#include "status_word.h"

#include "../../common/logging.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

_Static_assert(VRDMA_STATUS_DIED == FUTEX_OWNER_DIED, "the kernel stores this value");

void status_word_init(struct status_word *status)
{
	size_t size;

	*status = (struct status_word){ .head.list.next = &status->head.list,
					.entry.next = &status->head.list,
					.owner_tid = (uint32_t)gettid() };
	check_or_exit(syscall(SYS_get_robust_list, 0, &status->libc_head, &size),
		      "get the robust futex list");
	check_or_exit(syscall(SYS_set_robust_list, &status->head, sizeof(status->head)),
		      "set the robust futex list");
}

void status_word_destroy(struct status_word *status)
{
	syscall(SYS_set_robust_list, status->libc_head, sizeof(*status->libc_head));
}

int status_word_attach(struct status_word *status, uint32_t *word)
{
	if (!atomic_compare_exchange_strong(&status->word, &(uint32_t *){ NULL }, word))
		return -EBUSY;
	status->head.futex_offset = (long)((uintptr_t)word - (uintptr_t)&status->entry);
	__atomic_store_n(&status->head.list.next, &status->entry, __ATOMIC_RELEASE);
	__atomic_store_n(word, status->owner_tid, __ATOMIC_RELEASE);
	return 0;
}

void status_word_detach(struct status_word *status, enum vrdma_status value)
{
	uint32_t *word = atomic_exchange(&status->word, NULL);

	if (word)
		__atomic_store_n(word, value, __ATOMIC_RELEASE);
	__atomic_store_n(&status->head.list.next, &status->head.list, __ATOMIC_RELEASE);
}
