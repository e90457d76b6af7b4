# SPDX-License-Identifier: MIT
# One non-recursive build. Each fragment lists the sources of its own directory.

AM_CPPFLAGS = $(public_cppflags) -I$(top_srcdir)/lib -I$(top_srcdir)/test
AM_CFLAGS = -std=c11 -pthread -fPIC -fno-semantic-interposition $(WARN_CFLAGS)

# The examples and plug-ins see the public headers alone.
public_cppflags = -D_GNU_SOURCE -I$(top_srcdir)/include $(SECCOMP_CFLAGS)

# Everything in the archive but lib/host/, which the tests replace with a fake.
core_sources =
host_sources =

lib_LIBRARIES = librdmaproxy.a
librdmaproxy_a_SOURCES = $(core_sources) $(host_sources)

rdmaproxydir = $(includedir)/rdmaproxy
rdmaproxy_HEADERS =

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = rdmaproxy.pc

bin_PROGRAMS =
noinst_PROGRAMS =
dist_man_MANS = docs/rdmaproxy.7
check_LIBRARIES =
check_PROGRAMS =
TESTS =

# Built only on request, so that a plain build needs no test package.
EXTRA_LIBRARIES =
EXTRA_PROGRAMS =
CLEANFILES = $(EXTRA_LIBRARIES) $(EXTRA_PROGRAMS)

EXTRA_DIST = \
	.ci/run \
	.clang-format \
	.clang-tidy \
	CHANGELOG.md \
	README.md \
	docs \
	test/lib.sh \
	test/packages \
	test/run \
	test/suites

EXTRA_PROGRAMS += test/support-table
test_support_table_LDADD = librdmaproxy.a

.PHONY: support-table
support-table: test/support-table
	$(AM_V_GEN)test/support-table >$(top_srcdir)/docs/verbs.md

include lib/Makemodule.am
include lib/cm/Makemodule.am
include lib/nldev/Makemodule.am
include lib/snapshot/Makemodule.am
include plugins/Makemodule.am
include examples/Makemodule.am
include examples/mini-sandbox/Makemodule.am
include test/bench/Makemodule.am
include test/fuzz/Makemodule.am
include test/lab/Makemodule.am
include test/lab/clients/Makemodule.am
include test/lab/cm-clients/Makemodule.am
include test/lab/view-clients/Makemodule.am
include test/unit/Makemodule.am
include test/vm/Makemodule.am
