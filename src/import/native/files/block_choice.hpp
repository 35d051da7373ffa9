#pragma once

#include <algorithm>

#include "format/layout.hpp"
#include "import/reader.hpp"

// Which of a recording's blocks a reader needs, by their headers. Each list is in the order of writing.
namespace opscope {

// As so many events. Collectives and a back end's data are few events and many bytes.
inline uint32_t weight_of(const format::BlockHeader& header) {
  constexpr uint32_t kMostBytesAnEvent = 24;
  return std::clamp(header.contents.events, header.raw_bytes / kMostBytesAnEvent, header.raw_bytes);
}

// The first of those that `status` needs. The recorder restates what is open every two seconds.
template <typename Blocks>
size_t start_of_tail(const Blocks& blocks) {
  constexpr int64_t kLeastNs = 3'000'000'000, kEnoughNs = 5'000'000'000;
  constexpr uint64_t kLeastEvents = 300'000, kEnoughEvents = 1'000'000;
  constexpr uint64_t kMostEvents = 5'000'000;
  uint64_t events = 0;
  size_t first = blocks.size();
  for (; first > 0 && events < kMostEvents; --first) {
    const format::BlockContents& contents = blocks[first - 1].header.contents;
    const __int128_t age_ns =
        __int128_t{blocks.back().header.contents.clock.monotonic_ns} - contents.clock.monotonic_ns;
    if ((age_ns > kEnoughNs && events > kLeastEvents) || (age_ns > kLeastNs && events > kEnoughEvents)) break;
    events += weight_of(blocks[first - 1].header);
  }
  return first;
}

// An event reaches a block within a second.
inline constexpr int64_t kMostWriteDelayNs = 1'500'000'000;

inline bool has_steps_of(const format::BlockContents& contents, const NumberRange& steps) {
  return contents.first_step <= contents.last_step && contents.first_step < steps.last &&
         contents.last_step >= steps.first;
}

// What one job's reading is cut down to.
struct WantedSteps {
  NumberRange steps;
  // When the blocks that have those steps were written, in real time. A helper has no steps, and goes by
  // this.
  Interval written;
  // How many steps before them are read too. A step begins where the tasks of the one before it end.
  int64_t lead = 2;
};

// The first block and the last that a reader surely needs. The first is above the last if there is none.
template <typename Blocks>
std::pair<size_t, size_t> blocks_for(const Blocks& blocks, const WantedSteps& wanted) {
  const NumberRange near{std::max(wanted.steps.first, INT64_MIN + wanted.lead) - wanted.lead,
                         wanted.steps.last < INT64_MAX ? wanted.steps.last + 1 : INT64_MAX};
  const bool has_them = std::ranges::any_of(
      blocks, [&](const auto& block) { return has_steps_of(block.header.contents, wanted.steps); });
  std::pair<size_t, size_t> range{blocks.size(), 0};
  for (size_t at = 0; at < blocks.size(); ++at) {
    const format::BlockContents& contents = blocks[at].header.contents;
    const int64_t written_ns = contents.clock.realtime_ns;
    if (has_them ? has_steps_of(contents, near)
                 : written_ns >= wanted.written.start_ns - kMostWriteDelayNs &&
                       written_ns <= wanted.written.end_ns + kMostWriteDelayNs)
      range = {std::min(range.first, at), at};
  }
  // A recording's first step may reach back to its first event.
  const auto has_steps = [](const auto& block) {
    return block.header.contents.first_step <= block.header.contents.last_step;
  };
  if (has_them &&
      std::none_of(blocks.begin(), blocks.begin() + static_cast<ptrdiff_t>(range.first), has_steps))
    range.first = 0;
  return range;
}

}  // namespace opscope
