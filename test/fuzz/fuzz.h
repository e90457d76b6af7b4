/* SPDX-License-Identifier: MIT */
/* The fuzz targets. engine.c passes one to libFuzzer; replay.c runs saved inputs without it. */
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include "fakes/fake_host.h"

struct target {
	const char *name;
	void (*run)(const struct target *target, const uint8_t *data, size_t size);
	enum fixture_index device; /* of a uverbs target, which is named after its plug-in */
};

/* Ends with an entry that has no name. */
extern const struct target targets[];

/* Exits if there is none of this name. */
const struct target *find_target(const char *name);

/* A temporary tree of the fixture, which is removed at exit. */
const char *get_fuzz_directory(void);

void fuzz_uverbs(const struct target *target, const uint8_t *data, size_t size);
void fuzz_cm(const struct target *target, const uint8_t *data, size_t size);
void fuzz_netlink(const struct target *target, const uint8_t *data, size_t size);
void fuzz_snapshot(const struct target *target, const uint8_t *data, size_t size);

#endif
