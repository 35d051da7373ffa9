/* Scopes, steps, instants and counters. Include <opscope/opscope.h>.
 *
 * Names here are copied, need no terminating zero, and may hold any bytes. */
#ifndef OPSCOPE_C_EVENTS_H
#define OPSCOPE_C_EVENTS_H

#include <opscope/c/common.h>

OPSCOPE_DETAIL_BEGIN

/* The calling thread's name, cut to 63 bytes. It holds for later recordings too. */
OPSCOPE_DETAIL_API void opscope_set_thread_name(const char* name, size_t length) OPSCOPE_DETAIL_OR(return )

/* The same for another thread of this process, by its gettid(). The newest 4,096 are kept. */
OPSCOPE_DETAIL_API void opscope_name_thread(int64_t tid, const char* name, size_t length)
    OPSCOPE_DETAIL_OR(return )

/* ---- Arguments ---- */

typedef struct opscope_tensor {
  const char* element_type; /* NumPy's name, such as "float32"; may be null */
  const int64_t* dimensions;
  size_t dimension_count;
} opscope_tensor;

enum {
  OPSCOPE_ARG_INTEGER = 1,
  OPSCOPE_ARG_REAL = 2,
  OPSCOPE_ARG_TEXT = 3,
  OPSCOPE_ARG_TENSOR = 4,     /* tensors make up a scope's shape, by position */
  OPSCOPE_ARG_TENSOR_LIST = 5 /* only the first OPSCOPE_LIST_LIMIT are read; the rest are counted */
};
enum { OPSCOPE_LIST_LIMIT = 16 };

typedef struct opscope_arg {
  const char* key; /* ends with a zero; not used for tensors */
  uint32_t type;
  union {
    int64_t integer;
    double real;
    struct {
      const char* data;
      size_t length;
    } text;
    opscope_tensor tensor;
    struct {
      const opscope_tensor* items;
      size_t count;
    } tensor_list;
  } value;
} opscope_arg;

/* ---- Scopes ----
 * A handle whose id is 0 stands for a scope that is not being recorded. Ending it does nothing, and nor does
 * ending a scope twice, or after its recording has stopped. */

/* It nests, and ends on the thread on which it began. */
typedef struct opscope_scope {
  uint64_t id;
} opscope_scope;

/* It has no parent and no children, and may end on any thread. */
typedef struct opscope_async {
  uint64_t id;
} opscope_async;

/* What the library remembers of a call site whose name never changes. Make it static and zero. */
typedef struct opscope_site {
  uint32_t state;
} opscope_site;

OPSCOPE_DETAIL_API opscope_scope opscope_begin(opscope_kind kind, const char* name, size_t length,
                                               const opscope_arg* args, size_t arg_count)
    OPSCOPE_DETAIL_OR(opscope_scope off = {0}; return off)

/* The cheapest begin: the name is looked at only once for each site. */
OPSCOPE_DETAIL_API opscope_scope opscope_begin_site(opscope_site* site, opscope_kind kind, const char* name,
                                                    size_t length)
    OPSCOPE_DETAIL_OR(opscope_scope off = {0}; return off)

/* Fills a site with a name and a shape, for a scope that always has both, such as a node of a compiled
 * graph. opscope_begin_site then records them at the cost of a bare name, in this and later recordings.
 * Gives 0, and leaves the site alone, while nothing is recording, if an argument is no tensor, or if
 * there is no room for more sites; use opscope_begin then. */
OPSCOPE_DETAIL_API int opscope_describe_site(opscope_site* site, opscope_kind kind, const char* name,
                                             size_t length, const opscope_arg* args, size_t arg_count)
    OPSCOPE_DETAIL_OR(return 0)

OPSCOPE_DETAIL_API void opscope_end(opscope_scope scope) OPSCOPE_DETAIL_OR(return )

/* A scope of the calling thread that is over already, as a runtime's own profiler tells of it. The times are
 * opscope_now_ns's. Give such scopes in their order: a time before the thread's last event becomes that. */
OPSCOPE_DETAIL_API void opscope_past_scope(opscope_kind kind, const char* name, size_t length,
                                           const opscope_arg* args, size_t arg_count, int64_t start_ns,
                                           int64_t end_ns) OPSCOPE_DETAIL_OR(return )

/* Scopes for code that has nowhere to keep a handle. A pop ends the calling thread's newest push, so the
 * two stay paired when recording starts or stops between them. A pop with no push is
 * OPSCOPE_ERROR_MISMATCH. */
OPSCOPE_DETAIL_API void opscope_push(opscope_kind kind, const char* name, size_t length)
    OPSCOPE_DETAIL_OR(return )
OPSCOPE_DETAIL_API opscope_status opscope_pop(void) OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

OPSCOPE_DETAIL_API opscope_async opscope_async_begin(opscope_kind kind, const char* name, size_t length,
                                                     const opscope_arg* args, size_t arg_count)
    OPSCOPE_DETAIL_OR(opscope_async off = {0}; return off)

OPSCOPE_DETAIL_API void opscope_async_end(opscope_async scope) OPSCOPE_DETAIL_OR(return )

/* Says that the calling thread's innermost scope is backward work for the layer whose `module` scopes have
 * this name. `site` is as for opscope_begin_site, and may be null. */
OPSCOPE_DETAIL_API void opscope_backward_of(opscope_site* site, const char* name, size_t length)
    OPSCOPE_DETAIL_OR(return )

/* ---- Steps, instants and counters ---- */

typedef struct opscope_step {
  uint64_t id;
} opscope_step;

enum {
  OPSCOPE_STEP_WARMUP = 1,  /* kept out of medians */
  OPSCOPE_STEP_IMPLIED = 2, /* a guess, which counts only in a recording that has no other steps */
  OPSCOPE_STEP_DETAILED = 4 /* one of the few that have operators, which slows it, as in light mode */
};

/* One iteration. Steps are compared only within a label, which may be empty. */
OPSCOPE_DETAIL_API opscope_step opscope_step_begin(int64_t index, const char* label, size_t length,
                                                   uint32_t flags)
    OPSCOPE_DETAIL_OR(opscope_step off = {0}; return off)

typedef uint32_t opscope_step_point;
enum {
  OPSCOPE_STEP_BEGIN = 0,
  OPSCOPE_STEP_FORWARD_START = 1,
  OPSCOPE_STEP_BACKWARD_END = 2,
  OPSCOPE_STEP_END = 3
};

/* Says that an open step is now at its OPSCOPE_STEP_FORWARD_START or OPSCOPE_STEP_BACKWARD_END. */
OPSCOPE_DETAIL_API void opscope_step_reach(opscope_step step, opscope_step_point point)
    OPSCOPE_DETAIL_OR(return )

OPSCOPE_DETAIL_API void opscope_step_end(opscope_step step) OPSCOPE_DETAIL_OR(return )

/* For a step whose end shows only later: it ends where the calling thread's last event was. */
OPSCOPE_DETAIL_API void opscope_step_end_at_last_event(opscope_step step) OPSCOPE_DETAIL_OR(return )

/* For a loop of which only one point is known: ends a step here and begins the next. They count from 0.
 * The first begins with the recording and is a warm-up step. What follows the last mark is no step, and
 * marks count only in a recording that has no steps from opscope_step_begin, other than implied ones. */
OPSCOPE_DETAIL_API void opscope_step_mark(void) OPSCOPE_DETAIL_OR(return )

/* The last mark came too early: its step goes on to here. */
OPSCOPE_DETAIL_API void opscope_step_extend(void) OPSCOPE_DETAIL_OR(return )

/* What has happened since the last mark, such as an evaluation, is in no step: the next begins here. */
OPSCOPE_DETAIL_API void opscope_step_restart(void) OPSCOPE_DETAIL_OR(return )

/* A step that the device times: it queues a marker behind the work that is on `stream`, which is whatever
 * the device's back end knows a stream by. Each stream has at most one open step, and ends it with the
 * index that began it; a begin that finds one open gives OPSCOPE_ERROR_MISMATCH, and replaces it. The two
 * inner points may be on any stream of the device. A step with the index of a host step replaces that step's
 * times. */
OPSCOPE_DETAIL_API opscope_status opscope_stream_step(int32_t device, void* stream, int64_t index,
                                                      opscope_step_point point)
    OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

OPSCOPE_DETAIL_API void opscope_instant(const char* name, size_t length) OPSCOPE_DETAIL_OR(return )

OPSCOPE_DETAIL_API void opscope_counter(const char* name, size_t length, double value)
    OPSCOPE_DETAIL_OR(return )

/* Does what a slow step does: in flight mode, keeps this moment and the steps around it from being rotated
 * away, and in light mode, records the next steps in detail. `reason` becomes an instant. */
OPSCOPE_DETAIL_API void opscope_keep(const char* reason, size_t length) OPSCOPE_DETAIL_OR(return )

/* For `opscope memory`. `device` is -1 for the host, and `bytes` is negative for a release. `allocated_bytes`
 * is the allocator's total on that device afterwards, or -1 if it is not known. */
OPSCOPE_DETAIL_API void opscope_allocation(int32_t device, uint64_t address, int64_t bytes,
                                           int64_t allocated_bytes) OPSCOPE_DETAIL_OR(return )

OPSCOPE_DETAIL_END

#endif /* OPSCOPE_C_EVENTS_H */
