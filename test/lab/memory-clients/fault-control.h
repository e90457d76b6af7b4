/* SPDX-License-Identifier: MIT */
/* The file through which a guest tells faulty-sandbox which injected system call to fail. */
#ifndef FAULT_CONTROL_H
#define FAULT_CONTROL_H

#include <stdint.h>

#define FAULT_CONTROL_FILE "/tmp/fault-control"

/* The file's content. faulty-sandbox creates it, and the guest writes it. */
struct fault_control {
	/* Decremented by each injected call while it is positive. The call that makes it 0 fails.
	 */
	uint32_t countdown;
};

#endif
