/* SPDX-License-Identifier: MIT */
/*
 * Moves seeded random bytes both ways over a reliable connection, by send, write and read, and
 * compares every byte of the receiving buffer: the message's and those around it.
 */
#include "client.h"

#include <arpa/inet.h>
#include <getopt.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char usage[] =
	"usage: transfer [OPTION]... [SERVER]\n"
	"Waits for a client, or connects to the IPv4 address SERVER.\n"
	"  -d, --device NAME     RDMA device (default: the first)\n"
	"  -g, --gid INDEX       GID index (default: RoCE v2 over IPv4, else 0)\n"
	"  -n, --iterations N    iterations of send, write and read (default: 10)\n"
	"  -s, --size BYTES      largest message (default: 65536)\n"
	"  -S, --seed N          selects the bytes, lengths and offsets (default: 1)\n"
	"  -e, --events          sleep on completion events instead of polling\n"
	"  -p, --port PORT       TCP port of the server (default: 18515)\n"
	"  -f, --fork            run both endpoints, in two processes\n"
	"  -t, --threads         run both endpoints, in two threads\n";

enum {
	FILL_BYTE = 0xa5,
	MAX_SIZE = 1 << 30,
};

static struct {
	const char *device;
	int gid_index;
	uint32_t iterations;
	uint32_t size;
	uint64_t seed;
	uint16_t port;
	bool events, fork, threads;
} options = {
	.gid_index = DEFAULT_GID_INDEX, .iterations = 10, .size = 65536, .seed = 1, .port = 18515
};

/* What each endpoint sends to the other before the transfer. */
struct handshake {
	struct qp_address address;
	uint64_t send_buffer, receive_buffer;
	uint64_t rkey;
	uint64_t seed, iterations, size;
};

struct endpoint {
	int socket;
	bool is_server;
	struct nic nic;
	struct ibv_mr *mr;
	uint8_t *send_buffer, *receive_buffer, *expected;
	struct handshake peer;
};

/* Both endpoints derive each message from the seed, so none is described over the socket. */
struct message {
	uint32_t offset, length;
	uint64_t seed;
};

static struct message generate_message(uint32_t iteration, enum ibv_wr_opcode opcode,
				       bool from_server)
{
	uint64_t state =
		options.seed ^ (uint64_t)iteration << 32 ^ opcode << 24 ^ from_server << 16;
	uint32_t length = iteration == 0 ? options.size : 1 + random_next(&state) % options.size;
	uint32_t offset = random_next(&state) % (options.size - length + 1);

	return (struct message){ offset, length, random_next(&state) };
}

static void exchange_bytes(const struct endpoint *endpoint, const void *local, void *remote,
			   size_t length)
{
	CHECK(send(endpoint->socket, local, length, MSG_NOSIGNAL) == (ssize_t)length);
	CHECK(recv(endpoint->socket, remote, length, MSG_WAITALL) == (ssize_t)length);
}

static void wait_at_barrier(const struct endpoint *endpoint)
{
	char token = 0;

	exchange_bytes(endpoint, &token, &token, sizeof(token));
}

static struct ibv_sge make_sge(const struct endpoint *endpoint, const uint8_t *buffer,
			       struct message message)
{
	return (struct ibv_sge){ (uintptr_t)buffer + message.offset, message.length,
				 endpoint->mr->lkey };
}

static void post_receive(struct endpoint *endpoint, struct message incoming)
{
	struct ibv_sge local = make_sge(endpoint, endpoint->receive_buffer, incoming);
	struct ibv_recv_wr request = { .sg_list = &local, .num_sge = 1 };
	struct ibv_recv_wr *bad_request;

	CHECK(!ibv_post_recv(endpoint->nic.qp, &request, &bad_request));
}

static void post_send(struct endpoint *endpoint, enum ibv_wr_opcode opcode, struct message outgoing,
		      struct message incoming)
{
	bool is_read = opcode == IBV_WR_RDMA_READ;
	struct ibv_sge local = is_read ? make_sge(endpoint, endpoint->receive_buffer, incoming)
				       : make_sge(endpoint, endpoint->send_buffer, outgoing);
	uint64_t remote = is_read ? endpoint->peer.send_buffer + incoming.offset
				  : endpoint->peer.receive_buffer + outgoing.offset;
	struct ibv_send_wr *bad_request;
	struct ibv_send_wr request = {
		.opcode = opcode,
		.sg_list = &local,
		.num_sge = 1,
		.wr.rdma = { remote, endpoint->peer.rkey },
	};

	CHECK(!ibv_post_send(endpoint->nic.qp, &request, &bad_request));
}

static void wait_for_completion(struct endpoint *endpoint, const char *verb)
{
	enum ibv_wc_status status = nic_wait_completion(&endpoint->nic).status;

	if (status != IBV_WC_SUCCESS) {
		fprintf(stderr, "transfer: %s: %s\n", verb, ibv_wc_status_str(status));
		exit(EXIT_FAILURE);
	}
}

static void verify_buffer(const struct endpoint *endpoint, const char *verb,
			  struct message incoming)
{
	memset(endpoint->expected, FILL_BYTE, options.size);
	random_fill(endpoint->expected + incoming.offset, incoming.length, incoming.seed);
	for (uint32_t i = 0; i < options.size; i++) {
		if (endpoint->receive_buffer[i] == endpoint->expected[i])
			continue;
		fprintf(stderr, "transfer: %s of %u bytes at %u: byte %u is %#x, expected %#x\n",
			verb, incoming.length, incoming.offset, i, endpoint->receive_buffer[i],
			endpoint->expected[i]);
		exit(EXIT_FAILURE);
	}
}

static void transfer_messages(struct endpoint *endpoint, enum ibv_wr_opcode opcode,
			      const char *verb)
{
	unsigned long long total = 0;

	for (uint32_t iteration = 0; iteration < options.iterations; iteration++) {
		struct message outgoing = generate_message(iteration, opcode, endpoint->is_server);
		struct message incoming = generate_message(iteration, opcode, !endpoint->is_server);

		random_fill(endpoint->send_buffer + outgoing.offset, outgoing.length,
			    outgoing.seed);
		memset(endpoint->receive_buffer, FILL_BYTE, options.size);
		if (opcode == IBV_WR_SEND)
			post_receive(endpoint, incoming);
		wait_at_barrier(endpoint);
		post_send(endpoint, opcode, outgoing, incoming);
		wait_for_completion(endpoint, verb);
		if (opcode == IBV_WR_SEND)
			wait_for_completion(endpoint, verb);
		wait_at_barrier(endpoint);
		verify_buffer(endpoint, verb, incoming);
		total += incoming.length;
	}
	printf("%s: %s delivered %llu bytes, all correct\n",
	       endpoint->is_server ? "server" : "client", verb, total);
}

static void exchange_handshake(struct endpoint *endpoint)
{
	struct handshake local = {
		.address = endpoint->nic.address,
		.send_buffer = (uintptr_t)endpoint->send_buffer,
		.receive_buffer = (uintptr_t)endpoint->receive_buffer,
		.rkey = endpoint->mr->rkey,
		.seed = options.seed,
		.iterations = options.iterations,
		.size = options.size,
	};

	exchange_bytes(endpoint, &local, &endpoint->peer, sizeof(local));
	if (endpoint->peer.seed != local.seed || endpoint->peer.iterations != local.iterations ||
	    endpoint->peer.size != local.size) {
		fputs("transfer: the endpoints differ in seed, iterations or size\n", stderr);
		exit(EXIT_FAILURE);
	}
}

static void *run_endpoint(void *argument)
{
	struct endpoint *endpoint = argument;
	uint8_t *buffers = calloc(3, options.size);

	CHECK(buffers);
	endpoint->send_buffer = buffers;
	endpoint->receive_buffer = endpoint->send_buffer + options.size;
	endpoint->expected = endpoint->receive_buffer + options.size;
	nic_open(&endpoint->nic, options.device, options.gid_index);
	endpoint->nic.use_events = options.events;
	endpoint->mr =
		ibv_reg_mr(endpoint->nic.pd, buffers, 2 * (size_t)options.size, ACCESS_READ_WRITE);
	CHECK(endpoint->mr);
	exchange_handshake(endpoint);
	nic_connect(&endpoint->nic, &endpoint->peer.address);

	transfer_messages(endpoint, IBV_WR_SEND, "send");
	transfer_messages(endpoint, IBV_WR_RDMA_WRITE, "write");
	transfer_messages(endpoint, IBV_WR_RDMA_READ, "read");

	CHECK(!ibv_dereg_mr(endpoint->mr));
	nic_close(&endpoint->nic);
	free(buffers);
	return NULL;
}

static int connect_socket(const char *server)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(options.port) };
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	const int enable = 1;

	CHECK(!setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &enable, sizeof(enable)));
	if (server) {
		CHECK(inet_pton(AF_INET, server, &address.sin_addr) == 1);
		CHECK(!connect(fd, (struct sockaddr *)&address, sizeof(address)));
		return fd;
	}
	CHECK(!setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &enable, sizeof(enable)));
	CHECK(!bind(fd, (struct sockaddr *)&address, sizeof(address)) && !listen(fd, 1));
	int connection = accept(fd, NULL, NULL);
	CHECK(connection >= 0 && !close(fd));
	return connection;
}

static void run_both_endpoints(void)
{
	int sockets[2];

	CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	struct endpoint server = { .socket = sockets[0], .is_server = true };
	struct endpoint client = { .socket = sockets[1] };
	if (options.threads) {
		pthread_t thread;

		CHECK(!pthread_create(&thread, NULL, run_endpoint, &server));
		run_endpoint(&client);
		CHECK(!pthread_join(thread, NULL));
		return;
	}
	pid_t child = fork();
	CHECK(child >= 0 && !close(child ? server.socket : client.socket));
	run_endpoint(child ? &client : &server);
	CHECK(!child || wait_for_child(child) == 0);
}

static uint64_t parse_number(uint64_t min_value, uint64_t max_value)
{
	char *suffix;
	uint64_t value = strtoull(optarg, &suffix, 10);

	if (suffix == optarg || *suffix || value < min_value || value > max_value) {
		fprintf(stderr, "transfer: '%s' is not a number from %ju to %ju\n", optarg,
			(uintmax_t)min_value, (uintmax_t)max_value);
		exit(EXIT_FAILURE);
	}
	return value;
}

static void parse_options(int argc, char **argv)
{
	static const struct option long_options[] = {
		{ "device", required_argument, NULL, 'd' },
		{ "gid", required_argument, NULL, 'g' },
		{ "iterations", required_argument, NULL, 'n' },
		{ "size", required_argument, NULL, 's' },
		{ "seed", required_argument, NULL, 'S' },
		{ "port", required_argument, NULL, 'p' },
		{ "events", no_argument, NULL, 'e' },
		{ "fork", no_argument, NULL, 'f' },
		{ "threads", no_argument, NULL, 't' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};

	for (int option;
	     (option = getopt_long(argc, argv, "d:g:n:s:S:p:efth", long_options, NULL)) != -1;) {
		switch (option) {
		case 'd':
			options.device = optarg;
			break;
		case 'g':
			options.gid_index = (int)parse_number(0, UINT8_MAX);
			break;
		case 'n':
			options.iterations = parse_number(1, UINT32_MAX);
			break;
		case 's':
			options.size = parse_number(1, MAX_SIZE);
			break;
		case 'S':
			options.seed = parse_number(0, UINT64_MAX);
			break;
		case 'p':
			options.port = parse_number(1, UINT16_MAX);
			break;
		case 'e':
			options.events = true;
			break;
		case 'f':
			options.fork = true;
			break;
		case 't':
			options.threads = true;
			break;
		default:
			fputs(usage, option == 'h' ? stdout : stderr);
			exit(option == 'h' ? EXIT_SUCCESS : EXIT_FAILURE);
		}
	}
}

int main(int argc, char **argv)
{
	parse_options(argc, argv);
	if (options.fork || options.threads)
		run_both_endpoints();
	else
		run_endpoint(&(struct endpoint){ .socket = connect_socket(argv[optind]),
						 .is_server = !argv[optind] });
	return EXIT_SUCCESS;
}
