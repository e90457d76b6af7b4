/* SPDX-License-Identifier: MIT */
/* The list of every plug-in. It is a member of its own, since naming it links them all. */
#include <rdmaproxy/plugins.h>

const struct rdmaproxy_driver *const rdmaproxy_all_drivers[] = {
	&rdmaproxy_bnxt_re, &rdmaproxy_efa,   &rdmaproxy_erdma,
	&rdmaproxy_ionic,   &rdmaproxy_irdma, &rdmaproxy_mana,
	&rdmaproxy_mlx5,    &rdmaproxy_rxe,   NULL,
};
