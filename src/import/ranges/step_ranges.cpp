#include "import/ranges/step_ranges.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/text.hpp"
#include "import/ranges/range_names.hpp"

namespace opscope {
namespace {

struct StepWord {
  std::string_view letters;
  bool needs_number;
};

// A bare "step" is as often the optimizer's.
constexpr StepWord kStepWords[] = {{"profilerstep", true}, {"trainingstep", false}, {"trainstep", false},
                                   {"iteration", false},   {"iter", false},         {"step", true},
                                   {"batch", true}};

struct StepName {
  size_t word;
  std::optional<int64_t> number;
};

std::optional<StepName> parse_step_name(std::string_view name) {
  if (std::string_view("pPtTiIsSbB").find(name.substr(0, 1)) == std::string_view::npos) return std::nullopt;
  name = without_torch_suffix(name);
  if (name.ends_with(')') || name.ends_with(']')) name.remove_suffix(1);
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  const std::optional<int64_t> number = parse_integer<uint32_t>(name.substr(digits));
  if (digits > 24 || (!number && digits < name.size())) return std::nullopt;
  std::string letters = to_lower(name.substr(0, digits));
  std::erase_if(letters,
                [](char c) { return std::string_view(" _-#:=([").find(c) != std::string_view::npos; });
  for (size_t word = 0; word < std::size(kStepWords); ++word) {
    if (letters == kStepWords[word].letters && (number || !kStepWords[word].needs_number))
      return StepName{word, number};
  }
  return std::nullopt;
}

}  // namespace

void StepRanges::offer(std::string_view name, int64_t tid, Interval time, bool is_unfinished) {
  const std::optional<StepName> parsed = parse_step_name(name);
  if (!parsed) return;
  ranges_.push_back(
      {time, tid, parsed->number, is_unfinished, std::string(without_torch_suffix(name)), parsed->word});
}

void StepRanges::merge(const StepRanges& other) {
  ranges_.insert(ranges_.end(), other.ranges_.begin(), other.ranges_.end());
}

// A word that covers little of the time, as "iter" around iter(loader), is not the steps'.
void StepRanges::keep_best_word() {
  std::array<double, std::size(kStepWords)> times_ns{};
  for (const Range& range : ranges_)
    times_ns[range.word] +=
        std::max(static_cast<double>(range.time.end_ns) - static_cast<double>(range.time.start_ns), 1.0);
  const double most_ns = std::ranges::max(times_ns);
  const auto* const best =
      std::ranges::find_if(times_ns, [&](double time_ns) { return time_ns >= most_ns / 4; });
  std::erase_if(ranges_, [&](const Range& range) { return &times_ns[range.word] != best; });
}

void StepRanges::choose() {
  keep_best_word();
  std::ranges::stable_sort(ranges_, {}, [](const Range& range) { return range.time.start_ns; });
  // One inside another stays a scope.
  std::map<int64_t, int64_t> ends_ns;
  std::erase_if(ranges_, [&](const Range& range) {
    int64_t& end_ns = ends_ns.try_emplace(range.tid, INT64_MIN).first->second;
    if (range.time.start_ns < end_ns && range.time.end_ns <= end_ns) return true;
    end_ns = range.time.end_ns;
    return false;
  });
  // Numbers that repeat, as with each epoch, cannot select a step.
  std::set<int64_t> numbers;
  if (std::ranges::all_of(ranges_,
                          [&](const Range& at) { return at.number && numbers.insert(*at.number).second; }))
    return;
  for (size_t at = 0; at < ranges_.size(); ++at) ranges_[at].number = at;
}

bool StepRanges::is_step(std::string_view name, int64_t tid, int64_t start_ns) const {
  auto range =
      std::ranges::lower_bound(ranges_, start_ns, {}, [](const Range& at) { return at.time.start_ns; });
  for (; range != ranges_.end() && range->time.start_ns == start_ns; ++range) {
    if (range->tid == tid && range->name == without_torch_suffix(name)) return true;
  }
  return false;
}

void StepRanges::add_to(TablesBuilder& builder, int64_t pid) const {
  for (const Range& range : ranges_) {
    builder.add_step({.start_ns = range.time.start_ns,
                      .end_ns = range.time.end_ns,
                      .index = range.number.value_or(0),
                      .thread = builder.thread(pid, range.tid),
                      .unfinished = range.is_unfinished,
                      .name = builder.intern(range.name)});
  }
}

}  // namespace opscope
