/* SPDX-License-Identifier: MIT */
/* The socket addresses of rdma_cm: AF_INET, AF_INET6 and AF_IB. */
#ifndef CM_SOCKADDR_H
#define CM_SOCKADDR_H

#include "cm/cm_abi.h"
#include "core/instance.h"

union cm_address {
	struct cm_sockaddr_ib ib; /* the largest comes first, so that { 0 } clears the union */
	sa_family_t family;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

struct cm_address_string {
	char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

/*
 * Copies an address out of a field of `field_size` bytes. Returns its size, or 0 if its family is
 * unknown or too large for the field.
 */
uint16_t rdmaproxy__cm_parse_address(union cm_address *address, const void *field,
				     size_t field_size);

/* Returns "ADDRESS:PORT" for the log, or "none" if the family is unknown. */
struct cm_address_string rdmaproxy__cm_format_address(const union cm_address *address);

/* Returns 0 if the family is unknown. */
uint16_t rdmaproxy__cm_get_address_size(const union cm_address *address);
uint16_t rdmaproxy__cm_get_port(const union cm_address *address);

/* Returns the any address with the family and port of `address`. */
union cm_address rdmaproxy__cm_make_wildcard(const union cm_address *address);

/* True for a missing, zero or loopback address, none of which selects a device: cma_any_addr(). */
bool rdmaproxy__cm_is_wildcard(const union cm_address *address);

/* True for an AF_INET or AF_INET6 address that is not a wildcard. */
bool rdmaproxy__cm_is_specific_ip(const union cm_address *address);

/* As rdmaproxy__match_prefix_list(), for a socket address. */
bool rdmaproxy__cm_match_address(const struct prefix_list *prefixes,
				 const union cm_address *address);

/*
 * Sets `source` to the guest's address that shares the longest prefix with `destination`, and keeps
 * its port. Returns false if the guest has no address in that family.
 */
bool rdmaproxy__cm_select_source(struct rdmaproxy *proxy, const union cm_address *destination,
				 union cm_address *source);

#endif
