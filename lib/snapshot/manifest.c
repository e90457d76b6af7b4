/* SPDX-License-Identifier: MIT */
/* Parses a saved snapshot's manifest (see docs/snapshot.md), and checks that its tree is intact. */
#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "snapshot/collector.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct manifest_parser {
	struct collector *collector;
	const char *cursor;
	unsigned int line;
	char word[VALUE_SIZE];
};

static bool report_syntax_error(struct manifest_parser *parser, const char *problem)
{
	SET_ERROR(parser->collector, -EINVAL, "%s/" MANIFEST_NAME ", line %u: %s%s%s%s",
		  parser->collector->path, parser->line, problem, parser->word[0] ? " at \"" : "",
		  parser->word, parser->word[0] ? "\"" : "");
	return false;
}

/* Reads the next word of the current line. Returns false at the end of the line. */
static bool read_word(struct manifest_parser *parser)
{
	const char *start = parser->cursor + strspn(parser->cursor, " \t=");
	const int length = strcspn(start, " \t=#\r\n");

	snprintf(parser->word, sizeof(parser->word), "%.*s", length, start);
	parser->cursor = start + length;
	return length > 0 && !parser->collector->error;
}

/* Reads the first word of the next nonblank line. A word left on the current line is an error. */
static bool read_line(struct manifest_parser *parser)
{
	if (read_word(parser))
		return report_syntax_error(parser, "expected the end of the line");
	while (*parser->cursor && !parser->collector->error) {
		parser->cursor += strcspn(parser->cursor, "\r\n");
		parser->cursor +=
			strncmp(parser->cursor, "\r\n", 2) == 0 ? 2 : *parser->cursor != '\0';
		parser->line++;
		if (read_word(parser))
			return true;
	}
	return false;
}

static bool is_keyword(const struct manifest_parser *parser, const char *keyword)
{
	return strcasecmp(parser->word, keyword) == 0;
}

static bool read_number(struct manifest_parser *parser, size_t size, uint64_t *value)
{
	char *end;

	read_word(parser);
	errno = 0;
	*value = strtoull(parser->word, &end, strncasecmp(parser->word, "0x", 2) == 0 ? 16 : 10);
	if (!isdigit((uint8_t)parser->word[0]) || *end)
		return report_syntax_error(parser, "expected a number");
	if (errno || (size < sizeof(*value) && *value >> (size * CHAR_BIT)))
		return report_syntax_error(parser, "the number is too large");
	return true;
}

/* Returns a parser whose cursor is after the version number. */
static struct manifest_parser parse_version(struct collector *collector)
{
	const struct tree_entry *file =
		rdmaproxy__load_path(collector, collector->root, MANIFEST_NAME);
	struct manifest_parser parser = {
		collector, rdmaproxy__load_text(collector, collector->root, MANIFEST_NAME), 1, ""
	};
	uint64_t version = 0;

	if (!file || strlen(parser.cursor) != file->size)
		SET_ERROR(collector, -EINVAL,
			  "%s/" MANIFEST_NAME " is not a readable file of ASCII or UTF-8 text",
			  collector->path);
	if (strncmp(parser.cursor, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		parser.cursor += strlen(BYTE_ORDER_MARK);
	if (!(read_word(&parser) || read_line(&parser)) || !is_keyword(&parser, "version"))
		report_syntax_error(&parser, "expected \"version\"");
	else if (read_number(&parser, sizeof(version), &version) && version != FORMAT_VERSION)
		SET_ERROR(collector, -ENOTSUP,
			  "%s is a snapshot of format version %" PRIu64
			  "; this library reads version %d",
			  collector->path, version, FORMAT_VERSION);
	return parser;
}

void rdmaproxy__check_manifest_version(struct collector *collector)
{
	parse_version(collector);
}

static void parse_device(struct manifest_parser *parser)
{
	const struct rdmaproxy_snapshot *snapshot = parser->collector->snapshot;
	const unsigned int required_mask = 1U << DEVICE_ATTR_INDEX | 1U << DEVICE_ATTR_DRIVER_ID;
	struct snapshot_device ungranted = { 0 };
	struct snapshot_device *device = &ungranted;
	unsigned int seen_mask = 0;

	read_word(parser);
	for (size_t i = 0; i < snapshot->device_count; i++)
		if (is_keyword(parser, snapshot->devices[i].node.name))
			device = &snapshot->devices[i];
	if (device->is_in_manifest)
		report_syntax_error(parser, "the device is listed twice");
	device->is_in_manifest = true;
	while (read_word(parser)) {
		size_t i = 0;

		while (i < DEVICE_ATTR_COUNT &&
		       !is_keyword(parser, rdmaproxy__device_attribute_specs[i].name))
			i++;
		if (i == DEVICE_ATTR_COUNT || seen_mask & 1U << i)
			report_syntax_error(parser, "unknown or repeated name");
		else if (read_number(parser, rdmaproxy__device_attribute_specs[i].size,
				     &device->attributes[i]))
			seen_mask |= 1U << i;
	}
	if ((seen_mask & required_mask) != required_mask)
		report_syntax_error(parser, "a device needs an index and a driver");
}

static void check_devices(struct collector *collector)
{
	const struct snapshot_device *devices = collector->snapshot->devices;

	for (size_t i = 0; i < collector->snapshot->device_count; i++) {
		if (!devices[i].is_in_manifest)
			SET_ERROR(collector, -EINVAL,
				  "%s/" MANIFEST_NAME " has no line for %s, the node of %s",
				  collector->path, devices[i].node.name, devices[i].name);
		for (size_t j = 0; j < i; j++)
			if (devices[i].attributes[DEVICE_ATTR_INDEX] ==
			    devices[j].attributes[DEVICE_ATTR_INDEX])
				SET_ERROR(collector, -EINVAL,
					  "%s/" MANIFEST_NAME " gives %s and %s the same index",
					  collector->path, devices[j].name, devices[i].name);
	}
}

void rdmaproxy__load_manifest(struct collector *collector, bool with_gpus)
{
	struct manifest_parser parser = parse_version(collector);

	while (read_line(&parser)) {
		if (is_keyword(&parser, "device"))
			parse_device(&parser);
		else if (is_keyword(&parser, "netns"))
			read_number(&parser, sizeof(uint8_t), &collector->snapshot->shares_netns);
		else if (!is_keyword(&parser, "gpu") || !read_word(&parser))
			report_syntax_error(
				&parser, "expected \"device\", \"netns\" or \"gpu\" and a value");
		else if (with_gpus)
			rdmaproxy__collect_gpu(collector, parser.word);
	}
	check_devices(collector);
}

/* Searches the directories that can be bus devices, such as "pci0000:00", for the RDMA device. */
static bool has_device_directory(struct collector *collector, struct tree_entry *directory,
				 const char *name)
{
	if (!directory || !S_ISDIR(directory->mode) ||
	    !rdmaproxy__load_path(collector, directory, ""))
		return false;
	if (rdmaproxy__find_child(rdmaproxy__load_path(collector, directory, "infiniband"), name))
		return true;
	FOR_EACH_CHILD(child, directory)
		if ((strpbrk(child->name, ":.-") || strcmp(child->name, "virtual") == 0 ||
		     strcmp(child->name, "platform") == 0) &&
		    has_device_directory(collector, child, name))
			return true;
	return false;
}

/*
 * An entry of class/infiniband is saved as a directory only if the source had it so, and nothing
 * for that device is then saved under devices/.
 */
void rdmaproxy__check_saved_links(struct collector *collector)
{
	struct tree_entry *class =
		rdmaproxy__load_path(collector, collector->root, "class/infiniband");
	struct tree_entry *devices = rdmaproxy__find_child(collector->root, "devices");

	FOR_EACH_CHILD(entry, class)
		if (!S_ISLNK(entry->mode) && has_device_directory(collector, devices, entry->name))
			SET_ERROR(collector, -EINVAL,
				  "%s/%s is not a symbolic link, so the PCI topology is lost: copy "
				  "a snapshot with cp -a or tar, not cp -L, and check it out with "
				  "core.symlinks=true",
				  collector->path, entry->path);
}
