/* SPDX-License-Identifier: MIT */
/* Parses and executes control commands. Those that change the instance are logged. */
#include "control_commands.h"

#include "proxy_setup.h"
#include "quota_options.h"
#include "statistics.h"

#include <inttypes.h>
#include <strings.h>

#define BLANKS " \t\r"

static void run_revoke(const struct control_target *target, const char *name, FILE *output)
{
	struct rdmaproxy_device_info device;
	size_t count = 0;

	if (revoke_device(target->proxy, name) == 0) {
		log_message("revoked %s", name);
		fputs(CONTROL_OK, output);
		return;
	}
	fprintf(output, CONTROL_ERROR "no granted device '%s'; the guest has", name);
	for (; rdmaproxy_snapshot_device(target->snapshot, count, &device) == 0; count++)
		fprintf(output, "%s %s", count ? "," : "", device.name);
	fputs(count ? "\n" : " none\n", output);
}

static void run_set_limit(struct rdmaproxy *proxy, const char *name, const char *value,
			  FILE *output)
{
	int quota = find_quota(name), error;
	uint64_t limit;

	if (quota < 0) {
		fprintf(output, CONTROL_ERROR "no limit '%s'; there are", name);
		for (size_t i = 0; i < ARRAY_SIZE(quota_names); i++)
			fprintf(output, "%s %s", i ? "," : "", quota_names[i]);
		fputc('\n', output);
	} else if (!parse_quota_limit(quota, value, &limit)) {
		fprintf(output, CONTROL_ERROR "%s takes %s, not '%s'\n", quota_names[quota],
			describe_quota_syntax(quota), value);
	} else if ((error = rdmaproxy_set_limit(proxy, quota, limit)) < 0) {
		fprintf(output, CONTROL_ERROR "cannot set the limit: %s\n", strerror(-error));
	} else {
		log_message("the limit on %s is now %" PRIu64, quota_names[quota], limit);
		fputs(CONTROL_OK, output);
	}
}

static void run_trace(struct rdmaproxy *proxy, const char *state, FILE *output)
{
	bool enable = strcasecmp(state, "on") == 0;

	if (!enable && strcasecmp(state, "off") != 0) {
		fprintf(output, CONTROL_ERROR "trace takes on or off, not '%s'\n", state);
		return;
	}
	rdmaproxy_set_log_level(proxy, enable ? RDMAPROXY_LOG_TRACE : RDMAPROXY_LOG_REFUSAL);
	log_message("tracing is now %s", enable ? "on" : "off");
	fputs(CONTROL_OK, output);
}

void run_control_command(const struct control_target *target, char *request, FILE *output)
{
	char *position;
	const char *command = strtok_r(request, BLANKS, &position);
	const char *operand = command ? strtok_r(NULL, BLANKS, &position) : NULL;
	/* The rest of the line, since a size may contain a space: "1 GiB". */
	const char *value = operand ? strtok_r(NULL, "\r", &position) : NULL;

	if (command && !operand && strcasecmp(command, "stats") == 0) {
		fputs(CONTROL_OK, output);
		write_prometheus_metrics(target->proxy, output);
	} else if (operand && !value && strcasecmp(command, "revoke") == 0) {
		run_revoke(target, operand, output);
	} else if (operand && !value && strcasecmp(command, "trace") == 0) {
		run_trace(target->proxy, operand, output);
	} else if (value && strcasecmp(command, "set-limit") == 0) {
		run_set_limit(target->proxy, operand, value, output);
	} else {
		fputs(CONTROL_ERROR
		      "expected stats, revoke DEVICE, set-limit NAME VALUE or trace on|off\n",
		      output);
	}
}
