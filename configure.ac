# SPDX-License-Identifier: MIT
AC_PREREQ([2.69])
AC_INIT([librdmaproxy], [0.1.0])
AC_CONFIG_SRCDIR([include/rdmaproxy/rdmaproxy.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
: "${ARFLAGS=cr}"
AC_SUBST([ARFLAGS])
AM_PROG_AR
AC_PROG_RANLIB

AC_CHECK_HEADER([rdma/rdma_user_ioctl_cmds.h], [],
	[AC_MSG_ERROR([the kernel's RDMA headers are missing (Debian: linux-libc-dev)])])
m4_ifndef([PKG_CHECK_MODULES], [m4_fatal([pkg-config's macros are missing (Debian: pkgconf)])])
PKG_CHECK_MODULES([SECCOMP], [libseccomp >= 2.5], [],
	[AC_MSG_ERROR([libseccomp 2.5 or later is missing (Debian: libseccomp-dev and pkgconf)])])

RDMAPROXY_WARNINGS

AC_CONFIG_FILES([Makefile rdmaproxy.pc])
AC_OUTPUT
