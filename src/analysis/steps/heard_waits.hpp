#pragma once

#include "analysis/coverage.hpp"
#include "model/tables.hpp"

// On the host, a recording has each wait for a collective whose handle Python got. Such a collective is
// heard, and is known to hold nothing up at other times. Those that are awaited in C++, as DDP's are, are
// not.
namespace opscope {

inline constexpr std::string_view kRecordedWait = "torch.distributed wait";

// Their scopes, in order.
std::vector<ScopeId> heard_collectives(const Tables& tables);

struct RecordedWait {
  ScopeId scope;
  Interval time;  // of a loop that polls, from its first question, which its scope may not reach back to
};
std::vector<RecordedWait> recorded_waits(const Tables& tables);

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
  Column<StringId, uint8_t> by_name_;  // empty if nothing is heard
  std::vector<ScopeId> heard_;
  Coverage unheard_;  // the other collectives
};

}  // namespace opscope
