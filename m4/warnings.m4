# SPDX-License-Identifier: MIT
# RDMAPROXY_WARNINGS: sets WARN_CFLAGS to the warnings that gcc and clang share,
# and adds --enable-werror to make them fatal.
AC_DEFUN([RDMAPROXY_WARNINGS], [
	WARN_CFLAGS="-Wall -Wextra -Wformat=2 -Wmissing-prototypes -Wpointer-arith -Wshadow"
	WARN_CFLAGS="$WARN_CFLAGS -Wstrict-prototypes -Wundef -Wvla -Wwrite-strings"
	AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
	AS_IF([test "x$enable_werror" = xyes], [WARN_CFLAGS="$WARN_CFLAGS -Werror"])
	AC_SUBST([WARN_CFLAGS])
])
