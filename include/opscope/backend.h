/* How a device's tasks get into opscope. The rules at the top of opscope.h hold here too.
 *
 * A back end adds itself, opens its devices, and reports what they ran while they are started. It may report
 * from any thread and in any order. A child that is forked has no back ends or devices until it adds or loads
 * them again. */
#ifndef OPSCOPE_BACKEND_H
#define OPSCOPE_BACKEND_H

#include <opscope/opscope.h>

OPSCOPE_DETAIL_BEGIN

/* ---- Back ends ---- */

/* At exit, a back end is stopped before the program's exit handlers and static destructors run. One that is
 * permanent needs none of those, and is stopped after them. */
enum { OPSCOPE_BACKEND_PERMANENT = 1 };

/* Every function is optional. One that gives text gives null for success, or else why it failed; the text is
 * copied at once. They run on any thread, and may report and read options.
 *
 * `synchronize` and `queue_marker` may run beside any of the others. The rest run one at a time, may open
 * devices, and hold up commands meanwhile: so never give a command while you hold a lock that they take. */
typedef struct opscope_backend {
  size_t struct_size;
  const char* name; /* no two back ends in a process have the same */
  void* user;
  uint32_t flags;

  /* Hears what a listener does. */
  opscope_listener notify;
  /* Someone wants the device's tasks, and nobody did before. */
  const char* (*start)(void* user, int32_t device);
  /* Nobody wants them any more. Report what has finished, and the rest as lost. Do not wait. */
  const char* (*stop)(void* user, int32_t device);
  /* Report what has finished, and do not wait. It comes every 20 ms while the device is started. */
  void (*flush)(void* user, int32_t device);
  /* Wait until the device has finished its work. A flush follows. */
  const char* (*synchronize)(void* user, int32_t device);
  /* Give the device's clock now. Without it, see opscope_report_clock. */
  const char* (*read_clock)(void* user, int32_t device, uint64_t* ticks);
  /* Queue a marker on the stream, and call opscope_report_marker once the device has passed it. */
  const char* (*queue_marker)(void* user, int32_t device, void* stream, uint64_t marker);
  /* Between the steps whose tasks are wanted, a started device rests: take no new work while `resting`, and
   * go on reporting what was launched before. Without it, the device's tasks are recorded in all steps. */
  void (*rest)(void* user, int32_t device, int resting);
  /* Whether recording its tasks slows the program, and the host's time tells a step's without them. It is
   * asked as a recording turns light, and by default the device then rests in light steps. */
  int (*wants_rest)(void* user, int32_t device);
} opscope_backend;

typedef struct opscope_backend_id {
  uint32_t id;
} opscope_backend_id;

/* `id` is set before any of the back end's functions runs. */
OPSCOPE_DETAIL_API opscope_status opscope_add_backend(const opscope_backend* backend, opscope_backend_id* id)
    OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

/* Resets its devices. Afterwards none of its functions is running or will run. */
OPSCOPE_DETAIL_API opscope_status opscope_remove_backend(opscope_backend_id id)
    OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

/* Loads a shared object for the life of the process and calls its opscope_backend_main, once. The option
 * `backends` does the same. "cuda" stands for the CUDA back end that comes with opscope. */
OPSCOPE_DETAIL_API opscope_status opscope_load_backend(const char* path) OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

/* A shared object defines this, to add its back end and open its devices. */
__attribute__((visibility("default"))) opscope_status opscope_backend_main(void);

/* ---- Devices ---- */

enum { OPSCOPE_NEXT_DEVICE = -2 };

typedef struct opscope_device {
  size_t struct_size;
  opscope_backend_id backend;
  int32_t number; /* or OPSCOPE_NEXT_DEVICE for the lowest that is free */
  const char* name;
  uint64_t ticks_per_second; /* roughly; 0 means nanoseconds. Extend a clock that would wrap to 64 bits. */
  void* handle;              /* for opscope_find_device; may be null */
} opscope_device;

/* `number`, if not null, is set before the device starts. It starts at once if it is wanted, and if that
 * fails it stays open and there is a warning. */
OPSCOPE_DETAIL_API opscope_status opscope_open_device(const opscope_device* device, int32_t* number)
    OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

/* Stops and closes the device, and unloads its graphs. It may be opened again, with a new clock and new
 * task ids, and clients' starts hold for it then too. */
OPSCOPE_DETAIL_API opscope_status opscope_reset_device(int32_t device) OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

/* The number of the open device that has this handle, such as a cl_device_id. */
OPSCOPE_DETAIL_API opscope_status opscope_find_device(void* handle, int32_t* device)
    OPSCOPE_DETAIL_OR(return OPSCOPE_ERROR_NOT_FOUND)

/* ---- Reports ----
 * One for a device that is not started gives OPSCOPE_ERROR_NOT_STARTED, and is not kept. */

/* Says that the calling thread's innermost scope, and its node if it has one, launches the back end's
 * tasks that will carry this id. Call it before the work is queued. Any number of tasks may share an id, and
 * ids may wrap around. 0 is no id. */
OPSCOPE_DETAIL_API void opscope_report_launch(opscope_backend_id backend, uint64_t launch)
    OPSCOPE_DETAIL_OR(return )

/* Takes back this thread's last opscope_report_launch: the call failed, or was only captured, so no task is
 * to come. */
OPSCOPE_DETAIL_API void opscope_cancel_launch(void) OPSCOPE_DETAIL_OR(return )

/* Says that the calling thread's innermost scope blocks until a device catches up. */
OPSCOPE_DETAIL_API void opscope_report_wait(void) OPSCOPE_DETAIL_OR(return )

enum { OPSCOPE_TASK_COMPUTE = 0, OPSCOPE_TASK_COMMUNICATION = 1, OPSCOPE_TASK_MEMORY = 2 };
enum { OPSCOPE_TASK_HAS_ID = 1 };
enum { OPSCOPE_COUNTER_LIMIT = 64 };

typedef struct opscope_task_counter {
  const char* name;
  double value;
} opscope_task_counter;

/* How a kernel was launched. All zeros if that is not known. */
typedef struct opscope_geometry {
  uint32_t grid[3];
  uint32_t block[3];
  uint32_t registers;    /* of a thread */
  uint32_t shared_bytes; /* of a block */
} opscope_geometry;

/* The scopes that were open when some work was captured. It holds for the life of the process. 0 is none. */
typedef uint32_t opscope_origin;

typedef struct opscope_task {
  size_t struct_size;
  int32_t device;
  uint32_t task_class;
  int64_t stream;
  uint64_t start_ticks; /* on the device's clock */
  uint64_t end_ticks;   /* If it is 0 or before the start, the task is counted as untimed. */
  const char* name;     /* as in events.h. With none, the task has its node's name. */
  size_t name_length;
  uint64_t launch;
  uint32_t flags;
  uint32_t id; /* with OPSCOPE_TASK_HAS_ID, these and the stream are as in opscope_task_id */
  uint32_t generation;
  uint64_t bytes; /* that it moved; 0 if unknown */
  const opscope_task_counter* counters;
  size_t counter_count; /* at most OPSCOPE_COUNTER_LIMIT, each with a name of at most 100 bytes */
  opscope_geometry geometry;
  opscope_origin origin;   /* of a task that is replayed */
  opscope_site* name_site; /* null, or one that is given only with this name, which spares looking it up */
} opscope_task;

OPSCOPE_DETAIL_API opscope_status opscope_report_task(const opscope_task* task)
    OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

/* The device's clock read `ticks` at some moment between these two readings of opscope_now_ns. Give the
 * tightest pair of every tenth of a second or so, and one before the first task; it is kept even if the
 * device is not started. Offset and drift are corrected from them. A device with no pair and no
 * read_clock is taken to use the host's clock. */
OPSCOPE_DETAIL_API opscope_status opscope_report_clock(int32_t device, uint64_t ticks, int64_t before_ns,
                                                       int64_t after_ns) OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

OPSCOPE_DETAIL_API opscope_status opscope_report_marker(int32_t device, uint64_t marker, uint64_t ticks)
    OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

/* Tasks that ran, or will, and cannot be reported. */
OPSCOPE_DETAIL_API opscope_status opscope_report_loss(int32_t device, uint64_t count)
    OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

/* Bytes that opscope keeps without reading, for `opscope export --to data`. A tag has 1 to 100 bytes. */
OPSCOPE_DETAIL_API opscope_status opscope_report_data(int32_t device, const char* tag, const void* data,
                                                      size_t size) OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

/* Tells the user, in one line on standard error and in the trace's `quality`, why tasks are missing. */
OPSCOPE_DETAIL_API void opscope_report_fault(const char* message) OPSCOPE_DETAIL_OR(return )

/* ---- Gaps ----
 * For a time in which the process's devices work on, and their tasks cannot be reported, as while another
 * profiler has them. Readers do not take that time for idle, and give no parts for the steps that it touches.
 * Neither function waits for a command. */

typedef struct opscope_gap {
  uint64_t id;
} opscope_gap;

/* `cause` ends the sentence "Device tasks were not recorded while ...". A gap lasts through all recordings
 * until it is ended. Ending one whose id is 0 does nothing. */
OPSCOPE_DETAIL_API opscope_gap opscope_gap_begin(const char* cause)
    OPSCOPE_DETAIL_OR(opscope_gap off = {0}; return off)
OPSCOPE_DETAIL_API void opscope_gap_end(opscope_gap gap) OPSCOPE_DETAIL_OR(return )

/* ---- Captures ----
 * For a device that captures work once and replays it, as CUDA's graphs do. None of these waits for a
 * command. */

/* While any capture is open, all threads keep track of their scopes, whether or not those are recorded. */
OPSCOPE_DETAIL_API void opscope_capture_begin(void) OPSCOPE_DETAIL_OR(return )
OPSCOPE_DETAIL_API void opscope_capture_end(void) OPSCOPE_DETAIL_OR(return )

/* The calling thread's open scopes, but for `own`, the back end's scope around the call. Give it with each
 * task that replays the work, and those scopes get the task's time. */
OPSCOPE_DETAIL_API opscope_origin opscope_capture_origin(opscope_scope own) OPSCOPE_DETAIL_OR(return 0)

/* ---- Reporters ---- */

/* A runtime's own receiver of what back ends report. Every function is optional. They run inside the
 * report, on its thread, so several may run at once, and they must not give commands. */
typedef struct opscope_reporter {
  size_t struct_size;
  void* user;
  void (*on_task)(void* user, const opscope_task* task);
  void (*on_loss)(void* user, int32_t device, uint64_t count);
  void (*on_data)(void* user, int32_t device, const char* tag, const void* data, size_t size);
} opscope_reporter;

typedef struct opscope_reporter_id {
  uint32_t id;
} opscope_reporter_id;

/* After its removal a reporter is not running and will not run. */
OPSCOPE_DETAIL_API opscope_status opscope_add_reporter(const opscope_reporter* reporter,
                                                       opscope_reporter_id* id)
    OPSCOPE_DETAIL_OR(return OPSCOPE_OK)
OPSCOPE_DETAIL_API opscope_status opscope_remove_reporter(opscope_reporter_id id)
    OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

OPSCOPE_DETAIL_END

#endif /* OPSCOPE_BACKEND_H */
