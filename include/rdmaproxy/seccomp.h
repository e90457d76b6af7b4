/* SPDX-License-Identifier: MIT */
/* The host system calls that the library makes, for the embedder's own seccomp filter. */
#ifndef RDMAPROXY_SECCOMP_H
#define RDMAPROXY_SECCOMP_H

#include <seccomp.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * Allows the system calls that the library makes after rdmaproxy_create(), including those of the
 * C library's allocator and locks. Collect or save a snapshot, and create the instance, before
 * loading the filter.
 *
 * @filter: the embedder's filter, not yet loaded
 *
 * @returns 0, or the negative errno of seccomp_rule_add().
 */
int rdmaproxy_seccomp_allow(scmp_filter_ctx filter);

#ifdef __cplusplus
}
#endif

#endif
