/* SPDX-License-Identifier: MIT */
/* The counters that --stats and `rdmaproxyctl stats` print. */
#include "statistics.h"

#include "quota_options.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stddef.h>
#include <string.h>

static atomic_uint_fast64_t request_count;

void count_request(void)
{
	atomic_fetch_add_explicit(&request_count, 1, memory_order_relaxed);
}

void print_statistics(struct rdmaproxy *proxy)
{
	struct rdmaproxy_usage usage;

	rdmaproxy_usage(proxy, &usage);
	for (size_t i = 0; i < ARRAY_SIZE(quota_names); i++)
		log_message("%s: current %" PRIu64 ", peak %" PRIu64 ", limit %" PRIu64,
			    quota_names[i], usage.current[i], usage.peak[i], usage.limit[i]);
	log_message("requests: %" PRIu64, (uint64_t)request_count);
	log_message("refusals: %" PRIu64, usage.refusals);
}

struct metric_family {
	const char *name, *type, *help;
	size_t offset; /* of the value in struct rdmaproxy_usage or rdmaproxy_statistics */
};

struct metric_writer {
	const struct metric_family *family;
	FILE *output;
};

static void write_family_header(const struct metric_family *family, FILE *output)
{
	fprintf(output, "# HELP %s %s\n# TYPE %s %s\n", family->name, family->help, family->name,
		family->type);
}

static void write_label(const char *name, const char *value, FILE *output)
{
	fprintf(output, "%s=\"", name);
	for (; value && *value; value++) {
		if (strchr("\\\"\n", *value))
			fputc('\\', output);
		fputc(*value == '\n' ? 'n' : *value, output);
	}
	fputc('"', output);
}

/* Ends a sample with the uint64_t at `offset` in `source`. */
static void write_value(const void *source, size_t offset, FILE *output)
{
	uint64_t value;

	memcpy(&value, (const char *)source + offset, sizeof(value));
	if (value == UINT64_MAX)
		fputs("} +Inf\n", output);
	else
		fprintf(output, "} %" PRIu64 "\n", value);
}

static void write_type_sample(void *opaque, const struct rdmaproxy_statistics *statistics)
{
	const struct metric_writer *writer = opaque;

	fprintf(writer->output, "%s{", writer->family->name);
	write_label("device", statistics->device, writer->output);
	fputc(',', writer->output);
	write_label("type", statistics->type, writer->output);
	write_value(statistics, writer->family->offset, writer->output);
}

void write_prometheus_metrics(struct rdmaproxy *proxy, FILE *output)
{
	static const struct metric_family by_quota[] = {
		{ "rdmaproxy_quota_usage", "gauge", "Current use of a quota; pinned is in bytes.",
		  offsetof(struct rdmaproxy_usage, current) },
		{ "rdmaproxy_quota_peak", "gauge", "Highest use of a quota.",
		  offsetof(struct rdmaproxy_usage, peak) },
		{ "rdmaproxy_quota_limit", "gauge", "Limit of a quota.",
		  offsetof(struct rdmaproxy_usage, limit) },
	};
	static const struct metric_family by_type[] = {
		{ "rdmaproxy_objects", "gauge", "Objects that the guest holds.",
		  offsetof(struct rdmaproxy_statistics, objects) },
		{ "rdmaproxy_requests_total", "counter", "Requests from the guest.",
		  offsetof(struct rdmaproxy_statistics, requests) },
		{ "rdmaproxy_refusals_total", "counter", "Requests that the library refused.",
		  offsetof(struct rdmaproxy_statistics, refusals) },
	};
	struct rdmaproxy_usage usage;

	rdmaproxy_usage(proxy, &usage);
	for (size_t i = 0; i < ARRAY_SIZE(by_quota); i++) {
		write_family_header(&by_quota[i], output);
		for (size_t quota = 0; quota < ARRAY_SIZE(quota_names); quota++) {
			fprintf(output, "%s{", by_quota[i].name);
			write_label("quota", quota_names[quota], output);
			write_value(&usage, by_quota[i].offset + quota * sizeof(uint64_t), output);
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(by_type); i++) {
		write_family_header(&by_type[i], output);
		rdmaproxy_get_statistics(proxy, write_type_sample,
					 &(struct metric_writer){ &by_type[i], output });
	}
}
