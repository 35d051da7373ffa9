#pragma once

#include <map>
#include <unordered_map>

#include "import/database/database.hpp"
#include "model/builder.hpp"

namespace opscope::nsight {

// Tells the calls that wait for a CUDA event where and when that was recorded. Calls are named by their
// correlation ids, and are added last.
class EventWaits {
 public:
  // The rows have a stream, an event and, for a wait, its type.
  void add_wait(int64_t call, const database::Row& row);
  void add_record(int64_t call, const database::Row& row);
  void add_call(int64_t call, ScopeId scope);

  // Those of model/wait_keys.hpp.
  void add_arguments(TablesBuilder& builder) const;

 private:
  struct Wait {
    int64_t call, event;
    std::optional<int64_t> stream;
  };

  std::vector<Wait> waits_;
  std::map<std::pair<int64_t, int64_t>, int64_t> streams_;  // by event and recording call
  std::unordered_map<int64_t, ScopeId> scopes_;             // of the calls that wait or record
};

}  // namespace opscope::nsight
