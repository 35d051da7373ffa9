#include "model/rank_list.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace opscope {
namespace {

constexpr std::string_view kJobHas = "the job has ", kButLacks = " ranks, and there is no recording of ";

}  // namespace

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
    quality.note(concat(kJobHas, std::to_string(world_size), kButLacks, ranks_text(missing)));
}

void join_notes_of_missing_ranks(std::vector<int32_t> present, Quality& quality) {
  const auto stated_size = [](std::string_view note) -> std::optional<int32_t> {
    const size_t end =
        note.starts_with(kJobHas) ? note.find(kButLacks, kJobHas.size()) : std::string_view::npos;
    if (end == std::string_view::npos) return std::nullopt;
    return parse_integer<int32_t>(note.substr(kJobHas.size(), end - kJobHas.size()));
  };
  if (std::ranges::count_if(quality.notes, [&](auto& note) { return stated_size(note).has_value(); }) < 2)
    return;
  RollCall roll{std::move(present)};
  std::erase_if(quality.notes, [&](const std::string& note) {
    roll.world_size = std::max(roll.world_size, stated_size(note).value_or(0));
    return stated_size(note).has_value();
  });
  roll.note_missing(quality);
}

}  // namespace opscope
