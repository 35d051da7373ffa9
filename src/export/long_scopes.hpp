#pragma once

#include <unordered_map>

#include "model/tables.hpp"

namespace opscope {

// A scope's row is written by the piece in which it starts, which does not see all the children of one that
// lasts into later windows. This reads those first.
class LongScopes {
 public:
  LongScopes() = default;
  explicit LongScopes(const Trace& trace);

  // Its self time after the window in which it starts. `id` is as EventIds gives it.
  int64_t later_self_ns(int64_t id) const {
    const auto found = self_ns_.find(id);
    return found != self_ns_.end() ? found->second : 0;
  }

 private:
  std::unordered_map<int64_t, int64_t> self_ns_;
};

}  // namespace opscope
