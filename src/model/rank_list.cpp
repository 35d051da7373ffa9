#include "model/rank_list.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace opscope {

std::vector<int32_t> missing_ranks(std::span<const int32_t> present, int32_t world_size) {
  constexpr int32_t kMostRanks = 1 << 20;
  std::vector<int32_t> missing;
  for (int32_t rank = 0; rank < std::min(world_size, kMostRanks); ++rank) {
    if (!std::ranges::binary_search(present, rank)) missing.push_back(rank);
  }
  return missing;
}

std::string ranks_text(std::span<const int32_t> ranks) {
  constexpr size_t kMostRuns = 8;
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (size_t first = 0, runs = 0; first < ranks.size(); ++runs) {
    if (runs == kMostRuns) return text + " and " + std::to_string(ranks.size() - first) + " more";
    size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] - 1 == ranks[last]) ++last;
    if (last == first + 1) last = first;
    text += (first > 0 ? ", " : "") + std::to_string(ranks[first]) +
            (last > first ? "-" + std::to_string(ranks[last]) : "");
    first = last + 1;
  }
  return text;
}

std::vector<int32_t> ranks_in_list(std::string_view list) {
  constexpr int64_t kMostRanks = 1 << 20;
  std::vector<int32_t> ranks;
  if (list.size() < 3) return ranks;
  for (const std::string_view item : split(list.substr(1, list.size() - 2), ',')) {
    const size_t dash = item.find('-');
    const std::optional<int32_t> first = parse_integer<int32_t>(trim(item.substr(0, dash)));
    const std::optional<int32_t> last = parse_integer<int32_t>(trim(item.substr(dash + 1)));
    if (!first || !last || *last < *first || std::ssize(ranks) + *last - *first >= kMostRanks) return {};
    for (int64_t rank = *first; rank <= *last; ++rank) ranks.push_back(static_cast<int32_t>(rank));
  }
  return ranks;
}

std::string rank_runs(std::span<const int32_t> ranks) {
  std::string text;
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] - 1 == ranks[last]) ++last;
    text += concat(first > 0 ? ", " : "", std::to_string(ranks[first]),
                   last > first ? "-" + std::to_string(ranks[last]) : "");
  }
  return concat("[", text, "]");
}

void RollCall::merge(const RollCall& other) {
  present.insert(present.end(), other.present.begin(), other.present.end());
  world_size = std::max(world_size, other.world_size);
}

void RollCall::note_missing(Quality& quality) const {
  std::vector<int32_t> sorted = present;
  std::ranges::sort(sorted);
  if (const std::vector<int32_t> missing = missing_ranks(sorted, world_size); !missing.empty())
    quality.note("the job has " + std::to_string(world_size) + " ranks, and there is no recording of " +
                 ranks_text(missing));
}

}  // namespace opscope
