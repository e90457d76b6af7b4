/* SPDX-License-Identifier: MIT */
/* rdmaproxyctl: sends one command to the --control socket of a running sandbox or backend. */
#include "common/control_protocol.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

const char program_name[] = "rdmaproxyctl";

static const char help[] =
	"usage: rdmaproxyctl SOCKET COMMAND\n"
	"\n"
	"Inspects or changes a guest that was started with --control SOCKET.\n"
	"\n"
	"  stats                 print usage and counters in Prometheus text format\n"
	"  revoke DEVICE         revoke one device, permanently\n"
	"  set-limit NAME VALUE  NAME is pinned, objects, descriptors, mappings or "
	"device-mappings\n"
	"  trace on|off          print each request on the server's stderr\n"
	"\n"
	"The exit status is 0 on success, 1 if the command was refused, and 125 otherwise.\n";

/* Joins `words` into one line, and returns its length. */
static size_t build_request(char **words, char request[MAX_CONTROL_REQUEST])
{
	size_t length = 0;

	for (; *words; words++) {
		size_t word_length = strlen(*words);

		if (strchr(*words, '\n') || word_length >= MAX_CONTROL_REQUEST - length)
			log_fatal("a command is one line of less than %d bytes",
				  MAX_CONTROL_REQUEST);
		memcpy(request + length, *words, word_length);
		length += word_length;
		request[length++] = words[1] ? ' ' : '\n';
	}
	return length;
}

static int connect_to_server(const char *path)
{
	const struct sockaddr_un address = get_control_address(path);
	int fd = check_or_exit(socket(AF_UNIX, SOCK_STREAM, 0), "create a socket");

	if (connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
		log_fatal("cannot connect to %s: %s; %s", path, strerror(errno),
			  errno == EACCES ? "run this as the socket's owner"
					  : "is a guest running with that --control path?");
	return fd;
}

static int print_reply(FILE *reply)
{
	char line[2 * MAX_CONTROL_REQUEST];

	if (!fgets(line, sizeof(line), reply))
		log_fatal("the server closed the connection without a reply");
	if (strncmp(line, CONTROL_ERROR, strlen(CONTROL_ERROR)) == 0) {
		line[strcspn(line, "\n")] = '\0';
		log_message("%s", line + strlen(CONTROL_ERROR));
		return EXIT_FAILURE;
	}
	if (strcmp(line, CONTROL_OK) != 0)
		log_fatal("the reply is not that of a --control socket");
	while (fgets(line, sizeof(line), reply))
		fputs(line, stdout);
	check_or_exit(ferror(reply) || fflush(stdout) || ferror(stdout) ? -1 : 0, "copy the reply");
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	char request[MAX_CONTROL_REQUEST];

	if (argc == 2 && strcmp(argv[1], "--version") == 0)
		print_version_and_exit();
	if (argc == 2 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}
	if (argc < 3)
		log_fatal("expected SOCKET COMMAND; try --help");

	size_t length = build_request(argv + 2, request);
	int fd = connect_to_server(argv[1]);
	/* A server that refuses the client has closed already, and its reply says why. */
	if (send(fd, request, length, MSG_NOSIGNAL) < 0 && errno != EPIPE)
		log_fatal("cannot send the command: %s", describe_error(errno));

	FILE *reply = fdopen(fd, "r");
	check_or_exit(reply ? 0 : -1, "read the reply");
	int status = print_reply(reply);
	fclose(reply);
	return status;
}
