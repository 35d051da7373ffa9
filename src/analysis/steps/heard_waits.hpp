#pragma once

#include "analysis/coverage.hpp"
#include "model/tables.hpp"

namespace opscope {

inline constexpr std::string_view kRecordedWait = "torch.distributed wait";

// DDP waits where nothing hears it.
bool is_ddps(std::string_view name);

// A recorded wait does not say what it is for, and one in a C++ extension is not recorded. So collectives are
// heard where there are as many waits: in all, or since their step began. Each list is in order.
struct WaitCounts {
  std::vector<int64_t> collective_starts_ns;
  std::span<const int64_t> wait_starts_ns;
  std::vector<int64_t> step_ends_ns;
  size_t transfers = 0;  // sends and receives, which have waits too
  bool has_ddp = false;

  // For each collective
  std::vector<bool> heard() const;
};

// On the host, a recording has each wait for a collective of PyTorch's, but for those in C++. A
// collective that is heard is therefore known to hold nothing up at other times.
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
  Coverage unheard_;                   // the collectives for which a wait is lacking
};

}  // namespace opscope
