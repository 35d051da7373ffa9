#pragma once

#include <array>

#include "analysis/coverage.hpp"
#include "analysis/requests/requests.hpp"

namespace opscope {

enum class Delay : uint8_t {
  queue,
  others_prefill,
  collection,
  compile,
  prefill,
  long_prompt,
  batch,
  decode
};
inline constexpr std::array<std::string_view, 8> kDelayNames = {
    "queue", "others-prefill", "collection", "compile", "prefill", "long-prompt", "batch", "decode"};

// Holds each finished request against a typical one with as many tokens.
class RequestJudge {
 public:
  struct Verdict {
    int64_t typical_ns = 0;
    Delay cause = Delay::queue;
    int64_t cause_ns = 0;  // of the time beyond the typical
  };

  // They have been settled.
  explicit RequestJudge(const RequestsResult& requests);

  // Nothing, unless it is slow.
  std::optional<Verdict> judge(const Request& request) const;

 private:
  struct Covered {
    Coverage prefills, collections, compiles, warmups;
  };

  std::map<int32_t, Covered> ranks_;
  uint64_t done_ = 0;
  int64_t queue_ns_ = 0, prefill_ns_ = 0, per_token_ns_ = 0, prompt_tokens_ = 0;  // medians
  int64_t batch_tokens_ = 0;  // the median of those that are read together
};

// The evidence of a finding: the slow requests that have the costliest cause.
struct SlowRequests {
  uint64_t count = 0, all = 0;
  double share = 0;     // that cause's, of all requests' time
  int64_t span_ns = 0;  // from the first arrival to the last token
  Request slowest;
  RequestJudge::Verdict verdict;  // of that one
};

// A long prompt or a large batch is no fault, and slow decoding shows in the steps' own findings.
std::optional<SlowRequests> find_slow_requests(const RequestsResult& requests);

}  // namespace opscope
