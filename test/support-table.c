/* SPDX-License-Identifier: MIT */
/* Prints docs/verbs.md from the specs of the core and of each plug-in. */
#include <stdio.h>

#include <rdmaproxy/plugins.h>

#include "uverbs/uverbs.h"

/* By bit of enum rdmaproxy_allow. */
static const char *const grants[] = { "raw",     "sniff",         "devx",    "low-ports",  "qkey",
				      "unbound", "device-memory", "any-qpn", "data-direct" };

static void print_result(const struct rdmaproxy_method *spec, int absent_errno)
{
	const char *separator = " with";

	if (spec->refused) {
		printf("`%s`: %s",
		       rdmaproxy__get_errno_name(-(spec->error ? spec->error : absent_errno)),
		       spec->refused);
		return;
	}
	printf("handled");
	for (size_t bit = 0; bit < ARRAY_SIZE(grants); bit++) {
		if (spec->needs & 1U << bit) {
			printf("%s `%s`", separator, grants[bit]);
			separator = " and";
		}
	}
	if (spec->verb != RDMAPROXY_VERB_POST_SEND && spec->verb != RDMAPROXY_VERB_POLL_CQ &&
	    spec->verb != RDMAPROXY_VERB_NOTIFY_CQ)
		return;
	separator = " for";
	for (const struct rdmaproxy_driver *const *driver = rdmaproxy_all_drivers; *driver;
	     driver++) {
		for (const struct rdmaproxy_extension *extension = (*driver)->extensions;
		     extension && extension->verb; extension++) {
			if (extension->verb == spec->verb) {
				printf("%s %s", separator, (*driver)->name);
				separator = ",";
			}
		}
	}
}

static void print_method(const struct rdmaproxy_method *spec)
{
	printf(spec->object & UVERBS_ID_NS_MASK ? "| %#x " : "| %u ", spec->object);
	printf(spec->method & UVERBS_ID_NS_MASK ? "| %#x " : "| %u ", spec->method);
	printf("| `%s` | ", spec->name);
	print_result(spec, EPROTONOSUPPORT);
	printf(" |\n");
}

static void print_command(const struct rdmaproxy_method *spec)
{
	printf("| %u | `%s` | ", spec->method, spec->name);
	print_result(spec, EOPNOTSUPP);
	printf(" |\n");
}

static void print_methods_heading(const char *owner)
{
	printf("\n## %s methods\n\n| Object | Method | Name | Result |\n|---|---|---|---|\n",
	       owner);
}

/* Prints the core's specs for one object id, in the order of their method ids. */
static void print_core_specs(uint16_t object_id, void (*print)(const struct rdmaproxy_method *spec))
{
	for (int method_id = 0; method_id <= MAX_COMMAND_NUMBER; method_id++) {
		const struct rdmaproxy_method *spec =
			rdmaproxy__find_method(rdmaproxy__core_spec_lists, object_id, method_id);

		if (spec)
			print(spec);
	}
}

static void print_driver_methods(const struct rdmaproxy_driver *driver)
{
	print_methods_heading(driver->name);
	for (const struct rdmaproxy_method *const *list = driver->methods; *list; list++)
		FOR_EACH_SPEC(struct rdmaproxy_method, spec, *list)
			print_method(spec);
}

int main(void)
{
	printf("# Verbs\n\n"
	       "`make support-table` writes this page from the library's tables. \"Handled\" means "
	       "checked and\n"
	       "forwarded: a verb that the host's kernel or driver lacks still gets the host's "
	       "errno.\n"
	       "[Supported devices](devices.md) has the attributes and flags that are refused.\n"
	       "\n## Write commands\n\n"
	       "Each is accepted by `write()` and inside the `INVOKE_WRITE` method.\n\n"
	       "| Number | Name | Result |\n|---|---|---|\n");
	print_core_specs(WRITE_COMMAND, print_command);
	print_core_specs(WRITE_EX_COMMAND, print_command);
	print_methods_heading("Core");
	for (int object_id = 0; object_id < CORE_OBJECT_COUNT; object_id++)
		print_core_specs(object_id, print_method);
	for (const struct rdmaproxy_driver *const *driver = rdmaproxy_all_drivers; *driver;
	     driver++)
		if ((*driver)->methods)
			print_driver_methods(*driver);
	return 0;
}
