#pragma once

#include <unordered_map>

#include "import/chrome/event.hpp"
#include "model/builder.hpp"

namespace opscope::chrome {

// Kineto's `cuda_sync` events say which stream or event a call waited for. They become the call's arguments.
class KinetoWaits {
 public:
  void add_call(std::string_view name, uint64_t correlation, ScopeId scope);
  void add_sync(const Event& event);
  void state_in(TablesBuilder& builder) const;

 private:
  struct Sync {
    uint64_t call, record;  // correlations; `record` is 0 where all of a stream is waited for
    std::optional<int64_t> waiting_stream;
    int64_t awaited_stream;
  };

  std::unordered_map<uint64_t, ScopeId> calls_;
  std::vector<Sync> syncs_;
};

}  // namespace opscope::chrome
