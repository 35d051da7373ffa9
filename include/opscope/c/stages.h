/* Measurements of an eager runtime's stages, for `opscope stages`. Include <opscope/opscope.h>.
 *
 * They are recorded while the kind `stage` is. Names are as in events.h, and times are opscope_now_ns's. */
#ifndef OPSCOPE_C_STAGES_H
#define OPSCOPE_C_STAGES_H

#include <opscope/c/common.h>

OPSCOPE_DETAIL_BEGIN

/* A moment in a stage, such as ("RunOp", "start"). Gives the time, whether or not it is recorded. */
OPSCOPE_DETAIL_API int64_t opscope_stage_point(const char* stage, size_t stage_length, const char* flag,
                                               size_t flag_length) OPSCOPE_DETAIL_OR(return 0)

/* What the caller measured for a stage. A scope of the kind `stage` counts as a cost too. */
OPSCOPE_DETAIL_API void opscope_stage_cost(const char* stage, size_t length, int64_t cost_ns)
    OPSCOPE_DETAIL_OR(return )

/* What the caller measured for an operator's launch: its start and end, or only its cost. */
OPSCOPE_DETAIL_API
void opscope_launch_time(const char* op, size_t length, int64_t start_ns, int64_t end_ns)
    OPSCOPE_DETAIL_OR(return )
OPSCOPE_DETAIL_API
void opscope_launch_cost(const char* op, size_t length, int64_t cost_ns) OPSCOPE_DETAIL_OR(return )

/* This process's tables start afresh from here. What came before stays in the trace. */
OPSCOPE_DETAIL_API void opscope_stage_reset(void) OPSCOPE_DETAIL_OR(return )

OPSCOPE_DETAIL_END

#endif /* OPSCOPE_C_STAGES_H */
