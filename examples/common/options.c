/* SPDX-License-Identifier: MIT */
/* Parses the command line. */
#include "options.h"

#include "quota_options.h"

#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
	"Grants and policy:\n"
	"  --device NAME        an RDMA device (rxe0), its node or netdev, 'all' or 'none'\n"
	"  --gpu PCI            a GPU to show in /sys, such as 0000:3b:00.0\n"
	"  --address IP         only the GIDs of these addresses (default: all)\n"
	"  --peer CIDR          only peers in these networks (default: any)\n"
	"  --allow RIGHT        raw, sniff, devx, low-ports, qkey, unbound, device-memory,\n"
	"                       any-qpn, data-direct\n"
	"Each may be repeated, or given a list with commas.\n"
	"  --netns PATH         run in this network namespace, such as /run/netns/pod\n"
	"\n"
	"Limits, each of which may be 'unlimited':\n"
	"  --max-pinned SIZE    registered memory, such as 512M or 1.5GiB (default: 3/4 of RAM)\n"
	"  --max-objects N      verbs objects, rdma_cm ids and groups (default: 2097152)\n"
	"  --max-descriptors N  host descriptors (default: half the hard limit, at most 65536)\n"
	"  --max-mappings N     mappings of mirrors (default: half of vm.max_map_count)\n"
	"  --max-device-mappings N\n"
	"                       mappings of device memory and queues (default: 32768)\n"
	"\n"
	"Diagnostics:\n"
	"  --control SOCKET     accept commands from rdmaproxyctl on this Unix socket\n"
	"  --trace              print each request on stderr\n"
	"  --stats              print usage figures on stderr at exit\n"
	"  --save-snapshot DIR  save the devices' topology in DIR\n"
	"  --sysfs DIR          read the topology from DIR instead of /sys\n"
	"  --help               print this text\n"
	"  --version            print the version\n";

enum option_id {
	OPTION_HELP = 'h',
	OPTION_ADDRESS = 256,
	OPTION_ALLOW,
	OPTION_CONTROL,
	OPTION_DEVICE,
	OPTION_GPU,
	OPTION_MAX_DESCRIPTORS,
	OPTION_MAX_DEVICE_MAPPINGS,
	OPTION_MAX_MAPPINGS,
	OPTION_MAX_OBJECTS,
	OPTION_MAX_PINNED,
	OPTION_NETNS,
	OPTION_PEER,
	OPTION_SAVE_SNAPSHOT,
	OPTION_STATS,
	OPTION_SYSFS,
	OPTION_TRACE,
	OPTION_VERSION,
	FIRST_PROGRAM_OPTION,
};

static const struct option common_options[] = {
	{ "address", required_argument, NULL, OPTION_ADDRESS },
	{ "allow", required_argument, NULL, OPTION_ALLOW },
	{ "control", required_argument, NULL, OPTION_CONTROL },
	{ "device", required_argument, NULL, OPTION_DEVICE },
	{ "gpu", required_argument, NULL, OPTION_GPU },
	{ "help", no_argument, NULL, OPTION_HELP },
	{ "max-descriptors", required_argument, NULL, OPTION_MAX_DESCRIPTORS },
	{ "max-device-mappings", required_argument, NULL, OPTION_MAX_DEVICE_MAPPINGS },
	{ "max-mappings", required_argument, NULL, OPTION_MAX_MAPPINGS },
	{ "max-objects", required_argument, NULL, OPTION_MAX_OBJECTS },
	{ "max-pinned", required_argument, NULL, OPTION_MAX_PINNED },
	{ "netns", required_argument, NULL, OPTION_NETNS },
	{ "peer", required_argument, NULL, OPTION_PEER },
	{ "save-snapshot", required_argument, NULL, OPTION_SAVE_SNAPSHOT },
	{ "stats", no_argument, NULL, OPTION_STATS },
	{ "sysfs", required_argument, NULL, OPTION_SYSFS },
	{ "trace", no_argument, NULL, OPTION_TRACE },
	{ "version", no_argument, NULL, OPTION_VERSION },
};

#define BLANKS " \t\r\n"

/* An empty list is an error, because the library would treat it as "no restriction". */
static void append_list_items(struct string_list *list, const char *option, const char *text)
{
	size_t previous_count = list->count;

	while (*(text += strspn(text, "," BLANKS))) {
		size_t length = strcspn(text, "," BLANKS);

		list->items = reallocarray(list->items, list->count + 2, sizeof(*list->items));
		if (!list->items)
			log_fatal("cannot store --%s: %s", option, describe_error(ENOMEM));
		list->items[list->count++] = memcpy(allocate_or_exit(length + 1), text, length);
		list->items[list->count] = NULL;
		text += length;
	}
	if (list->count == previous_count)
		log_fatal("--%s needs a value", option);
}

static uint32_t parse_right(const char *name)
{
	static const struct {
		const char *name;
		enum rdmaproxy_allow right;
	} rights[] = {
		{ "raw", RDMAPROXY_ALLOW_RAW },
		{ "sniff", RDMAPROXY_ALLOW_SNIFF },
		{ "devx", RDMAPROXY_ALLOW_DEVX },
		{ "low-ports", RDMAPROXY_ALLOW_LOW_PORTS },
		{ "qkey", RDMAPROXY_ALLOW_QKEY },
		{ "unbound", RDMAPROXY_ALLOW_UNBOUND },
		{ "device-memory", RDMAPROXY_ALLOW_DEVICE_MEMORY },
		{ "any-qpn", RDMAPROXY_ALLOW_ANY_QPN },
		{ "data-direct", RDMAPROXY_ALLOW_DATA_DIRECT },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rights); i++)
		if (strcasecmp(name, rights[i].name) == 0)
			return rights[i].right;
	log_fatal(
		"--allow has no right '%s'; there are raw, sniff, devx, low-ports, qkey, unbound, "
		"device-memory, any-qpn and data-direct",
		name);
}

static void parse_limit_option(struct proxy_options *options, const char *name, const char *text)
{
	enum rdmaproxy_quota quota = find_quota(name);

	if (!parse_quota_limit(quota, text, &options->limits[quota]))
		log_fatal("--%s takes %s, not '%s'", name, describe_quota_syntax(quota), text);
}

int parse_signal(const char *option, const char *text)
{
	static const struct {
		const char *name;
		int number;
	} signals[] = { { "HUP", SIGHUP },   { "INT", SIGINT },   { "QUIT", SIGQUIT },
			{ "USR1", SIGUSR1 }, { "USR2", SIGUSR2 }, { "ALRM", SIGALRM },
			{ "TERM", SIGTERM } };
	const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
	char *end;
	long number = strtol(text, &end, 10);

	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		if (strcasecmp(name, signals[i].name) == 0 ||
		    (number == signals[i].number && !*end))
			return signals[i].number;
	log_fatal("--%s takes HUP, INT, QUIT, USR1, USR2, ALRM or TERM, not '%s'", option, text);
}

static void apply_option(struct proxy_options *options, struct string_list *rights,
			 enum option_id id, const char *name)
{
	switch (id) {
	case OPTION_ADDRESS:
		append_list_items(&options->addresses, name, optarg);
		break;
	case OPTION_ALLOW:
		append_list_items(rights, name, optarg);
		break;
	case OPTION_CONTROL:
		options->control = optarg;
		break;
	case OPTION_DEVICE:
		append_list_items(&options->devices, name, optarg);
		break;
	case OPTION_GPU:
		append_list_items(&options->gpus, name, optarg);
		break;
	case OPTION_MAX_DESCRIPTORS:
	case OPTION_MAX_DEVICE_MAPPINGS:
	case OPTION_MAX_MAPPINGS:
	case OPTION_MAX_OBJECTS:
	case OPTION_MAX_PINNED:
		parse_limit_option(options, name, optarg);
		break;
	case OPTION_NETNS:
		options->netns = optarg;
		break;
	case OPTION_PEER:
		append_list_items(&options->peers, name, optarg);
		break;
	case OPTION_SAVE_SNAPSHOT:
		options->save_snapshot = optarg;
		break;
	case OPTION_STATS:
		options->stats = true;
		break;
	case OPTION_SYSFS:
		options->sysfs = optarg;
		break;
	case OPTION_TRACE:
		options->trace = true;
		break;
	case OPTION_VERSION:
		print_version_and_exit();
	default:
		log_fatal("try --help");
	}
}

/* Returns the getopt_long() table of the common options and those of `spec`. */
static struct option *build_option_table(const struct command_line_spec *spec)
{
	size_t common_count = ARRAY_SIZE(common_options);
	struct option *table =
		allocate_or_exit((common_count + spec->option_count + 1) * sizeof(*table));

	memcpy(table, common_options, sizeof(common_options));
	for (size_t i = 0; i < spec->option_count; i++)
		table[common_count + i] = (struct option){
			.name = spec->options[i].name,
			.has_arg = spec->options[i].has_value ? required_argument : no_argument,
			.val = FIRST_PROGRAM_OPTION + (int)i,
		};
	return table;
}

/* Returns whether `keyword` is among the devices, and exits unless it is the only one. */
static bool has_device_keyword(const struct string_list *devices, const char *keyword)
{
	for (size_t i = 0; i < devices->count; i++) {
		if (strcasecmp(devices->items[i], keyword) != 0)
			continue;
		if (devices->count > 1)
			log_fatal("--device %s cannot be combined with another --device", keyword);
		return true;
	}
	return false;
}

char **parse_options(int argc, char **argv, const struct command_line_spec *spec,
		     struct proxy_options *options)
{
	static struct string_list rights;
	struct option *table = build_option_table(spec);
	int id, index = 0;

	while ((id = getopt_long(argc, argv, "+h", table, &index)) != -1) {
		if (id == OPTION_HELP) {
			printf("%s\n%s\n%s", spec->help_header, help, spec->help_footer);
			exit(EXIT_SUCCESS);
		}
		if (id >= FIRST_PROGRAM_OPTION)
			spec->options[id - FIRST_PROGRAM_OPTION].parse(table[index].name, optarg);
		else
			apply_option(options, &rights, id, table[index].name);
	}
	free(table);

	for (size_t i = 0; i < rights.count; i++)
		options->allow |= parse_right(rights.items[i]);
	if ((options->allow & RDMAPROXY_ALLOW_SNIFF) && !(options->allow & RDMAPROXY_ALLOW_RAW))
		log_fatal("--allow sniff has no effect without raw; use --allow raw,sniff");
	options->all_devices = has_device_keyword(&options->devices, "all");
	options->no_device = has_device_keyword(&options->devices, "none");
	if (options->no_device)
		options->devices.items[0] = NULL;
	return argv + optind;
}
