/* SPDX-License-Identifier: MIT */
/* The backend's capabilities and seccomp filter. Each function exits on failure. */
#ifndef CONFINEMENT_H
#define CONFINEMENT_H

#include <stdbool.h>
#include <stdint.h>

/* Keeps CAP_IPC_LOCK, what the rights in `allow` need, and optionally CAP_DAC_OVERRIDE. */
void drop_capabilities(uint32_t allow, bool keeps_dac_override);

/* Call this before any thread is started. A forbidden system call kills the process. */
void install_seccomp_filter(void);

#endif
