#include "analysis/ranks/collective_match.hpp"

#include <map>
#include <set>
#include <tuple>

#include "analysis/durations.hpp"
#include "analysis/ranks/clock_alignment.hpp"
#include "analysis/ranks/collective_order.hpp"
#include "analysis/ranks/collective_time.hpp"
#include "analysis/steps/heard_waits.hpp"
#include "analysis/steps/transfer_waits.hpp"
#include "base/text.hpp"
#include "model/scans.hpp"

namespace opscope {
namespace {

using Members = std::vector<MatchedCollectives::Member>;
using By = MatchedCollectives::By;

bool is_point_to_point(std::string_view name) {
  const Direction direction = direction_of(name);
  return direction == Direction::send || direction == Direction::receive;
}

// A loop that waits for several in turn, and begins none, is one wait.
void add_recorded_waits(const Tables& tables, std::span<const RecordedWait> recorded, RankCollectives& own) {
  constexpr int64_t kBetweenWaitsNs = 100'000;
  const ScopeTable& scopes = tables.scopes;
  std::vector<Interval> waits;
  for (const ScopeId id : scopes_of_kind(scopes, ScopeKind::user))
    own.has_ddp = own.has_ddp || tables.strings[scopes.name[id]] == "DistributedDataParallel.forward";
  for (const auto& [scope, time] : recorded) {
    if (!tables.window.holds(scopes.start_ns[scope])) continue;
    const auto next = std::ranges::partition_point(
        own.parts,
        [end_ns = time.end_ns](const RankCollectives::Part& part) { return part.time.start_ns < end_ns; });
    waits.push_back({time.start_ns, std::min(time.end_ns + kBetweenWaitsNs,
                                             next != own.parts.end() ? next->time.start_ns : INT64_MAX)});
  }
  const Coverage joined(std::move(waits));
  own.waits.assign(joined.intervals().begin(), joined.intervals().end());
  own.wait_count = own.waits.size();
}

// One that is heard holds the rank up only while it is waited for, and a kernel while no other computes.
void add_talk(const Tables& tables, std::span<const RecordedWait> recorded, RankCollectives& own) {
  std::vector<Interval> heard, others, waits, computing;
  for (const RankCollectives::Part& part : own.parts)
    (part.is_heard && !part.is_on_device ? heard : others).push_back(part.time);
  for (const RecordedWait& wait : recorded) waits.push_back(wait.time);
  Coverage awaited(std::move(heard)), unawaited = awaited;
  unawaited.remove(Coverage(std::move(waits)));
  awaited.remove(unawaited);
  others.insert(others.end(), awaited.intervals().begin(), awaited.intervals().end());
  Coverage talks(std::move(others));
  const TaskTable& tasks = tables.tasks;
  for (const TaskId id : tasks.ids()) {
    if (tasks.task_class[id] == TaskClass::compute)
      computing.push_back({tasks.start_ns[id], tasks.end_ns[id]});
  }
  talks.remove(Coverage(std::move(computing)));
  std::vector<RankCollectives::Part*> by_end;
  by_end.reserve(own.parts.size());
  for (RankCollectives::Part& part : own.parts) by_end.push_back(&part);
  std::ranges::sort(by_end, {}, [](const RankCollectives::Part* part) { return part->time.end_ns; });
  int64_t until_ns = -kTimeLimitNs;
  for (RankCollectives::Part* const part : by_end) {
    part->talk_so_far_ns = own.talk_ns += talks.within_ns({until_ns, part->time.end_ns});
    until_ns = part->time.end_ns;
  }
}

void add_host_transfers(const Tables& tables, RankCollectives& own) {
  std::map<StringId, bool> is_transfer;
  std::optional<TransferWaits> waits;
  for (const ScopeId id : scopes_of_kind(tables.scopes, ScopeKind::communication)) {
    const auto [name, is_new] = is_transfer.try_emplace(tables.scopes.name[id]);
    if (is_new) name->second = is_point_to_point(tables.strings[name->first]);
    if (!name->second || !tables.window.holds(tables.scopes.start_ns[id])) continue;
    if (!waits) waits.emplace(tables);
    own.transfers.push_back({waits->start_ns(id), tables.scopes.end_ns[id]});
  }
}

// A group that is made again, as after a restart, counts from 0 again.
class Attempts {
 public:
  int64_t of(uint32_t group, int64_t sequence) {
    auto& [attempt, last] = groups_.try_emplace(group, 0, -1).first->second;
    if (sequence <= last) ++attempt;
    last = sequence;
    return attempt;
  }

 private:
  std::map<uint32_t, std::pair<int64_t, int64_t>> groups_;
};

MatchedCollectives match_by_number(std::span<const RankCollectives> ranks) {
  std::map<std::tuple<std::string_view, int64_t, int64_t>, Members> by_key;
  for (uint32_t rank = 0; rank < ranks.size(); ++rank) {
    Attempts attempts;
    for (const RankCollectives::Part& part : ranks[rank].parts) {
      if (part.sequence == kUnknown) continue;
      by_key[{ranks[rank].texts[part.group], attempts.of(part.group, part.sequence), part.sequence}]
          .push_back({rank, &part});
    }
  }
  MatchedCollectives matched;
  for (auto& [key, members] : by_key) {
    // More ranks than the group has are several groups of one name, whose members the trace does not give.
    const int32_t size = members[0].part->group_size;
    if (members.size() > 1 && (size == 0 || std::ssize(members) <= size)) {
      matched.collectives.push_back(std::move(members));
    } else {
      for (const auto& member : members) matched.unmatched += member.part->is_selected ? 1 : 0;
    }
  }
  return matched;
}

// Clocks that are fitted to a steady job make its ends agree roughly however far its series are shifted.
bool is_better(const MatchedCollectives& by_time, const MatchedCollectives& by_order, size_t numbered) {
  const auto members_in = [&](const MatchedCollectives& matched) {
    size_t count = 0;
    for (const Members& members : std::span(matched.collectives).subspan(numbered)) count += members.size();
    return count;
  };
  const size_t timed = members_in(by_time), ordered = members_in(by_order);
  return timed > ordered || (2 * timed > ordered && 2 * by_time.end_spread_ns < by_order.end_spread_ns);
}

MatchedCollectives match_all(std::span<const RankCollectives> ranks) {
  MatchedCollectives matched = match_by_number(ranks);
  const bool has_numbered = !matched.collectives.empty();
  const bool has_proven_clocks = std::ranges::any_of(matched.collectives, [&](const Members& members) {
    return ends_together(ranks[members[0].rank].texts[members[0].part->name]);
  });
  const bool lacks_numbers = std::ranges::any_of(ranks, [](const RankCollectives& rank) {
    return std::ranges::count(rank.parts, kUnknown, &RankCollectives::Part::sequence) > 0;
  });
  MatchedCollectives by_time = lacks_numbers ? matched : MatchedCollectives();
  const size_t numbered = matched.collectives.size();
  match_by_order(ranks, has_proven_clocks, matched);
  if (lacks_numbers) {
    match_by_time(ranks, has_proven_clocks, by_time);
    if (is_better(by_time, matched, numbered)) matched = std::move(by_time);
  }
  if (!matched.collectives.empty()) matched.by = has_numbered ? By::sequence : By::order;
  return matched;
}

// Those in which, going by the numbers, a rank often left before another had entered. Their ranks began to
// count at different points, as `opscope.record` counts from its first use.
std::set<std::string_view> misnumbered_groups(std::span<const RankCollectives> ranks,
                                              const MatchedCollectives& matched) {
  constexpr int64_t kDeviceClockErrorNs = 2'000'000;
  std::map<std::string_view, std::pair<size_t, size_t>> counts;
  for (const Members& members : matched.collectives) {
    const std::vector<std::string>& texts = ranks[members[0].rank].texts;
    const RankCollectives::Part& part = *members[0].part;
    const bool is_rooted = !ends_together(texts[part.name]);
    if (part.sequence == kUnknown || (is_rooted && part.is_on_device)) continue;
    Interval shared{INT64_MIN, INT64_MAX};
    for (const auto& member : members)
      shared = {std::max(shared.start_ns, member.time.start_ns), std::min(shared.end_ns, member.time.end_ns)};
    int64_t allowed_ns =
        2 * matched.clock_error_ns + (part.is_on_device ? kDeviceClockErrorNs : kEndToleranceNs);
    if (is_rooted) {
      // A root may leave early, but seldom by half the time to its next.
      const auto first = std::ranges::min(members, {}, [](const auto& member) { return member.time.end_ns; });
      if (first.part == &ranks[first.rank].parts.back()) continue;
      allowed_ns += (first.part[1].time.start_ns - first.part->time.start_ns) / 2;
    }
    auto& [tested, refuted] = counts[texts[part.group]];
    ++tested;
    if (shared.start_ns - shared.end_ns > allowed_ns) ++refuted;
  }
  std::set<std::string_view> groups;
  for (const auto& [group, count] : counts) {
    if (5 * count.second > count.first) groups.insert(group);
  }
  return groups;
}

}  // namespace

Direction direction_of(std::string_view name) {
  const std::string lower = to_lower(name);
  const auto has = [&](const char* word) { return lower.find(word) != std::string::npos; };
  if (has("recv") || has("receive")) return has("send") ? Direction::either : Direction::receive;
  return has("send") ? Direction::send : Direction::none;
}

void RankCollectives::merge(RankCollectives later) {
  rank = later.rank;
  host = std::move(later.host);
  waits.insert(waits.end(), later.waits.begin(), later.waits.end());
  has_ddp = has_ddp || later.has_ddp;
  transfers.insert(transfers.end(), later.transfers.begin(), later.transfers.end());
  has_light_steps = later.has_light_steps;
  std::vector<uint32_t> places;
  for (std::string& text : later.texts) {
    places.push_back(static_cast<uint32_t>(std::ranges::find(texts, text) - texts.begin()));
    if (places.back() == texts.size()) texts.push_back(std::move(text));
  }
  for (RankCollectives::Part part : later.parts) {
    part.name = places[part.name];
    part.group = places[part.group];
    if (part.sequence == kUnknown) part.place = counts[{part.name, part.group}]++;
    accumulate(part.talk_so_far_ns, talk_ns);
    parts.push_back(part);
  }
  accumulate(talk_ns, later.talk_ns);
  wait_count += later.wait_count;
}

RankCollectives collectives_of(const Tables& tables) {
  RankCollectives own{tables.rank.value_or(0)};
  for (const Process& process : tables.processes) {
    if (process.role == Process::Role::main && process.host != StringId::empty)
      own.host = tables.strings[process.host];
  }
  std::map<StringId, uint32_t> places;
  const auto text = [&](StringId id) {
    const auto [known, added] = places.try_emplace(id, static_cast<uint32_t>(own.texts.size()));
    if (added) own.texts.emplace_back(tables.strings[id]);
    return known->second;
  };
  const ScopeTable& scopes = tables.scopes;
  const auto goes_by_scope = [](const Collective* row) {
    return row->task == TaskId::none || (row->scope != ScopeId::none && row->sequence != kUnknown);
  };
  const auto entered_ns = [&](const Collective* row) {
    return goes_by_scope(row) ? scopes.start_ns[row->scope] : tables.tasks.start_ns[row->task];
  };
  std::vector<const Collective*> rows;
  for (const Collective& row : tables.collectives) {
    const bool is_timed = row.task != TaskId::none || (!row.is_queued && !scopes.flags[row.scope].unfinished);
    if (is_timed && tables.window.holds(entered_ns(&row))) rows.push_back(&row);
  }
  std::ranges::stable_sort(rows, {}, entered_ns);
  const std::vector<ScopeId> heard = rows.empty() ? std::vector<ScopeId>() : heard_collectives(tables);
  const bool has_sizes = std::ranges::any_of(rows, [](const Collective* row) { return row->bytes > 0; });
  for (const Collective* row : rows) {
    // An empty one waits for no rank.
    if (has_sizes && row->bytes == 0 && tables.strings[row->name] == "all_reduce") continue;
    const bool has_task = row->task != TaskId::none;
    const Interval time = has_task
                              ? Interval{tables.tasks.start_ns[row->task], tables.tasks.end_ns[row->task]}
                              : Interval{scopes.start_ns[row->scope], scopes.end_ns[row->scope]};
    if (row->sequence == kUnknown && is_point_to_point(tables.strings[row->name])) {
      if (has_task) own.transfers.push_back(time);
      continue;
    }
    own.parts.push_back(
        {text(row->name), text(row->group), row->sequence, row->bytes, time, has_task,
         goes_by_scope(row) ? !scopes.flags[row->scope].excluded : tables.tasks.excluded[row->task] == 0,
         row->group_size});
    own.parts.back().is_heard = std::ranges::binary_search(heard, row->scope);
  }
  own.has_light_steps = tables.quality.detail_every > 1;
  if (own.parts.empty()) return own;
  const std::vector<RecordedWait> waits = recorded_waits(tables);
  add_recorded_waits(tables, waits, own);
  // Steps have their own account of it.
  if (std::ranges::all_of(tables.steps, [](const StepRow& step) { return step.excluded || step.unfinished; }))
    add_talk(tables, waits, own);
  if (!tables.has_device()) add_host_transfers(tables, own);
  return own;
}

MatchedCollectives match_collectives(std::span<const RankCollectives> ranks) {
  MatchedCollectives matched = match_all(ranks);
  const std::set<std::string_view> groups = misnumbered_groups(ranks, matched);
  if (groups.empty()) return matched;
  std::vector<RankCollectives> plain(ranks.begin(), ranks.end());
  for (RankCollectives& rank : plain) {
    for (RankCollectives::Part& part : rank.parts) {
      if (groups.contains(rank.texts[part.group])) part.sequence = kUnknown;
    }
  }
  matched = match_all(plain);
  for (Members& members : matched.collectives) {
    for (auto& [rank, part, time] : members)
      part = ranks[rank].parts.data() + (part - plain[rank].parts.data());
  }
  return matched;
}

}  // namespace opscope
