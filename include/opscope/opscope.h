/* opscope's C interface, the only binary interface of libopscope.
 *
 * Every function may be called from any thread, but not from a signal handler. None throws, aborts or changes
 * errno. Names are copied, need no terminating zero, and may hold any bytes.
 *
 * Define OPSCOPE_DISABLE to compile all of it out. No library is needed then.
 *
 * Stability: later releases add to this interface and do not change it. */
#ifndef OPSCOPE_OPSCOPE_H
#define OPSCOPE_OPSCOPE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef OPSCOPE_DISABLE
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#define OPSCOPE_API static inline
#define OPSCOPE_OR_ELSE(statement) \
  { statement; }
#else
#define OPSCOPE_API __attribute__((visibility("default")))
#define OPSCOPE_OR_ELSE(statement) ;
#endif

/* ---- Recording ---- */

typedef enum opscope_status {
  OPSCOPE_OK = 0,
  OPSCOPE_ERROR_INVALID_ARGUMENT = 1,
  OPSCOPE_ERROR_ALREADY_STARTED = 2,
  OPSCOPE_ERROR_NOT_STARTED = 3,
  OPSCOPE_ERROR_OUTPUT = 4, /* the trace cannot be written, or its directory is another job's */
  OPSCOPE_ERROR_INTERNAL = 5
} opscope_status;

/* A field that is null or 0 takes its value from the OPSCOPE_* variable of its name, or else the default. */
typedef struct opscope_options {
  size_t struct_size;    /* sizeof(opscope_options) */
  const char* output;    /* the trace's directory */
  const char* job_id;    /* processes with one job id share a directory */
  const char* kinds;     /* such as "user,op" or "-python"; all by default */
  const char* on_full;   /* "drop", the default, or "wait" */
  const char* pool_size; /* such as "16MB", the default */
} opscope_options;

/* Starts a recording; `options` may be null. A program that `opscope run` or OPSCOPE_OUTPUT has set recording
 * already gets OPSCOPE_OK, and that recording goes on unchanged through this start and its stop. */
OPSCOPE_API opscope_status opscope_start(const opscope_options* options) OPSCOPE_OR_ELSE(return OPSCOPE_OK)

/* Ends the recording and completes its file. A normal exit does the same. */
OPSCOPE_API opscope_status opscope_stop(void) OPSCOPE_OR_ELSE(return OPSCOPE_OK)

/* Why this thread's last start or stop failed. It is valid until the thread's next one. */
OPSCOPE_API const char* opscope_last_error(void) OPSCOPE_OR_ELSE(return "")

OPSCOPE_API const char* opscope_version(void) OPSCOPE_OR_ELSE(return "")

/* This process's rank. It overrides what RANK and the like say, and may come at any time. */
OPSCOPE_API void opscope_set_rank(int32_t rank) OPSCOPE_OR_ELSE(return )

/* The calling thread's name, cut to 63 bytes. It holds for later recordings too. */
OPSCOPE_API void opscope_set_thread_name(const char* name, size_t length) OPSCOPE_OR_ELSE(return )

/* ---- Kinds ---- */

typedef uint32_t opscope_kind;
enum {
  OPSCOPE_KIND_USER = 0,
  OPSCOPE_KIND_OP = 1,
  OPSCOPE_KIND_MODULE = 2,
  OPSCOPE_KIND_RUNTIME = 3, /* a call to a device's API */
  OPSCOPE_KIND_DATA = 4,    /* a wait for input */
  OPSCOPE_KIND_COMMUNICATION = 5,
  OPSCOPE_KIND_STAGE = 6,
  OPSCOPE_KIND_COMPILE = 7,
  OPSCOPE_KIND_PYTHON = 8
};

#ifdef OPSCOPE_DISABLE
#define OPSCOPE_ENABLED_KINDS() UINT64_C(0)
#else
/* A bit for each kind that is being recorded, and bit 63 while anything is. Only the library writes it. */
extern OPSCOPE_API uint64_t opscope_enabled_kinds;
#define OPSCOPE_ENABLED_KINDS() __atomic_load_n(&opscope_enabled_kinds, __ATOMIC_RELAXED)
#endif

/* One load each. The functions below check for themselves; these spare the call and its arguments. */
static inline int opscope_is_recording(void) { return OPSCOPE_ENABLED_KINDS() != 0; }
static inline int opscope_is_recording_kind(opscope_kind kind) {
  return kind < 63 && (OPSCOPE_ENABLED_KINDS() >> kind & 1) != 0;
}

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

OPSCOPE_API opscope_scope opscope_begin(opscope_kind kind, const char* name, size_t length,
                                        const opscope_arg* args, size_t arg_count)
    OPSCOPE_OR_ELSE(opscope_scope off = {0}; return off)

/* The cheapest begin: the name is looked at only once for each site. */
OPSCOPE_API opscope_scope opscope_begin_site(opscope_site* site, opscope_kind kind, const char* name,
                                             size_t length)
    OPSCOPE_OR_ELSE(opscope_scope off = {0}; return off)

/* Fills a site with a name and a shape, for a scope that always has both, such as a node of a compiled graph.
 * opscope_begin_site then records them at the cost of a bare name, in this and later recordings. Gives 0, and
 * leaves the site alone, while nothing is recording, if an argument is no tensor, or if there is no room for
 * more sites; use opscope_begin then. */
OPSCOPE_API int opscope_describe_site(opscope_site* site, opscope_kind kind, const char* name, size_t length,
                                      const opscope_arg* args, size_t arg_count) OPSCOPE_OR_ELSE(return 0)

OPSCOPE_API void opscope_end(opscope_scope scope) OPSCOPE_OR_ELSE(return )

OPSCOPE_API opscope_async opscope_async_begin(opscope_kind kind, const char* name, size_t length,
                                              const opscope_arg* args, size_t arg_count)
    OPSCOPE_OR_ELSE(opscope_async off = {0}; return off)

OPSCOPE_API void opscope_async_end(opscope_async scope) OPSCOPE_OR_ELSE(return )

/* ---- Steps, instants and counters ---- */

typedef struct opscope_step {
  uint64_t id;
} opscope_step;

enum { OPSCOPE_STEP_WARMUP = 1 }; /* kept out of medians */

/* One iteration. Steps are compared only within a label, which may be empty. */
OPSCOPE_API opscope_step opscope_step_begin(int64_t index, const char* label, size_t length, uint32_t flags)
    OPSCOPE_OR_ELSE(opscope_step off = {0}; return off)

OPSCOPE_API void opscope_step_end(opscope_step step) OPSCOPE_OR_ELSE(return )

/* For a loop of which only one point is known: ends a step here and begins the next. They count from 0. The
 * first begins with the recording and is a warm-up step. What follows the last mark is no step. */
OPSCOPE_API void opscope_step_mark(void) OPSCOPE_OR_ELSE(return )

OPSCOPE_API void opscope_instant(const char* name, size_t length) OPSCOPE_OR_ELSE(return )

OPSCOPE_API void opscope_counter(const char* name, size_t length, double value) OPSCOPE_OR_ELSE(return )

#ifdef OPSCOPE_DISABLE
#pragma GCC diagnostic pop
#endif

#ifdef __cplusplus
}
#endif

#endif /* OPSCOPE_OPSCOPE_H */
