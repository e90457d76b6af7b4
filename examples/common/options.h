/* SPDX-License-Identifier: MIT */
/* The grant, policy, quota and trace options, to which each program adds its own. */
#ifndef OPTIONS_H
#define OPTIONS_H

#include "logging.h"

#include <stdbool.h>

/* `items` is NULL-terminated, or is NULL if the option was not given. */
struct string_list {
	const char **items;
	size_t count;
};

struct proxy_options {
	struct string_list devices, gpus, addresses, peers;
	bool all_devices, no_device; /* --device all, --device none */
	bool stats, trace;
	uint32_t allow;
	uint64_t limits[RDMAPROXY_QUOTA_COUNT];
	const char *control, *netns, *sysfs, *save_snapshot;
};

/* A long option of one program. `parse` gets NULL as `value` unless `has_value` is set. */
struct program_option {
	const char *name;
	bool has_value;
	void (*parse)(const char *name, const char *value);
};

struct command_line_spec {
	const char *help_header; /* printed before the common options */
	const char *help_footer; /* printed after them */
	const struct program_option *options;
	size_t option_count;
};

/* Fills `options` and returns the operands in `argv`. Exits after --help or a usage error. */
char **parse_options(int argc, char **argv, const struct command_line_spec *spec,
		     struct proxy_options *options);

/* Parses `text`, the value of --`option`, and exits with a message if it is invalid. */
int parse_signal(const char *option, const char *text);

#endif
