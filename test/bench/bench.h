/* SPDX-License-Identifier: MIT */
/* The benchmarks, and the minimal embedder and stub host that they run on. */
#ifndef BENCH_H
#define BENCH_H

#include "support/fixture.h"
#include "support/verbs_calls.h"

#define CHECK(condition) ((condition) ? (void)0 : fail_check(__FILE__, __LINE__, #condition))

#define GIB (UINT64_C(1) << 30)

enum {
	SMALL_MR = 4096,
	RING_SIZE = 64 << 10
};

/* Both functions return nanoseconds for one operation. The result is their ratio. */
struct benchmark {
	const char *name;
	double (*subject)(void);
	double (*baseline)(void);
};

/* Each list ends with an entry whose name is NULL. */
extern const struct benchmark verb_benchmarks[], memory_benchmarks[], view_benchmarks[],
	sandbox_benchmarks[], vm_benchmarks[];

static inline int create_plain_qp(const struct context *context, uint32_t pd)
{
	const int cq = create_cq(context, &(struct cq_init){ .entries = 1 }, NULL);
	struct qp_init init = { .type = IB_UVERBS_QPT_RC, .pd = pd, .send_cq = cq, .recv_cq = cq };

	return create_qp(context, &init, NULL);
}

#define DEFINE_TIMER(name, expression) \
	static double name(void)       \
	{                              \
		return (expression);   \
	}

/* clock.c */

_Noreturn void fail_check(const char *file, int line, const char *condition);
double get_time_ns(void);

/* Calls `operation` for a few milliseconds, and returns the time of one call. */
double time_operation(void (*operation)(void *), void *argument);

/* The unit: an ioctl that /dev/null answers with ENOTTY. */
double time_empty_ioctl(void);

/* embedder.c: guest RAM is one shared mapping, and guest addresses are offsets in it. */

enum embedder_mode {
	PIN_BY_FD = 1 << 0, /* rdmaproxy_pin_fd() instead of rdmaproxy_pin_address() */
	DECLARE_RAM = 1 << 1,
	WALK_PAGES = 1 << 2 /* sets stub_walks_pages */
};

struct extent {
	uint64_t offset, length;
};

struct embedder {
	char sysfs[FIXTURE_PATH_SIZE];
	struct rdmaproxy_snapshot *snapshot;
	struct rdmaproxy *proxy;
	uint8_t *ram;
	int ram_fd;
	uint32_t mode;       /* enum embedder_mode */
	size_t extent_count; /* if not 0, a pin longer than SMALL_MR has this many extents */
};

extern struct embedder embedder;

void embedder_start(void);
void embedder_stop(void);

/* Returns the result of `timer`, run with the embedder in `mode`. */
double time_in_mode(double (*timer)(void), uint32_t mode);

/* Divides `length` bytes into `count` extents, in descending order so that none can merge. */
struct extent get_extent(uint64_t length, size_t count, size_t index);

/* An open device with a context and a PD. Requests that are kept need a scratch page each. */
struct device {
	struct context context;
	uint32_t pd;
};

void device_open(struct device *device, enum fixture_index index);
void device_close(struct device *device);

/* A request that is laid out once and sent many times, so that only the library is timed. */
struct prepared {
	struct context context;
	struct request request;
};

/* Gives the request a scratch page of its own. Returns the context to build it with. */
const struct context *init_prepared(struct prepared *prepared, const struct device *device);
void prepare_destroy(struct prepared *prepared, const struct device *device, uint16_t type);
void send_prepared(void *prepared);

/* Returns the guest's buffer for attribute `id`. */
void *get_attr_bytes(const struct prepared *prepared, uint16_t id);

/* A registration and its deregistration, of a new range each time. */
struct mr_pair {
	struct prepared create, destroy;
	struct ib_uverbs_reg_mr *in;
	const struct ib_uverbs_reg_mr_resp *out;
};

void mr_pair_prepare(struct mr_pair *pair, const struct device *device, uint64_t length);
void mr_pair_destroy(struct mr_pair *pair);
void mr_pair_send(void *argument);

/* stub_host.c: a host that only allocates handles, in LIFO order, and marks outputs. */

/* A thread that points this at a counter of its own shares nothing with others in the stub. */
extern _Thread_local uint32_t *stub_next_handle;

/* Whether creating an MR or a queue walks the pages, as the kernel's pin does. */
extern bool stub_walks_pages;

#endif
