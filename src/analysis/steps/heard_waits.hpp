#pragma once

#include "analysis/coverage.hpp"
#include "model/tables.hpp"

namespace opscope {

inline constexpr std::string_view kRecordedWait = "torch.distributed wait";

// On the host, a recording has each wait for a collective of PyTorch's, but for DDP's own. Without DDP, a
// collective is therefore known to hold nothing up at other times.
class HeardWaits {
 public:
  explicit HeardWaits(const Tables& tables);

  // Whether each wait for this `communication` scope is among them.
  bool has_all_for(ScopeId talk) const;
  // A recorded wait, or a call that may block.
  bool is_wait(ScopeId id) const {
    return id != ScopeId::none && !by_name_.empty() && by_name_[tables_.scopes.name[id]] != 0;
  }
  // The time in which collectives are under way, and none is waited for.
  Coverage unawaited_time() const;

 private:
  const Tables& tables_;
  Column<StringId, uint8_t> by_name_;  // empty unless all are heard
  std::vector<ScopeId> numbered_;      // in order
};

}  // namespace opscope
