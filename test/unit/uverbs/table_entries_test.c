/* SPDX-License-Identifier: MIT */
/*
 * Every method and write command has a table entry, which is either handled or deliberately
 * refused. The tests send requests instead of reading the tables: a trace line starts with the
 * entry's name.
 */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/scenario.h"
#include "support/verbs_fixture.h"

enum {
	NAME_SIZE = 64,
	LIST_SIZE = 4096,
	MAX_OBJECTS = 32,
	MAX_METHODS = 16,
	MAX_COMMANDS = 256,
	HEADER_SIZE = 1 << 16
};

/* Names, each with a space on both sides. */
struct name_list {
	char text[LIST_SIZE];
};

static struct name_list methods = { " " }, commands = { " " }, handled = { " " };

static bool has_name(const struct name_list *name_list, const char *name)
{
	char word[NAME_SIZE + 2];

	snprintf(word, sizeof(word), " %s ", name);
	return strstr(name_list->text, word);
}

static void add_name(struct name_list *name_list, const char *line)
{
	size_t used = strlen(name_list->text);
	char name[NAME_SIZE];

	if (sscanf(line, "%*s %63[A-Z_]", name) == 1 && !has_name(name_list, name))
		snprintf(name_list->text + used, sizeof(name_list->text) - used, "%s ", name);
}

/* Sends every id with no attributes, and records the entries that the trace names. */
static void find_table_entries(void)
{
	struct context context = open_context(RXE0, TRANSPORT_INVOKE);
	struct request request;

	for (uint32_t id = 0; id < MAX_OBJECTS * MAX_METHODS; id++) {
		guest_clear_log(guest);
		request_init_method(&request, &context, id / MAX_METHODS, id % MAX_METHODS);
		request_send(&request);
		add_name(&methods, guest->log);
	}
	for (uint32_t id = 0; id < 2 * MAX_COMMANDS; id++) {
		guest_clear_log(guest);
		send_command(&context, id / 2 | (id % 2 ? IB_USER_VERBS_CMD_FLAG_EXTENDED : 0),
			     NO_BUFFER, NO_BUFFER, NULL);
		add_name(&commands, guest->log);
	}
	close_device(&context);
}

/* Requires a table entry for each enumerator in `header` that starts with `prefix`. */
static void require_table_entries(const char *directory, const char *header, const char *prefix,
				  const char *entry_prefix, const struct name_list *entries)
{
	static char text[HEADER_SIZE];
	size_t found = 0;

	snprintf(text, sizeof(text), "%s/%s", directory, header);

	FILE *file = fopen(text, "re");

	ck_assert_msg(file, "cannot read %s", text);
	while (fgets(text, sizeof(text), file)) {
		const char *start = text + strspn(text, " \t");
		char name[NAME_SIZE];

		if (strncmp(start, prefix, strlen(prefix)) != 0)
			continue;
		start += strlen(prefix);
		snprintf(name, sizeof(name), "%s%.*s", entry_prefix, (int)strcspn(start, " ,=\n"),
			 start);
		found++;

		/* INVOKE_WRITE is the transport of the write commands, and uses their entries. */
		ck_assert_msg(has_name(entries, name) || strcmp(name, "INVOKE_WRITE") == 0,
			      "%s/%s names %s, which has no table entry", directory, header, name);
	}
	fclose(file);
	ck_assert_uint_ge(found, 12);
}

static void check_headers(const char *directory)
{
	require_table_entries(directory, "ib_user_ioctl_cmds.h", "UVERBS_METHOD_", "", &methods);
	require_table_entries(directory, "ib_user_verbs.h", "IB_USER_VERBS_CMD_", "", &commands);
	require_table_entries(directory, "ib_user_verbs.h", "IB_USER_VERBS_EX_CMD_", "EX_",
			      &commands);
}

/* UAPI_DIRECTORIES is a colon-separated list of newer copies of /usr/include/rdma. */
TEST(every_command_in_the_headers_has_a_table_entry)
{
	const char *variable = getenv("UAPI_DIRECTORIES");
	char *directories = strdup(variable ? variable : "");

	find_table_entries();
	check_headers("/usr/include/rdma");
	for (char *directory = strtok(directories, ":"); directory; directory = strtok(NULL, ":"))
		check_headers(directory);
	free(directories);
}

static const struct {
	const char *name;
	uint16_t object, method;
} refused_methods[] = {
	{ "ADVISE_MR", UVERBS_OBJECT_MR, UVERBS_METHOD_ADVISE_MR },
	{ "FLOW_ACTION_ESP_CREATE", UVERBS_OBJECT_FLOW_ACTION,
	  UVERBS_METHOD_FLOW_ACTION_ESP_CREATE },
	{ "FLOW_ACTION_ESP_MODIFY", UVERBS_OBJECT_FLOW_ACTION,
	  UVERBS_METHOD_FLOW_ACTION_ESP_MODIFY },
	{ "DMAH_ALLOC", NEWER_OBJECT_DMAH, NEWER_METHOD_CREATE },
	{ "DMAH_FREE", NEWER_OBJECT_DMAH, NEWER_METHOD_DESTROY },
	{ "DMABUF_ALLOC", NEWER_OBJECT_DMABUF, NEWER_METHOD_CREATE },
};

#define NAMED(name)              \
	{                        \
#name, CMD(name) \
	}

static const struct {
	const char *name;
	uint32_t command;
} refused_commands[] = {
	NAMED(MODIFY_AH), NAMED(QUERY_AH), NAMED(REG_SMR),   NAMED(QUERY_MR),
	NAMED(BIND_MW),   NAMED(PEEK_CQ),  NAMED(POST_RECV), NAMED(POST_SRQ_RECV),
};

TEST(a_refused_method_looks_absent)
{
	struct context context = open_context(RXE0, TRANSPORT_METHOD);
	struct request request;

	for (size_t i = 0; i < ARRAY_SIZE(refused_methods); i++) {
		request_init_method(&request, &context, refused_methods[i].object,
				    refused_methods[i].method);
		request_add_word(&request, 0, 0);
		ASSERT_REFUSED(EPROTONOSUPPORT, request_send(&request));
		ASSERT_LOGGED(refused_methods[i].name);
	}
}

TEST_EACH(a_refused_command_looks_absent, TRANSPORT_COUNT)
{
	struct context context = open_context(RXE0, _i);
	uint64_t zeros[8] = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(refused_commands); i++) {
		ASSERT_REFUSED(EOPNOTSUPP, send_command(&context, refused_commands[i].command,
							BUFFER(zeros), BUFFER(zeros), NULL));
		ASSERT_LOGGED(refused_commands[i].name);
	}
}

static void record_success(void *opaque, enum rdmaproxy_log_level level, const char *line)
{
	(void)opaque;
	if (level == RDMAPROXY_LOG_TRACE && !strstr(line, " = -1 "))
		add_name(&handled, line);
}

static void run_scenario(enum fixture_index device, enum transport transport)
{
	struct verbs_scenario scenario = { .guest = guest_new(),
					   .device = device,
					   .transport = transport };

	scenario_prepare(scenario.guest);
	scenario.guest->callbacks.log = record_success;
	ASSERT_OK(guest_start(scenario.guest, TAKE_SNAPSHOT(device)));
	scenario_run(&scenario);
	ck_assert_msg(!scenario.error, "%s gave %s", scenario.failed_step,
		      strerror(-scenario.error));
	guest_free(scenario.guest);
}

static void require_handled(struct name_list *entries, bool are_methods)
{
	size_t refused = are_methods ? ARRAY_SIZE(refused_methods) : ARRAY_SIZE(refused_commands);

	for (char *name = strtok(entries->text, " "); name; name = strtok(NULL, " ")) {
		bool is_known = has_name(&handled, name);

		for (size_t i = 0; i < refused; i++)
			is_known |= strcmp(name, are_methods ? refused_methods[i].name
							     : refused_commands[i].name) == 0;
		ck_assert_msg(is_known, "%s was neither handled nor deliberately refused", name);
	}
}

TEST_EACH(every_other_table_entry_is_handled, TRANSPORT_COUNT)
{
	run_scenario(RXE0, _i);
	run_scenario(MLX5, _i);
	run_scenario(BNXT_RE, _i);
	find_table_entries();
	require_handled(_i == TRANSPORT_METHOD ? &methods : &commands, _i == TRANSPORT_METHOD);
}
