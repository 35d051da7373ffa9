#include "analysis/dumps/call_index.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "model/rank_list.hpp"

namespace opscope {
namespace {

// The groups of one split have one name, and differ in their members.
using GroupsByLabel = std::map<std::pair<std::string_view, std::string_view>, DumpedGroup>;

void add_member(const Tables& tables, GroupsByLabel& groups) {
  std::unordered_map<StringId, DumpedGroup::Member*> members;
  for (const CallGroup& row : tables.call_groups) {
    if (row.group == StringId::empty || members.contains(row.group)) continue;
    DumpedGroup& group = groups[{tables.strings[row.group], tables.strings[row.members]}];
    if (!group.members.empty() && group.members.back().tables == &tables) continue;
    if (group.purpose.empty()) group.purpose = tables.strings[row.purpose];
    members[row.group] = &group.members.emplace_back(DumpedGroup::Member{
        .rank = tables.rank.value_or(0), .tables = &tables, .last_entered = row.last_entered});
  }
  for (const CollectiveCall& call : tables.collective_calls) {
    const auto found = members.find(call.group);
    if (found == members.end()) continue;
    DumpedGroup::Member& member = *found->second;
    if (call.type != CollectiveCall::Type::collective) {
      if (member.first_transfer == nullptr && call.state == CollectiveCall::State::unfinished)
        member.first_transfer = &call;
      continue;
    }
    // A number that does not rise repeats a batch's, or begins a group that was made again.
    while (!member.calls.empty() && member.calls.back()->sequence >= call.sequence) member.calls.pop_back();
    member.calls.push_back(&call);
  }
  for (const auto& [group, member] : members) {
    if (!member->calls.empty())
      member->last_entered = std::max(member->last_entered, member->calls.back()->sequence);
  }
}

// Adds the ranks that belong to the group, although their own dumps do not name it.
void complete_group(const Trace& trace, DumpedGroup& group) {
  const auto named = std::ssize(group.members);
  std::vector<int32_t> ranks = group.ranks;
  std::ranges::sort(ranks);
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  for (const int32_t rank : ranks) {
    if (std::ranges::binary_search(group.members.begin(), group.members.begin() + named, rank, {},
                                   &DumpedGroup::Member::rank))
      continue;
    const auto dump = std::ranges::lower_bound(trace.ranks, rank, {}, &Tables::rank);
    if (dump != trace.ranks.end() && dump->rank == rank && !dump->call_groups.empty()) {
      group.members.push_back({.rank = rank, .tables = &*dump});
    } else {
      group.unseen.push_back(rank);
    }
  }
  std::ranges::stable_sort(group.members, {}, &DumpedGroup::Member::rank);
}

}  // namespace

const CollectiveCall* DumpedGroup::Member::call(int64_t sequence) const {
  if (calls.empty() || sequence < calls.front()->sequence) return nullptr;
  // As a rule no number is left out.
  const auto place = static_cast<size_t>(sequence - calls.front()->sequence);
  if (place < calls.size() && calls[place]->sequence == sequence) return calls[place];
  const auto found = std::ranges::lower_bound(calls, sequence, {}, &CollectiveCall::sequence);
  return found != calls.end() && (*found)->sequence == sequence ? *found : nullptr;
}

bool DumpedGroup::Member::is_absent_from(int64_t sequence) const {
  if (last_entered != kUnknown) return last_entered < sequence;
  // Its counts name no group, so one that stands just before the number, or at it, is taken for this group's.
  const auto stands_at = [&](int64_t number) {
    return std::ranges::any_of(tables->call_groups, [&](const CallGroup& row) {
      return row.group == StringId::empty && row.last_finished == number;
    });
  };
  return stands_at(sequence - 1) || !stands_at(sequence);
}

bool DumpedGroup::was_passed(int64_t sequence) const {
  return std::ranges::any_of(members, [&](const Member& member) {
    const CollectiveCall* const call = member.call(sequence);
    if (call == nullptr || call->state == CollectiveCall::State::unfinished) return false;
    return call != &member.tables->collective_calls.back() &&
           (call->timeout_ns <= 0 || call[1].time_ns - call->time_ns < call->timeout_ns);
  });
}

std::vector<DumpedGroup> index_calls(const Trace& trace) {
  constexpr int32_t kMostRanks = 1 << 20;
  GroupsByLabel by_label;
  int32_t world_size = 0;
  for (const Tables& tables : trace.ranks) {
    add_member(tables, by_label);
    world_size = std::max({world_size, tables.world_size, std::min(tables.rank.value_or(0), kMostRanks) + 1});
  }
  std::vector<DumpedGroup> groups;
  for (auto& [label, group] : by_label) {
    const auto has_calls = [](const DumpedGroup::Member& at) {
      return !at.calls.empty() || at.first_transfer != nullptr;
    };
    if (std::ranges::none_of(group.members, has_calls)) continue;
    group.name = label.first;
    group.ranks = ranks_in_list(label.second);
    if (group.ranks.empty() && group.purpose == "default_pg") {
      group.ranks.resize(static_cast<size_t>(std::min(world_size, kMostRanks)));
      std::iota(group.ranks.begin(), group.ranks.end(), 0);
    }
    complete_group(trace, group);
    groups.push_back(std::move(group));
  }
  // gloo lists no members, so whoever left no dump may be one.
  const auto job = std::ranges::find(groups, "default_pg", &DumpedGroup::purpose);
  for (DumpedGroup& group : groups) {
    if (job != groups.end() && group.ranks.empty() && job->unseen.size() <= group.members.size())
      group.unseen = job->unseen;
  }
  return groups;
}

const CollectiveCall* oldest_unfinished_call(const Tables& tables) {
  const auto found =
      std::ranges::find(tables.collective_calls, CollectiveCall::State::unfinished, &CollectiveCall::state);
  return found != tables.collective_calls.end() ? &*found : nullptr;
}

}  // namespace opscope
