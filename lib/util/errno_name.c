/* SPDX-License-Identifier: MIT */
/* The symbolic names of errno values. musl has no strerrorname_np(). */
#include "util/util.h"

#define NAME(error) [error] = #error

static const char *const names[] = {
	NAME(EPERM),        NAME(ENOENT),       NAME(ESRCH),           NAME(EINTR),
	NAME(EIO),          NAME(ENXIO),        NAME(E2BIG),           NAME(EBADF),
	NAME(EAGAIN),       NAME(ENOMEM),       NAME(EACCES),          NAME(EFAULT),
	NAME(EBUSY),        NAME(EEXIST),       NAME(EXDEV),           NAME(ENODEV),
	NAME(ENOTDIR),      NAME(EISDIR),       NAME(EINVAL),          NAME(ENFILE),
	NAME(EMFILE),       NAME(ENOTTY),       NAME(EFBIG),           NAME(ENOSPC),
	NAME(ESPIPE),       NAME(EROFS),        NAME(EPIPE),           NAME(EDOM),
	NAME(ERANGE),       NAME(EDEADLK),      NAME(ENAMETOOLONG),    NAME(ENOSYS),
	NAME(ELOOP),        NAME(ENOMSG),       NAME(ENODATA),         NAME(ETIME),
	NAME(ENOLINK),      NAME(EPROTO),       NAME(EBADMSG),         NAME(EOVERFLOW),
	NAME(EBADFD),       NAME(ENOTSOCK),     NAME(EDESTADDRREQ),    NAME(EMSGSIZE),
	NAME(EPROTOTYPE),   NAME(ENOPROTOOPT),  NAME(EPROTONOSUPPORT), NAME(EOPNOTSUPP),
	NAME(EAFNOSUPPORT), NAME(EADDRINUSE),   NAME(EADDRNOTAVAIL),   NAME(ENETDOWN),
	NAME(ENETUNREACH),  NAME(ECONNABORTED), NAME(ECONNRESET),      NAME(ENOBUFS),
	NAME(EISCONN),      NAME(ENOTCONN),     NAME(ETIMEDOUT),       NAME(ECONNREFUSED),
	NAME(EHOSTUNREACH), NAME(EALREADY),     NAME(EINPROGRESS),     NAME(ESTALE),
	NAME(EREMOTEIO),    NAME(EDQUOT),       NAME(ECANCELED),
};

const char *rdmaproxy__get_errno_name(int64_t error)
{
	return error < 0 && error > -(int64_t)ARRAY_SIZE(names) ? names[-error] : NULL;
}
