/* Requests of inference, for `opscope requests`. Include <opscope/opscope.h>.
 *
 * Requests may overlap, and each call may come from any thread. A handle whose id is 0 stands for a request
 * that is not being recorded, and calls with it do nothing. */
#ifndef OPSCOPE_C_REQUESTS_H
#define OPSCOPE_C_REQUESTS_H

#include <opscope/c/common.h>

OPSCOPE_DETAIL_BEGIN

typedef struct opscope_request {
  uint64_t id;
} opscope_request;

typedef uint32_t opscope_outcome;
enum { OPSCOPE_REQUEST_DONE = 0, OPSCOPE_REQUEST_CANCELLED = 1, OPSCOPE_REQUEST_FAILED = 2 };

/* The name is cut to 128 bytes, and may be empty. `prompt_tokens` is 0 if unknown. `arrival_ns` is 0 for now,
 * or an earlier time of opscope_now_ns. */
OPSCOPE_DETAIL_API opscope_request opscope_request_begin(const char* name, size_t length,
                                                         int64_t prompt_tokens, int64_t arrival_ns)
    OPSCOPE_DETAIL_OR(opscope_request off = {0}; return off)

/* The request takes part in the step that is open, or else in the next. The first call ends its queueing. */
OPSCOPE_DETAIL_API void opscope_request_join(opscope_request request) OPSCOPE_DETAIL_OR(return )

/* The same, for a step that reads tokens of its prompt which were not known at its beginning. */
OPSCOPE_DETAIL_API void opscope_request_join_with_prompt(opscope_request request, uint32_t more_tokens)
    OPSCOPE_DETAIL_OR(return )

/* So many more of its tokens are ready. */
OPSCOPE_DETAIL_API void opscope_request_token(opscope_request request, uint32_t count)
    OPSCOPE_DETAIL_OR(return )

/* Only the first end counts. */
OPSCOPE_DETAIL_API void opscope_request_end(opscope_request request, opscope_outcome outcome)
    OPSCOPE_DETAIL_OR(return )

OPSCOPE_DETAIL_END

#endif /* OPSCOPE_C_REQUESTS_H */
