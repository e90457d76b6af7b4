/* SPDX-License-Identifier: MIT */
/* The backend's fuzz targets. Each aborts if an input leaves a host object or descriptor behind. */
#ifndef FUZZ_TARGETS_H
#define FUZZ_TARGETS_H

#include <stddef.h>
#include <stdint.h>

/* A guest kernel that corrupts its requests, its page lists and its rings. */
void fuzz_queue(const uint8_t *data, size_t size);

/* A front end that reorders and corrupts its vhost-user messages. */
void fuzz_messages(const uint8_t *data, size_t size);

#endif
