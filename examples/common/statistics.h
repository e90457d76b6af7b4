/* SPDX-License-Identifier: MIT */
/* The counters that --stats and `rdmaproxyctl stats` print. */
#ifndef STATISTICS_H
#define STATISTICS_H

#include "logging.h"

#include <stdio.h>

/* Counts one request that is passed to the library. Thread-safe. */
void count_request(void);

/* Logs the usage of each quota of `proxy`, and the numbers of requests and refusals. */
void print_statistics(struct rdmaproxy *proxy);

/* Writes the quotas, and the counters by device and type, in Prometheus text format. */
void write_prometheus_metrics(struct rdmaproxy *proxy, FILE *output);

#endif
