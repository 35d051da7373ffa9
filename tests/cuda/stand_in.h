/* What a test program calls in place of CUDA's runtime. Each call goes through the callbacks as the real one
 * would.
 *
 * The stand-in always shuffles its records, pads them past their structs, starts its correlation ids just
 * below their wrap, withholds buffers that have an unfinished record, and aborts on a use that would harm a
 * real program. STAND_IN may add:
 *
 *   version=N        CUPTI's version, with the faults that it is known to have
 *   taken            another tool has subscribed
 *   shared           another tool has subscribed, and allows others; it needs version=130300 or more
 *   no-start         CUPTI cannot even give its version
 *   no-kernels       CUPTI refuses to trace kernels
 *   late-callbacks   callbacks go on after they have been disabled
 *   late-buffers     buffers come only when full, or just after a forced flush has returned
 *   orderly          no shuffling and no thread: full buffers come back at once */
#ifndef OPSCOPE_TESTS_STAND_IN_H
#define OPSCOPE_TESTS_STAND_IN_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { STAND_IN_HANGS = -1, STAND_IN_UNTIMED = -2, STAND_IN_FAILS = -3, STAND_IN_BACKWARDS = -4 };

/* Streams are small numbers. Those from 100 on are the second GPU's. */
void stand_in_launch(const char* kernel, int64_t duration_ns, uintptr_t stream);
/* Through a driver call that no header knows. */
void stand_in_launch_strangely(const char* kernel, int64_t duration_ns, uintptr_t stream);
void stand_in_copy(uint64_t bytes, int64_t duration_ns, uintptr_t stream);
/* To pageable memory, through cudaMemcpyAsync. */
void stand_in_download(uint64_t bytes, int64_t duration_ns, uintptr_t stream);
void stand_in_fill(uint64_t bytes, int64_t duration_ns, uintptr_t stream);
void stand_in_synchronize(void);
/* Events are numbers other than 0. */
void stand_in_record_event(uintptr_t event, uintptr_t stream);
void stand_in_wait_for_event(uintptr_t stream, uintptr_t event);
/* When the stream's work ends, as a CUDA event would tell. */
int64_t stand_in_stream_time_ns(uintptr_t stream);

void stand_in_begin_capture(uintptr_t stream);
void stand_in_begin_recapture(uintptr_t stream);
/* Instantiates the graph, destroys the original, and gives the executable one. */
uintptr_t stand_in_end_capture(uintptr_t stream);
void stand_in_launch_graph(uintptr_t graph, uintptr_t stream);

/* Other profilers: PyTorch's up to 2.13, PyTorch's since, JAX's and Triton's. */
enum { STAND_IN_OLD_KINETO, STAND_IN_NEW_KINETO, STAND_IN_XLA, STAND_IN_PROTON };
/* Gives whether it got the GPU. */
int stand_in_start_profiler(int which);
/* Gives the kernels that it recorded. */
int64_t stand_in_stop_profiler(int which);
/* The buffers of 4 MB that it holds. */
int64_t stand_in_profiler_buffers(void);

int stand_in_is_subscribed(void);
void stand_in_fail_fatally(void);

/* Delivers the records of so many finished kernels, and gives the time that the receiver took. */
int64_t stand_in_flood(uint64_t records);
/* Callbacks that ran, and records that were made, since the last call. */
uint64_t stand_in_take_tracing_work(void);

#ifdef __cplusplus
}
#endif

#endif /* OPSCOPE_TESTS_STAND_IN_H */
