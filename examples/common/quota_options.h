/* SPDX-License-Identifier: MIT */
/* The names and value syntax of the quotas, for --max-NAME and for `set-limit NAME`. */
#ifndef QUOTA_OPTIONS_H
#define QUOTA_OPTIONS_H

#include "logging.h"

#include <stdbool.h>

extern const char *const quota_names[RDMAPROXY_QUOTA_COUNT];

/* Returns the quota called `name`, with or without "max-" or "--max-", or -1. */
int find_quota(const char *name);

/* Parses a limit, with UINT64_MAX for "unlimited". Returns false if `text` is invalid. */
bool parse_quota_limit(enum rdmaproxy_quota quota, const char *text, uint64_t *limit);

/* Describes the values that parse_quota_limit() accepts, for an error message. */
const char *describe_quota_syntax(enum rdmaproxy_quota quota);

#endif
