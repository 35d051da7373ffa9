#include "analysis/dumps/hangs.hpp"

#include <algorithm>
#include <set>

#include "analysis/dumps/mismatch.hpp"
#include "analysis/ranks/clock_alignment.hpp"
#include "base/parallel.hpp"

namespace opscope {
namespace {

using CallState = CollectiveCall::State;
using DumpMember = DumpedGroup::Member;

// The first collective that a member has not finished, or that it gave up on as another never came.
std::optional<int64_t> first_in_trouble(const DumpedGroup& group, bool were_all_read) {
  std::optional<int64_t> first;
  const auto consider = [&](int64_t sequence) { first = std::min(sequence, first.value_or(sequence)); };
  int64_t last = kUnknown;
  for (const DumpMember& member : group.members) {
    const auto open = std::ranges::find(member.calls, CallState::unfinished, &CollectiveCall::state);
    if (open != member.calls.end()) consider((*open)->sequence);
    if (!member.calls.empty() && member.calls.back()->state == CallState::retired)
      last = std::max(last, member.calls.back()->sequence);
  }
  if (last == kUnknown) return first;
  for (const DumpMember& member : group.members) {
    // A ring that has wrapped tells nothing of a group that it no longer names.
    if (member.is_absent_from(last))
      consider(member.last_entered != kUnknown ? member.last_entered + 1 : last);
  }
  if (were_all_read && !group.unseen.empty() && group.unseen.size() <= group.members.size() &&
      !group.was_passed(last))
    consider(last);
  return first;
}

// Some ranks finish these while others still wait.
bool is_rooted(const DumpMember& member, const CollectiveCall& call) {
  constexpr std::string_view kRooted[] = {"broadcast", "reduce", "gather", "scatter"};
  return std::ranges::count(kRooted, member.tables->strings[call.name]) > 0;
}

// Whether a call that gloo has retired may have timed out for want of a rank that no dump shows.
bool may_lack_a_member(const DumpedGroup& group, const DumpMember& member, const CollectiveCall& call) {
  if (group.unseen.empty() && !group.ranks.empty()) return false;
  return (is_rooted(member, call) && !group.unseen.empty()) || !group.was_passed(call.sequence);
}

// The last collective that some member has finished, and that none can finish before all have entered it.
int64_t last_entered_by_all(const DumpedGroup& group) {
  int64_t last = kUnknown;
  for (const DumpMember& member : group.members) {
    const auto found =
        std::find_if(member.calls.rbegin(), member.calls.rend(), [&](const CollectiveCall* call) {
          return call->state == CallState::finished && ends_together(member.tables->strings[call->name]);
        });
    if (found != member.calls.rend()) last = std::max(last, (*found)->sequence);
  }
  return last;
}

class HangJudge {
 public:
  explicit HangJudge(const Trace& trace)
      : groups_(index_calls(trace)), were_all_read_(trace.quality.complete) {
    for (const Tables& tables : trace.ranks) add_rank(tables);
  }

  // Nothing, if it turns on a finished call that an outline has left out.
  std::optional<StatusResult> judge() && {
    for (const DumpedGroup& group : groups_) {
      const int64_t last = last_entered_by_all(group);
      for (const DumpMember& member : group.members) {
        if (member.last_entered != kUnknown && member.last_entered < last)
          status_of(member.rank).is_dump_older = true;
      }
      judge_collectives(group);
      judge_transfers(group);
    }
    if (lacks_a_call_) return std::nullopt;
    find_culprits();
    explain();
    return std::move(result_);
  }

 private:
  struct Rank {
    const Tables* tables;
    const CollectiveCall* oldest;  // of its unfinished calls
    size_t place;                  // among the processes
  };

  ProcessStatus& status_of(int32_t rank) { return result_.processes[ranks_.at(rank).place]; }

  void add_rank(const Tables& tables) {
    const int32_t rank = tables.rank.value_or(0);
    ranks_[rank] = {&tables, oldest_unfinished_call(tables), result_.processes.size()};
    ProcessStatus& status = result_.processes.emplace_back(ProcessStatus{.rank = rank, .threads = {{}}});
    status.process.last_ns = tables.end_ns;
    status.is_dumped = true;
    status.has_unlisted_transfers =
        std::ranges::any_of(tables.call_groups, &CallGroup::has_unlisted_transfers);
    if (!tables.collective_calls.empty())
      status.last_call = named_call(tables, tables.collective_calls.back());
    std::set<StringId> groups;
    for (const CollectiveCall& call : tables.collective_calls) {
      if (call.state != CallState::unfinished) continue;
      if (groups.insert(call.group).second) show_open(rank, call);
    }
  }

  static ProcessStatus::Call named_call(const Tables& tables, const CollectiveCall& call) {
    return {std::string(tables.strings[call.name]), std::string(tables.strings[call.group]), call.sequence,
            stack_of(tables, call.frame), call.state == CallState::retired};
  }

  void show_open(int32_t rank, const CollectiveCall& call) {
    const Tables& tables = *ranks_.at(rank).tables;
    ProcessStatus& status = status_of(rank);
    ProcessStatus::Thread& thread = status.threads.front();
    if (thread.open.empty()) {
      status.blocking_call = named_call(tables, call);
      thread.stack = status.blocking_call->stack;
      thread.state = ThreadState::waiting;
    }
    thread.open.push_back(
        {std::string(tables.strings[call.name]), std::max<int64_t>(tables.end_ns - call.time_ns, 0)});
  }

  static Verdict verdict_on(const DumpedGroup& group, const DumpMember& member, const CollectiveCall& call) {
    return {.group = group.name,
            .name = std::string(member.tables->strings[call.name]),
            .sequence = call.sequence,
            .is_dumped = true,
            .purpose = group.purpose,
            .inputs = std::string(member.tables->strings[call.inputs]),
            .stack = stack_of(*member.tables, call.frame),
            .timeout_ns = call.timeout_ns,
            .knows_members = !group.ranks.empty()};
  }

  std::optional<Verdict> judge_collective(const DumpedGroup& group, int64_t sequence) {
    const auto witness = std::ranges::find_if(
        group.members, [&](const DumpMember& at) { return at.call(sequence) != nullptr; });
    if (witness == group.members.end()) return std::nullopt;
    Verdict verdict = verdict_on(group, *witness, *witness->call(sequence));
    verdict.unseen = group.unseen;
    compare_calls(group, verdict);
    for (const DumpMember& member : group.members) {
      if (member.call(sequence) == nullptr && member.is_absent_from(sequence))
        verdict.absent.push_back(member.rank);
    }
    const bool could_finish = verdict.absent.empty() && verdict.variants.empty() && verdict.unseen.empty();
    // Under gloo, a healthy rank's last call may be marked as done a moment after the others'.
    if (could_finish && !group.was_passed(sequence) &&
        std::ranges::any_of(group.members, [&](const DumpMember& at) {
          return at.call(sequence) != nullptr && at.call(sequence)->state == CallState::retired;
        }))
      return std::nullopt;
    for (const DumpMember& member : group.members) {
      const CollectiveCall* const call = member.call(sequence);
      if (call == nullptr && member.is_absent_from(sequence)) continue;
      if (call == nullptr && member.tables->is_outline() && !member.calls.empty() &&
          member.calls.front()->sequence < sequence)
        lacks_a_call_ = true;
      if (call == nullptr || call->state == CallState::finished ||
          (call->state == CallState::retired && could_finish)) {
        verdict.finished.push_back(member.rank);
        continue;
      }
      verdict.waiting.push_back(member.rank);
      const CollectiveCall* const oldest = ranks_.at(member.rank).oldest;
      if (call->state == CallState::retired && oldest == nullptr) show_open(member.rank, *call);
      // The calls of a batch share a number.
      if (oldest != nullptr && oldest < call &&
          (oldest->group != call->group || oldest->sequence != sequence))
        verdict.behind.push_back(member.rank);
    }
    return verdict.waiting.empty() ? std::nullopt : std::optional(std::move(verdict));
  }

  void judge_collectives(const DumpedGroup& group) {
    const std::optional<int64_t> trouble = first_in_trouble(group, were_all_read_);
    const std::optional<int64_t> mismatch = first_mismatch(group, trouble.value_or(INT64_MAX));
    std::set<int64_t> sequences;
    if (mismatch || trouble) sequences.insert(mismatch ? *mismatch : *trouble);
    // Members may be stopped at different numbers. After a mismatch, none of the rest means anything.
    for (const DumpMember& member : group.members) {
      const auto open = std::ranges::find(member.calls, CallState::unfinished, &CollectiveCall::state);
      if (!mismatch && open != member.calls.end()) sequences.insert((*open)->sequence);
    }
    for (const int64_t sequence : sequences) {
      if (std::optional<Verdict> verdict = judge_collective(group, sequence))
        result_.verdicts.push_back(std::move(*verdict));
    }
  }

  void judge_transfers(const DumpedGroup& group) {
    for (const DumpMember& member : group.members) {
      const CollectiveCall* const call = member.first_transfer;
      if (call == nullptr) continue;
      Verdict& verdict = result_.verdicts.emplace_back(verdict_on(group, member, *call));
      verdict.waiting = {member.rank};
      if (call != ranks_.at(member.rank).oldest) verdict.behind = verdict.waiting;
      verdict.is_transfer = true;
      if (call->peer >= 0 && call->peer < std::ssize(group.ranks))
        verdict.peer = group.ranks[static_cast<size_t>(call->peer)];
    }
  }

  // All came, agreed and reached it, and some have finished it. So the others wait for nobody.
  static bool is_stuck_in(const Verdict& verdict) {
    return verdict.absent.empty() && verdict.variants.empty() && !verdict.finished.empty() &&
           verdict.behind.size() < verdict.waiting.size();
  }

  static std::vector<int32_t> at_the_front(const Verdict& verdict) {
    std::vector<int32_t> ranks;
    std::ranges::set_difference(verdict.waiting, verdict.behind, std::back_inserter(ranks));
    return ranks;
  }

  // Those that asked for something else than most.
  static std::vector<int32_t> dissenters(const Verdict& verdict) {
    std::vector<int32_t> ranks;
    for (size_t at = 1; at < verdict.variants.size(); ++at)
      ranks.insert(ranks.end(), verdict.variants[at].ranks.begin(), verdict.variants[at].ranks.end());
    if (!ranks.empty() && ranks.size() >= verdict.variants.front().ranks.size()) ranks.clear();
    return ranks;
  }

  std::vector<int32_t> awaited_in(const Verdict& verdict) const {
    if (verdict.is_transfer) return verdict.peer ? std::vector{*verdict.peer} : std::vector<int32_t>();
    if (!verdict.absent.empty()) return verdict.absent;
    if (!verdict.variants.empty()) return dissenters(verdict);
    if (is_stuck_in(verdict)) return at_the_front(verdict);
    if (verdict.behind.size() == verdict.waiting.size()) return {};
    if (!verdict.behind.empty()) return verdict.behind;
    // Where most dumps are missing, that says more of what was given than of the job.
    return were_all_read_ && verdict.unseen.size() <= verdict.waiting.size() ? verdict.unseen
                                                                             : std::vector<int32_t>();
  }

  void find_culprits() {
    std::set<int32_t> awaited, waiting, at_fault;
    for (const Verdict& verdict : result_.verdicts) {
      const std::vector<int32_t> ranks = awaited_in(verdict);
      awaited.insert(ranks.begin(), ranks.end());
      waiting.insert(verdict.waiting.begin(), verdict.waiting.end());
      const std::vector<int32_t> faulty = is_stuck_in(verdict) ? ranks : dissenters(verdict);
      at_fault.insert(faulty.begin(), faulty.end());
    }
    for (const DumpedGroup& group : groups_) {
      for (const DumpMember& member : group.members) {
        const CollectiveCall* const last = member.calls.empty() ? nullptr : member.calls.back();
        if (last != nullptr && last->state == CallState::retired && awaited.contains(member.rank) &&
            last == &member.tables->collective_calls.back() && may_lack_a_member(group, member, *last))
          waiting.insert(member.rank);
      }
    }
    std::vector<int32_t> idle;
    std::ranges::set_difference(awaited, waiting, std::back_inserter(idle));
    for (const int32_t rank : idle) {
      // It may be waiting in a receive for one of the others.
      const bool may_wait =
          idle.size() > 1 && ranks_.contains(rank) && status_of(rank).has_unlisted_transfers;
      if (!may_wait) at_fault.insert(rank);
    }
    std::erase_if(at_fault,
                  [&](int32_t rank) { return ranks_.contains(rank) && status_of(rank).is_dump_older; });
    result_.culprit_ranks.assign(at_fault.begin(), at_fault.end());
  }

  // Two collectives are in different orders if each has a rank that is held up behind the other.
  void mark_orders() {
    std::map<int32_t, Verdict*> fronts;
    for (Verdict& verdict : result_.verdicts) {
      for (const int32_t rank : at_the_front(verdict)) fronts.emplace(rank, &verdict);
    }
    std::set<std::pair<Verdict*, Verdict*>> waits;
    for (Verdict& verdict : result_.verdicts) {
      if (verdict.is_transfer || !verdict.variants.empty() || is_stuck_in(verdict)) continue;
      for (const int32_t rank : awaited_in(verdict)) {
        if (const auto front = fronts.find(rank); front != fronts.end())
          waits.emplace(&verdict, front->second);
      }
    }
    for (const auto& [one, other] : waits) {
      if (one->group != other->group && waits.contains({other, one}))
        one->difference = Verdict::Difference::order;
    }
  }

  // Keeps what holds a rank up or names a culprit, and puts the causes first.
  void explain() {
    constexpr size_t kMostElsewhere = 64;
    const auto is_culprit = [&](int32_t rank) {
      return std::ranges::binary_search(result_.culprit_ranks, rank);
    };
    mark_orders();
    for (Verdict& verdict : result_.verdicts) {
      const std::vector<int32_t> awaited = awaited_in(verdict);
      const bool names_cause = verdict.difference != Verdict::Difference::none || is_stuck_in(verdict) ||
                               std::ranges::any_of(awaited, is_culprit);
      verdict.is_cause = names_cause && (!verdict.variants.empty() || !at_the_front(verdict).empty());
      for (const int32_t rank : awaited) {
        if (!verdict.variants.empty() && verdict.absent.empty()) break;
        if (!is_stuck_in(verdict) && ranks_.contains(rank) && verdict.elsewhere.size() < kMostElsewhere)
          verdict.elsewhere.push_back(ranks_.at(rank).place);
      }
    }
    std::erase_if(result_.verdicts, [&](const Verdict& verdict) {
      return !verdict.is_cause && at_the_front(verdict).empty() &&
             std::ranges::none_of(awaited_in(verdict), is_culprit);
    });
    std::ranges::stable_sort(result_.verdicts, {}, [](const Verdict& verdict) {
      return std::tuple(!verdict.is_cause, verdict.is_transfer, verdict.variants.empty(),
                        !is_stuck_in(verdict), -std::ssize(verdict.waiting));
    });
  }

  std::vector<DumpedGroup> groups_;
  bool were_all_read_;  // so a rank with no dump wrote none
  bool lacks_a_call_ = false;
  std::map<int32_t, Rank> ranks_;
  StatusResult result_;
};

// A dump is read whole in any window, and other sources have next to nothing in an empty one.
Tables all_calls_of(const Tables& rank) {
  const Tables piece = rank.is_outline() ? rank.load(rank, {rank.start_ns, rank.start_ns}) : Tables();
  const Tables& from = rank.is_outline() ? piece : rank;
  Tables calls{.rank = rank.rank,
               .world_size = rank.world_size,
               .frames = from.frames,
               .call_groups = from.call_groups,
               .collective_calls = from.collective_calls,
               .end_ns = rank.end_ns};
  for (const StringId id : from.strings.ids()) calls.strings.intern(from.strings[id]);
  return calls;
}

}  // namespace

bool has_dumps(const Trace& trace) {
  return std::ranges::any_of(trace.ranks, [](const Tables& tables) { return !tables.call_groups.empty(); });
}

StatusResult analyse_hang(const Trace& trace) {
  if (std::optional<StatusResult> result = HangJudge(trace).judge()) return std::move(*result);
  Trace whole{std::vector<Tables>(trace.ranks.size()), trace.quality};
  parallel_for(whole.ranks.size(), [&](size_t at) { whole.ranks[at] = all_calls_of(trace.ranks[at]); });
  return HangJudge(whole).judge().value_or(StatusResult());
}

}  // namespace opscope
