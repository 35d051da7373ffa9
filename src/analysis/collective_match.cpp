#include "analysis/collective_match.hpp"

#include <map>
#include <tuple>

#include "analysis/clock_alignment.hpp"
#include "analysis/median.hpp"
#include "base/text.hpp"

namespace opscope {
namespace {

using Members = std::vector<MatchedCollectives::Member>;
using By = MatchedCollectives::By;

bool is_point_to_point(std::string_view name) {
  const std::string lower = to_lower(name);
  const auto has = [&](const char* word) { return lower.find(word) != std::string::npos; };
  // NCCL runs an all-to-all in a kernel named SendRecv.
  return has("send") != (has("recv") || has("receive"));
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

MatchedCollectives match_by(std::span<const RankCollectives> ranks, By by) {
  std::map<std::tuple<std::string_view, std::string_view, int64_t, int64_t>, Members> by_key;
  MatchedCollectives matched{by};
  for (uint32_t rank = 0; rank < ranks.size(); ++rank) {
    const std::vector<std::string>& texts = ranks[rank].texts;
    Attempts attempts;
    std::map<std::pair<uint32_t, uint32_t>, int64_t> counts;
    for (const RankCollectives::Part& part : ranks[rank].parts) {
      if (by == By::order) {
        by_key[{texts[part.group], texts[part.name], 0, counts[{part.group, part.name}]++}].push_back(
            {rank, &part});
      } else if (part.sequence != kUnknown) {
        by_key[{texts[part.group], "", attempts.of(part.group, part.sequence), part.sequence}].push_back(
            {rank, &part});
      } else {
        matched.unmatched += part.is_selected ? 1 : 0;
      }
    }
  }
  for (auto& [key, members] : by_key) {
    matched.unmatched += members.size() == 1 && members[0].part->is_selected ? 1 : 0;
    if (members.size() > 1) matched.collectives.push_back(std::move(members));
  }
  align_clocks(ranks, matched);
  return matched;
}

int64_t spread_of_ends(const Members& members) {
  const auto [first, last] =
      std::ranges::minmax(members, {}, [](const auto& member) { return member.time.end_ns; });
  return last.time.end_ns - first.time.end_ns;
}

// Devices end a collective together to within microseconds. Host threads are woken when the system gets to
// them, so all that can be asked of those is that none left before the last had entered.
bool ends_agree(const Members& members) {
  constexpr int64_t kToleranceNs = 100'000;
  int64_t last_start_ns = INT64_MIN;
  int64_t first_end_ns = INT64_MAX;
  for (const auto& member : members) {
    last_start_ns = std::max(last_start_ns, member.time.start_ns);
    first_end_ns = std::min(first_end_ns, member.time.end_ns);
  }
  if (first_end_ns + kToleranceNs < last_start_ns) return false;
  return !members[0].part->is_on_device ||
         spread_of_ends(members) <= std::max(kToleranceNs, (first_end_ns - last_start_ns) / 20);
}

// Order alone proves nothing: a rank's trace may begin a few collectives later than another's.
void check_order(std::span<const RankCollectives> ranks, MatchedCollectives& matched) {
  size_t tested = 0;
  const size_t refused = std::erase_if(matched.collectives, [&](const Members& members) {
    if (!ends_together(ranks[members[0].rank].texts[members[0].part->name])) return false;
    ++tested;
    matched.unmatched += ends_agree(members) ? 0 : members.size();
    return !ends_agree(members);
  });
  // Clocks that were aligned by one or two collectives agree on those whatever they are.
  const bool is_telling =
      tested >= 3 || (tested > 0 && std::ranges::all_of(matched.offsets_ns, [](int64_t offset_ns) {
                        return std::abs(offset_ns) <= 100'000;
                      }));
  if (is_telling && 5 * refused <= tested) return;
  for (const Members& members : matched.collectives) matched.unmatched += members.size();
  matched = {.order_was_refused = true,
             .unmatched = matched.unmatched,
             .offsets_ns = std::vector<int64_t>(ranks.size()),
             .end_spread_ns = matched.end_spread_ns};
}

}  // namespace

void RankCollectives::merge(RankCollectives later) {
  rank = later.rank;
  host = std::move(later.host);
  std::vector<uint32_t> places;
  for (std::string& text : later.texts) {
    places.push_back(static_cast<uint32_t>(std::ranges::find(texts, text) - texts.begin()));
    if (places.back() == texts.size()) texts.push_back(std::move(text));
  }
  for (RankCollectives::Part part : later.parts) {
    part.name = places[part.name];
    part.group = places[part.group];
    parts.push_back(part);
  }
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
  for (const Collective* row : rows) {
    if (row->sequence == kUnknown && is_point_to_point(tables.strings[row->name])) continue;
    const bool has_task = row->task != TaskId::none;
    own.parts.push_back(
        {text(row->name), text(row->group), row->sequence, row->bytes,
         has_task ? Interval{tables.tasks.start_ns[row->task], tables.tasks.end_ns[row->task]}
                  : Interval{scopes.start_ns[row->scope], scopes.end_ns[row->scope]},
         has_task,
         goes_by_scope(row) ? !scopes.flags[row->scope].excluded : tables.tasks.excluded[row->task] == 0});
  }
  return own;
}

MatchedCollectives match_collectives(std::span<const RankCollectives> ranks) {
  const bool are_numbered = std::ranges::any_of(ranks, [](const RankCollectives& rank) {
    return std::ranges::any_of(rank.parts,
                               [](const RankCollectives::Part& part) { return part.sequence != kUnknown; });
  });
  MatchedCollectives matched = match_by(ranks, are_numbered ? By::sequence : By::order);
  std::vector<int64_t> spreads_ns;
  for (const Members& members : matched.collectives) spreads_ns.push_back(spread_of_ends(members));
  matched.end_spread_ns = median(std::move(spreads_ns));
  if (matched.collectives.empty()) {
    matched.by = By::nothing;
  } else if (!are_numbered) {
    check_order(ranks, matched);
  }
  return matched;
}

}  // namespace opscope
