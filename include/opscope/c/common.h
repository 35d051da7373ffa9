/* Statuses, kinds and the clock of the host. Include <opscope/opscope.h>.
 *
 * Names that begin with OPSCOPE_DETAIL_ are no part of the interface. */
#ifndef OPSCOPE_C_COMMON_H
#define OPSCOPE_C_COMMON_H

#include <stddef.h>
#include <stdint.h>

#ifdef OPSCOPE_DISABLE
#define OPSCOPE_DETAIL_API static inline
#define OPSCOPE_DETAIL_OR(statement) \
  { statement; }
#else
#define OPSCOPE_DETAIL_API __attribute__((visibility("default")))
#define OPSCOPE_DETAIL_OR(statement) ;
#endif

#ifdef __cplusplus
#define OPSCOPE_DETAIL_BEGIN_C extern "C" {
#define OPSCOPE_DETAIL_END_C }
#else
#define OPSCOPE_DETAIL_BEGIN_C
#define OPSCOPE_DETAIL_END_C
#endif
#define OPSCOPE_DETAIL_BEGIN                            \
  OPSCOPE_DETAIL_BEGIN_C _Pragma("GCC diagnostic push") \
      _Pragma("GCC diagnostic ignored \"-Wunused-parameter\"")
#define OPSCOPE_DETAIL_END _Pragma("GCC diagnostic pop") OPSCOPE_DETAIL_END_C

OPSCOPE_DETAIL_BEGIN

typedef enum opscope_status {
  OPSCOPE_OK = 0,
  OPSCOPE_ERROR_INVALID_ARGUMENT = 1,
  OPSCOPE_ERROR_ALREADY_INITIALIZED = 2,
  OPSCOPE_ERROR_NOT_INITIALIZED = 3,
  OPSCOPE_ERROR_NOT_STARTED = 4,
  OPSCOPE_ERROR_OUTPUT = 5, /* the trace cannot be written, or its directory is another job's */
  OPSCOPE_ERROR_NOT_FOUND = 6,
  OPSCOPE_ERROR_ALREADY_EXISTS = 7,
  OPSCOPE_ERROR_MISMATCH = 8,     /* an end that does not fit its begin */
  OPSCOPE_ERROR_BACKEND = 9,      /* a back end failed, or lacks what was asked of it */
  OPSCOPE_ERROR_IN_CALLBACK = 10, /* the call would wait for the callback that makes it */
  OPSCOPE_ERROR_LIMIT = 11,
  OPSCOPE_ERROR_INTERNAL = 12
} opscope_status;

/* Such as "OPSCOPE_ERROR_NOT_STARTED". */
OPSCOPE_DETAIL_API const char* opscope_status_name(opscope_status status) OPSCOPE_DETAIL_OR(return "")

/* Why this thread's last failed call failed. It is valid until the next one fails. */
OPSCOPE_DETAIL_API const char* opscope_last_error(void) OPSCOPE_DETAIL_OR(return "")

OPSCOPE_DETAIL_API const char* opscope_version(void) OPSCOPE_DETAIL_OR(return "")

/* The host's clock, for every time that is given to or by the library: CLOCK_MONOTONIC. */
OPSCOPE_DETAIL_API int64_t opscope_now_ns(void) OPSCOPE_DETAIL_OR(return 0)

/* What a scope is. Each kind can be switched on and off. */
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
  OPSCOPE_KIND_PYTHON = 8,
  OPSCOPE_KIND_LIMIT = 62
};

/* A kind of the runtime's own, such as "fusion_pass", for the life of the process. A name has up to 63 of the
 * characters a-z, 0-9, _ and ., and gives the same kind each time. There is room for 46. */
OPSCOPE_DETAIL_API opscope_status opscope_register_kind(const char* name, opscope_kind* kind)
    OPSCOPE_DETAIL_OR(return OPSCOPE_OK)
#ifdef OPSCOPE_DISABLE
#define OPSCOPE_DETAIL_KINDS() UINT64_C(0)
#else
/* A bit for each kind that is being recorded or captured, bit 62 while a graph has a subscriber, and bit 63
 * while a client is started. Only the library writes it. */
extern OPSCOPE_DETAIL_API uint64_t opscope_enabled_kinds;
#define OPSCOPE_DETAIL_KINDS() __atomic_load_n(&opscope_enabled_kinds, __ATOMIC_RELAXED)
#endif

/* One load each. The functions that record check for themselves; these spare the call and its arguments.
 */
static inline int opscope_is_recording(void) { return OPSCOPE_DETAIL_KINDS() >> 63 != 0; }
static inline int opscope_is_recording_kind(opscope_kind kind) {
  return kind < OPSCOPE_KIND_LIMIT && (OPSCOPE_DETAIL_KINDS() >> kind & 1) != 0;
}

/* Devices are numbered from 0 to below this. */
enum { OPSCOPE_DEVICE_LIMIT = 256 };

/* Whether a client or a subscriber wants the device's tasks now. It takes no lock. */
OPSCOPE_DETAIL_API int opscope_is_recording_device(int32_t device) OPSCOPE_DETAIL_OR(return 0)

OPSCOPE_DETAIL_END

#endif /* OPSCOPE_C_COMMON_H */
