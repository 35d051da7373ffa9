/* Samples of an interpreter's stacks, and of what its process uses. Include <opscope/opscope.h>.
 *
 * `opscope run` makes these for Python. A runtime with another interpreter may report its own, from one
 * thread. They are recorded while the kind `python` is. */
#ifndef OPSCOPE_C_STACKS_H
#define OPSCOPE_C_STACKS_H

#include <opscope/c/common.h>

OPSCOPE_DETAIL_BEGIN

/* Gives the samples a second that the options ask for, or 0 if they ask for none or nothing is recording. It
 * opens a recording that was waiting for its first event, which the functions below never do. */
OPSCOPE_DETAIL_API uint32_t opscope_begin_sampling(void) OPSCOPE_DETAIL_OR(return 0)

/* Its id holds in this and later recordings. It is 0 if there was no room for the function just now. */
typedef struct opscope_function {
  uint32_t id;
} opscope_function;

/* `file_hash` is the 64-bit XXH3 of the source file, or 0. With it, a reader can show a line's text. */
OPSCOPE_DETAIL_API opscope_function opscope_describe_function(const char* name, size_t name_length,
                                                              const char* file, size_t file_length,
                                                              int32_t first_line, uint64_t file_hash)
    OPSCOPE_DETAIL_OR(opscope_function off = {0}; return off)

typedef struct opscope_frame {
  opscope_function function;
  int32_t line;
} opscope_frame;

enum {
  OPSCOPE_THREAD_RUNNING = 0, /* holding the interpreter's lock */
  OPSCOPE_THREAD_NATIVE = 1,  /* running without it */
  OPSCOPE_THREAD_WAITS_FOR_GIL = 2,
  OPSCOPE_THREAD_SLEEPS = 3,
  OPSCOPE_THREAD_WAITS_FOR_LOCK = 4,
  OPSCOPE_THREAD_WAITS_FOR_FILE = 5,
  OPSCOPE_THREAD_WAITS_FOR_SOCKET = 6,
  OPSCOPE_THREAD_WAITS_FOR_CHILD = 7,
  OPSCOPE_THREAD_WAITS = 8 /* for something else */
};

enum {
  OPSCOPE_SAMPLE_CUT = 1,     /* its outer frames are left out */
  OPSCOPE_SAMPLE_TORN = 2,    /* the stack changed too fast to be read */
  OPSCOPE_SAMPLE_FAULTING = 4 /* the thread was touching fresh memory */
};

enum { OPSCOPE_FRAME_LIMIT = 512 }; /* a sample with more is cut */

/* One with no frames and a `count` of 0 says that the thread has left the interpreter. */
typedef struct opscope_sample {
  size_t struct_size;
  int64_t tid;
  int64_t time_ns;     /* of opscope_now_ns(); no earlier than the sample before */
  int64_t duration_ns; /* the time up to then that it stands for */
  int64_t cpu_ns;      /* that the thread used in that time */
  uint32_t count;      /* more than 1 where the thread was seen again, and had not moved */
  uint32_t state;
  uint32_t flags;
  const opscope_frame* frames; /* the innermost first */
  size_t frame_count;
} opscope_sample;

OPSCOPE_DETAIL_API void opscope_report_sample(const opscope_sample* sample) OPSCOPE_DETAIL_OR(return )

/* The recorder reads these itself, a few times a second. A sampler may add readings of memory in between.
 * Each figure is -1 where it was not read. Times, faults and bytes moved count from the process's start. */
typedef struct opscope_usage {
  size_t struct_size;
  int64_t time_ns; /* as a sample's */
  int64_t resident_bytes;
  int64_t private_bytes; /* of those, what no file backs */
  int64_t cpu_ns;
  int64_t core_wait_ns; /* in which a thread could have run, and had no core */
  int64_t page_faults;
  int64_t major_page_faults;
  int64_t read_bytes;
  int64_t written_bytes;
  int64_t throttled_ns; /* of its control group */
  int64_t memory_limit_bytes;
  int64_t threads;
  int64_t cores; /* that it may run on */
} opscope_usage;

OPSCOPE_DETAIL_API void opscope_report_usage(const opscope_usage* usage) OPSCOPE_DETAIL_OR(return )

OPSCOPE_DETAIL_END

#endif /* OPSCOPE_C_STACKS_H */
