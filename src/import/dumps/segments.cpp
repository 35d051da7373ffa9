#include "import/dumps/segments.hpp"

#include <algorithm>

namespace opscope::dumps {

void Segments::reserve(int64_t address, int64_t bytes, bool is_expandable) {
  if (bytes == 0) return;
  release(address, bytes);
  reserved_bytes_ += bytes;
  auto added = segments_.emplace(address, Segment{address + bytes, is_expandable}).first;
  const auto join_next = [&](auto first) {
    const auto next = std::next(first);
    if (next == segments_.end() || next->first != first->second.end || !first->second.is_expandable ||
        !next->second.is_expandable)
      return;
    first->second.end = next->second.end;
    segments_.erase(next);
  };
  join_next(added);
  if (added != segments_.begin()) join_next(std::prev(added));
}

void Segments::release(int64_t address, int64_t bytes) {
  const int64_t end = address + bytes;
  auto at = segments_.upper_bound(address);
  if (at != segments_.begin() && std::prev(at)->second.end > address) --at;
  while (at != segments_.end() && at->first < end) {
    const auto [start, segment] = *at;
    at = segments_.erase(at);
    reserved_bytes_ -= std::min(segment.end, end) - std::max(start, address);
    if (start < address) segments_.emplace(start, Segment{address, segment.is_expandable});
    if (segment.end > end) segments_.emplace(end, segment);
  }
}

void Segments::allocate(int64_t address, Block block) {
  free(address);
  block.bytes = std::min(block.bytes, INT64_MAX / 2 - allocated_bytes_);
  blocks_.emplace(address, block);
  allocated_bytes_ += block.bytes;
}

int64_t Segments::free(int64_t address) {
  const auto block = blocks_.extract(address);
  const int64_t bytes = block ? block.mapped().bytes : 0;
  allocated_bytes_ -= bytes;
  return bytes;
}

int64_t Segments::rest_after(int64_t address) const {
  constexpr int64_t kMostSmallBytes = 1 << 20;
  const auto block = blocks_.find(address);
  auto segment = segments_.upper_bound(address);
  if (block == blocks_.end() || block->second.bytes <= kMostSmallBytes || segment == segments_.begin() ||
      (--segment)->second.is_expandable)
    return 0;
  const auto next = std::next(block);
  const int64_t end = std::min(segment->second.end, next != blocks_.end() ? next->first : INT64_MAX);
  const int64_t rest_bytes = end - address - block->second.bytes;
  return rest_bytes > 0 && rest_bytes <= kMostSmallBytes ? rest_bytes : 0;
}

AllocatorState Segments::measure() const {
  // An expandable segment can give back any page that is free. Its pool of small blocks has smaller pages.
  constexpr int64_t kPageBytes = 20 << 20, kNoPage = int64_t{1} << 62;
  AllocatorState state{.reserved_bytes = reserved_bytes_,
                       .allocated_bytes = allocated_bytes_,
                       .segments = std::ssize(segments_)};
  for (const auto& [start, segment] : segments_) {
    int64_t free_from = start, free_bytes = 0;
    const int64_t first = start, page_bytes = segment.is_expandable ? kPageBytes : kNoPage;
    const auto free_until = [&](int64_t address) {
      const int64_t bytes = std::max<int64_t>(address - free_from, 0);
      const int64_t whole_pages =
          (address - first) / page_bytes - (free_from - first + page_bytes - 1) / page_bytes;
      free_bytes += bytes - std::max<int64_t>(whole_pages, 0) * page_bytes;
      state.largest_free_bytes = std::max(state.largest_free_bytes, bytes);
    };
    for (auto block = blocks_.lower_bound(start); block != blocks_.end() && block->first < segment.end;
         ++block) {
      free_until(block->first);
      free_from = std::max(free_from, block->first + block->second.bytes);
    }
    free_until(segment.end);
    if (free_from != start) state.stranded_bytes += free_bytes;
  }
  return state;
}

}  // namespace opscope::dumps
