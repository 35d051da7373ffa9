#pragma once

#include <map>
#include <span>

#include "model/tables.hpp"

// The calls of all dumps, by group.
namespace opscope {

struct DumpedGroup {
  struct Member {
    int32_t rank = 0;
    const Tables* tables = nullptr;
    // Its collectives, by number. Of a batch that shares one, the last.
    std::vector<const CollectiveCall*> calls;
    int64_t last_entered = kUnknown;
    const CollectiveCall* first_transfer = nullptr;  // its oldest unfinished send or receive

    const CollectiveCall* call(int64_t sequence) const;
    // Whether it never asked for that collective. A dump may list only the newest calls, or the unfinished.
    bool is_absent_from(int64_t sequence) const;
  };

  std::string name, purpose;
  std::vector<int32_t> ranks;   // in the group's order; empty if no dump tells
  std::vector<Member> members;  // that have a dump, by rank
  std::vector<int32_t> unseen;  // that have none; where `ranks` is empty, those that may be members

  // Whether a member made its next call before this collective could time out, and so had finished it.
  bool was_passed(int64_t sequence) const;
};

// Groups that have a call. The result points into the trace.
std::vector<DumpedGroup> index_calls(const Trace& trace);

// Nothing if it has finished all.
const CollectiveCall* oldest_unfinished_call(const Tables& tables);

}  // namespace opscope
