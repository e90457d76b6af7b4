/* SPDX-License-Identifier: MIT */
/* Parses quota names and limits. */
#include "quota_options.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t\r\n"

const char *const quota_names[RDMAPROXY_QUOTA_COUNT] = {
	[RDMAPROXY_QUOTA_PINNED] = "pinned",
	[RDMAPROXY_QUOTA_OBJECTS] = "objects",
	[RDMAPROXY_QUOTA_DESCRIPTORS] = "descriptors",
	[RDMAPROXY_QUOTA_MAPPINGS] = "mappings",
	[RDMAPROXY_QUOTA_DEVICE_MAPPINGS] = "device-mappings",
};

/* Advances `*text` past `prefix` if it starts with that, in any case. */
static bool skip_prefix(const char **text, const char *prefix)
{
	bool matches = strncasecmp(*text, prefix, strlen(prefix)) == 0;

	if (matches)
		*text += strlen(prefix);
	return matches;
}

int find_quota(const char *name)
{
	skip_prefix(&name, "--");
	skip_prefix(&name, "max-");
	for (int quota = 0; quota < RDMAPROXY_QUOTA_COUNT; quota++)
		if (strcasecmp(name, quota_names[quota]) == 0)
			return quota;
	return -1;
}

/* K, KB and KiB all mean 1024, as they do to Docker and ulimit. */
static uint64_t parse_unit(const char **text)
{
	static const char unit_letters[] = "KMGTP";
	const char *letter = **text ? strchr(unit_letters, toupper((unsigned char)**text)) : NULL;

	if (letter) {
		++*text;
		skip_prefix(text, "i");
	}
	skip_prefix(text, "B");
	return letter ? UINT64_C(1) << (10 * (letter - unit_letters + 1)) : 1;
}

static bool parse_number(const char *text, bool is_size, uint64_t *number)
{
	const char *digits_end = text + strspn(text, is_size ? "0123456789." : "0123456789");
	const char *suffix = digits_end + strspn(digits_end, BLANKS);
	char *parsed_end;
	long double value = strtold(text, &parsed_end);

	if (is_size)
		value *= parse_unit(&suffix);
	if (parsed_end != digits_end || suffix[strspn(suffix, BLANKS)] || value < 1 ||
	    value > INT64_MAX)
		return false;
	*number = (uint64_t)value;
	return true;
}

bool parse_quota_limit(enum rdmaproxy_quota quota, const char *text, uint64_t *limit)
{
	text += strspn(text, BLANKS);
	if (!skip_prefix(&text, "unlimited"))
		return parse_number(text, quota == RDMAPROXY_QUOTA_PINNED, limit);
	*limit = UINT64_MAX;
	return !text[strspn(text, BLANKS)];
}

const char *describe_quota_syntax(enum rdmaproxy_quota quota)
{
	return quota == RDMAPROXY_QUOTA_PINNED
		       ? "a size above zero, such as 512M or 1GiB, or 'unlimited'"
		       : "a whole number above zero, or 'unlimited'";
}
