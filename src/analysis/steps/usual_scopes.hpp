#pragma once

#include "analysis/steps/steps.hpp"

namespace opscope {

using TimesByPart = std::array<std::vector<Interval>, kPartCount>;
using PartByKind = std::array<Part, UINT8_MAX + 1>;

// Lists the times of those of a thread's scopes that count for the same part as its operators or its runtime
// calls. Most lie inside the last of their part, and add nothing.
class UsualScopes {
 public:
  UsualScopes(const ScopeTable& scopes, const PartByKind& parts, TimesByPart& times);

  // The rows must be in the order of their starts, after those of earlier calls. It may stop at any row, and
  // gives the first that it leaves.
  size_t add(size_t row, size_t end);

 private:
  struct List {
    List(Part of_part, TimesByPart& all) : part(of_part), times(all[index_of(of_part)]) {}

    Part part;
    std::vector<Interval>& times;
    int64_t until_ns = INT64_MIN;
  };
  class Filling;

  const ScopeTable& scopes_;
  const PartByKind& parts_;
  List operators_, calls_;
};

}  // namespace opscope
