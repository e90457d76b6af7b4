/* SPDX-License-Identifier: MIT */
/*
 * Starts the minimal VMM, writes seeded bytes into its guest's buffer by RDMA, and compares them
 * with what the guest then reads. usage: vmm-peer PATH-OF-MINIMAL-VMM
 */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "clients/client.h"

enum {
	GID_IPV4_OFFSET = 12,
	SEED = 7
};

static FILE *start_vmm(const char *path, const struct nic *nic, pid_t *pid)
{
	char address[INET_ADDRSTRLEN];
	char qp_number[16];
	int sockets[2];

	CHECK(inet_ntop(AF_INET, nic->address.gid.raw + GID_IPV4_OFFSET, address, sizeof(address)));
	snprintf(qp_number, sizeof(qp_number), "%u", nic->address.qp_number);
	CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0);
	CHECK((*pid = fork()) >= 0);
	if (*pid == 0) {
		CHECK(dup2(sockets[1], STDIN_FILENO) >= 0 && dup2(sockets[1], STDOUT_FILENO) >= 0);
		CHECK(execl(path, path, ibv_get_device_name(nic->context->device), address,
			    qp_number, NULL) == 0);
	}
	close(sockets[1]);
	return fdopen(sockets[0], "r");
}

int main(int argc, char **argv)
{
	static uint8_t sent[MAX_DMA_LENGTH], received[MAX_DMA_LENGTH];
	struct nic nic = { 0 };
	struct qp_address guest;
	char line[80];
	char *cursor = line;
	pid_t pid;

	CHECK(argc == 2);
	nic_open(&nic, NULL, DEFAULT_GID_INDEX);
	FILE *vmm = start_vmm(argv[1], &nic, &pid);

	CHECK(vmm && fgets(line, sizeof(line), vmm));
	guest = nic.address;
	guest.qp_number = strtoul(cursor, &cursor, 10);
	const uint32_t rkey = strtoul(cursor, &cursor, 10);
	const uint64_t iova = strtoull(cursor, &cursor, 10);
	const size_t length = strtoul(cursor, &cursor, 10);

	CHECK(length > PAGE_BYTES && length <= MAX_DMA_LENGTH);
	nic_connect(&nic, &guest);
	CHECK(nic.bounce = ibv_reg_mr(nic.pd, map_pages(MAX_DMA_LENGTH / PAGE_BYTES),
				      MAX_DMA_LENGTH, ACCESS_READ_WRITE));
	random_fill(sent, length, SEED);
	CHECK(dma_write(&nic, rkey, iova, sent, length) == IBV_WC_SUCCESS);
	CHECK(write(fileno(vmm), "\n", 1) == 1);
	CHECK(fread(received, 1, length, vmm) == length && memcmp(sent, received, length) == 0);
	CHECK(wait_for_child(pid) == 0);
	printf("%zu bytes arrived in the guest's scattered buffer\n", length);
	return fclose(vmm);
}
