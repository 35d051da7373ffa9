#pragma once

#include <map>

#include "model/tables.hpp"

namespace opscope {

// On the host, the range of a send or receive lasts until its thread has waited for it, however early the
// data came. So it stands for communication only after the last other thing that the thread did.
class TransferWaits {
 public:
  explicit TransferWaits(const Tables& tables);

  // For any other scope, its own start.
  int64_t start_ns(ScopeId id) const {
    const auto found = starts_ns_.find(id);
    return found != starts_ns_.end() ? found->second : scopes_.start_ns[id];
  }

 private:
  const ScopeTable& scopes_;
  std::map<ScopeId, int64_t> starts_ns_;
};

}  // namespace opscope
