/* Communication among ranks, for `opscope ranks` and `opscope status`. Include <opscope/opscope.h>. */
#ifndef OPSCOPE_C_COLLECTIVES_H
#define OPSCOPE_C_COLLECTIVES_H

#include <opscope/c/events.h>

OPSCOPE_DETAIL_BEGIN

enum {
  /* The call only queues it on a device, so its times are those of the communication task that it launches.
   */
  OPSCOPE_COLLECTIVE_ON_DEVICE = 1,
  /* A thread that waits for it is in a `user` scope named "torch.distributed wait". At other times it is then
   * known to hold nothing up. */
  OPSCOPE_COLLECTIVE_WAITS_RECORDED = 2
};

typedef struct opscope_collective_info {
  size_t struct_size;
  const char* name;  /* such as "all_reduce" */
  const char* group; /* the same in all of its ranks */
  int32_t group_size;
  uint32_t flags;
  int64_t sequence; /* counts the group's collectives from 0, recorded or not, and leaves out sends and
                       receives */
  int64_t bytes;    /* that this rank gives; -1 if unknown */
} opscope_collective_info;

/* The fields are the library's. */
typedef struct opscope_collective {
  opscope_scope scope;
  opscope_async async;
  uint64_t place;
  int64_t sequence;
} opscope_collective;

/* A `communication` scope. Call it for every collective, also while nothing is recording: `status` then knows
 * how far a paused job has come. One on a device ends on its own thread, once it is queued. Any other ends on
 * any thread, once it is complete. */
OPSCOPE_DETAIL_API opscope_collective opscope_collective_begin(const opscope_collective_info* info)
    OPSCOPE_DETAIL_OR(static opscope_collective off; return off)

OPSCOPE_DETAIL_API void opscope_collective_end(opscope_collective collective) OPSCOPE_DETAIL_OR(return )

OPSCOPE_DETAIL_END

#endif /* OPSCOPE_C_COLLECTIVES_H */
