/* SPDX-License-Identifier: MIT */
/* Wakeups, and the kinds of file on which the clients block. */
#include "wakeup.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>

enum {
	SOCKET_BUFFER_SIZE = 65536
};

static pthread_t target_thread;
static struct ibv_pd *pd;

void init_wakeup(void)
{
	const char *mode = getenv("WAKEUP");

	CHECK(mode && (strcmp(mode, "register") == 0 || strcmp(mode, "signal") == 0));
	target_thread = pthread_self();
	if (strcmp(mode, "register") == 0)
		CHECK((pd = ibv_alloc_pd(open_device(NULL))));
}

void trigger_wakeup(void)
{
	if (pd)
		CHECK(ibv_reg_mr(pd, map_pages(1), PAGE_BYTES, ACCESS_READ_WRITE));
	else
		CHECK(!pthread_kill(target_thread, SIGWINCH));
}

void set_int_option(int fd, int option, int value)
{
	CHECK(!setsockopt(fd, SOL_SOCKET, option, &value, sizeof(value)));
}

void open_unix_pair(int fds[2], int type)
{
	CHECK(!socketpair(AF_UNIX, type, 0, fds));
}

int open_tcp_listener(int backlog)
{
	const struct sockaddr_in address = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	set_int_option(fd, SO_RCVBUF, SOCKET_BUFFER_SIZE);
	CHECK(!bind(fd, (const struct sockaddr *)&address, sizeof(address)) &&
	      !listen(fd, backlog));
	return fd;
}

int connect_to_listener(int fd, int listener)
{
	struct sockaddr_storage address;
	socklen_t length = sizeof(address);

	CHECK(!getsockname(listener, (struct sockaddr *)&address, &length));
	return connect(fd, (struct sockaddr *)&address, length);
}

void open_tcp_pair(int fds[2])
{
	int listener = open_tcp_listener(1);

	fds[0] = socket(AF_INET, SOCK_STREAM, 0);
	set_int_option(fds[0], SO_SNDBUF, SOCKET_BUFFER_SIZE);
	CHECK(!connect_to_listener(fds[0], listener));
	CHECK((fds[1] = accept(listener, NULL, NULL)) >= 0);
}

void open_raw_terminal(int fds[2], uint8_t vmin, uint8_t vtime)
{
	struct termios settings;

	CHECK((fds[1] = posix_openpt(O_RDWR | O_NOCTTY)) >= 0 && !unlockpt(fds[1]));
	CHECK((fds[0] = open(ptsname(fds[1]), O_RDWR | O_NOCTTY)) >= 0);
	CHECK(!tcgetattr(fds[0], &settings));
	cfmakeraw(&settings);
	settings.c_cc[VMIN] = vmin;
	settings.c_cc[VTIME] = vtime;
	CHECK(!tcsetattr(fds[0], TCSANOW, &settings));
}
