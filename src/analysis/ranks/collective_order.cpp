#include "analysis/ranks/collective_order.hpp"

#include <map>

#include "analysis/median.hpp"
#include "analysis/ranks/clock_alignment.hpp"
#include "base/text.hpp"

namespace opscope {
namespace {

using Member = MatchedCollectives::Member;
using Members = std::vector<Member>;
using RankPart = RankCollectives::Part;

// The collectives of one group and name.
struct Series {
  std::map<uint32_t, std::vector<const RankPart*>> parts;  // by rank
  size_t first = 0, count = 0;                             // its candidates, among all that are matched
  size_t tested = 0, refused = 0;

  bool has_even_counts() const {
    return std::ranges::all_of(
        parts, [&](const auto& entry) { return entry.second.size() == parts.begin()->second.size(); });
  }
};

using AllSeries = std::map<std::pair<std::string_view, std::string_view>, Series>;

void add_candidates(Series& series, MatchedCollectives& matched) {
  std::vector<Members> by_place;
  for (const auto& [rank, parts] : series.parts) {
    by_place.resize(std::max(by_place.size(), parts.size()));
    for (size_t place = 0; place < parts.size(); ++place) by_place[place].push_back({rank, parts[place]});
  }
  series.first = matched.collectives.size();
  for (Members& members : by_place) {
    if (members.size() > 1) {
      matched.collectives.push_back(std::move(members));
    } else {
      matched.unmatched += count_selected(members);
    }
  }
  series.count = matched.collectives.size() - series.first;
}

// How near the ends at `place` come to the ones before and after them on their own ranks.
int64_t gap_to_neighbours(const Series& series, size_t place, const Members& members) {
  int64_t gap_ns = INT64_MAX;
  for (const Member& member : members) {
    const std::vector<const RankPart*>& parts = series.parts.at(member.rank);
    const auto consider = [&](const RankPart* other) {
      gap_ns = std::min(gap_ns, std::abs(other->time.end_ns - member.part->time.end_ns));
    };
    if (place > 0) consider(parts[place - 1]);
    if (place + 1 < parts.size()) consider(parts[place + 1]);
  }
  return gap_ns;
}

// Devices end a collective together to within microseconds. A decoding step's collectives follow each other
// faster than the tolerance, so the ends must also be nearer to each other than to their neighbours. Host
// threads are woken when the system gets to them, so all that can be asked of those is that none left before
// the last had entered.
bool ends_agree(const Members& members, int64_t gap_ns) {
  int64_t last_start_ns = INT64_MIN;
  int64_t first_end_ns = INT64_MAX;
  for (const Member& member : members) {
    last_start_ns = std::max(last_start_ns, member.time.start_ns);
    first_end_ns = std::min(first_end_ns, member.time.end_ns);
  }
  if (first_end_ns + std::min(kEndToleranceNs, gap_ns / 2) < last_start_ns) return false;
  return !members[0].part->is_on_device ||
         spread_of_ends(members) <=
             std::min(gap_ns / 2, std::max(kEndToleranceNs, (first_end_ns - last_start_ns) / 20));
}

void refuse(Members& members, MatchedCollectives& matched) {
  matched.unmatched += count_selected(members);
  members.clear();
}

void test_ends(Series& series, bool has_proven_clocks, MatchedCollectives& matched) {
  // Clocks that are fitted to a regular series make it agree however far it is shifted.
  const bool takes_own_clocks = !has_proven_clocks && !series.has_even_counts();
  for (size_t place = 0; place < series.count; ++place) {
    Members& members = matched.collectives[series.first + place];
    Members judged = members;
    for (Member& member : judged) member.time = takes_own_clocks ? member.part->time : member.time;
    ++series.tested;
    if (ends_agree(judged, gap_to_neighbours(series, place, members))) continue;
    ++series.refused;
    refuse(members, matched);
  }
}

bool mostly_agree(size_t tested, size_t refused) { return tested > 0 && 5 * refused <= tested; }

}  // namespace

uint64_t count_selected(const Members& members) {
  return static_cast<uint64_t>(
      std::ranges::count_if(members, [](const Member& member) { return member.part->is_selected; }));
}

UnnumberedSeries unnumbered_series(std::span<const RankCollectives> ranks, MatchedCollectives& matched) {
  const bool has_numbers = std::ranges::any_of(ranks, [](const RankCollectives& rank) {
    return std::ranges::any_of(rank.parts, [](const RankPart& part) { return part.sequence != kUnknown; });
  });
  UnnumberedSeries all;
  for (uint32_t rank = 0; rank < ranks.size(); ++rank) {
    const std::vector<std::string>& texts = ranks[rank].texts;
    for (const RankPart& part : ranks[rank].parts) {
      if (part.sequence != kUnknown) continue;
      // NCCL has this one kernel for sends, receives and all-to-alls, and the last would have had a number.
      if (has_numbers && to_lower(texts[part.name]).find("sendrecv") != std::string::npos) {
        matched.unmatched += part.is_selected ? 1 : 0;
      } else {
        all[{texts[part.group], texts[part.name]}][rank].push_back(&part);
      }
    }
  }
  return all;
}

int64_t spread_of_ends(const Members& members) {
  const auto [first, last] =
      std::ranges::minmax(members, {}, [](const Member& member) { return member.time.end_ns; });
  return last.time.end_ns - first.time.end_ns;
}

void match_by_order(std::span<const RankCollectives> ranks, bool has_proven_clocks,
                    MatchedCollectives& matched) {
  const size_t numbered = matched.collectives.size();
  AllSeries all;
  for (auto& [key, parts] : unnumbered_series(ranks, matched)) all[key].parts = std::move(parts);
  for (auto& [key, series] : all) add_candidates(series, matched);
  align_clocks(ranks, has_proven_clocks ? numbered : matched.collectives.size(), matched);
  if (matched.collectives.size() == numbered) return;

  std::vector<int64_t> spreads_ns;
  for (const Members& members : std::span(matched.collectives).subspan(numbered))
    spreads_ns.push_back(spread_of_ends(members));
  matched.end_spread_ns = median(std::move(spreads_ns));

  size_t tested = 0;
  size_t refused = 0;
  for (auto& [key, series] : all) {
    if (may_end_together(key.second, series.parts.begin()->second.front()->is_on_device))
      test_ends(series, has_proven_clocks, matched);
    tested += series.tested;
    refused += series.refused;
  }
  // Clocks that were aligned by one or two collectives agree on those whatever they are.
  const bool is_telling =
      has_proven_clocks || tested >= 3 || std::ranges::all_of(matched.offsets_ns, [](int64_t offset_ns) {
        return std::abs(offset_ns) <= kEndToleranceNs;
      });
  const bool order_holds = is_telling && mostly_agree(tested, refused);
  for (const auto& [key, series] : all) {
    // One whose ends say nothing, such as a broadcast, goes by the word of the others.
    const bool holds = series.tested == 0 ? order_holds && series.has_even_counts()
                                          : order_holds || (has_proven_clocks &&
                                                            mostly_agree(series.tested, series.refused));
    if (holds) continue;
    for (Members& members : std::span(matched.collectives).subspan(series.first, series.count))
      refuse(members, matched);
  }
  std::erase_if(matched.collectives, [](const Members& members) { return members.empty(); });
  matched.order_was_refused = matched.collectives.size() == numbered;
  if (matched.order_was_refused && !has_proven_clocks) {
    matched.offsets_ns.clear();
    matched.clock_error_ns = 0;
    align_clocks(ranks, numbered, matched);
  }
}

}  // namespace opscope
