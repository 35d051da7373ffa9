#pragma once

#include <cstdint>
#include <string_view>

// A code object's co_linetable gives each instruction its line. An instruction that has none, such as a
// loop's jump back, gets that of the one before.
namespace opscope::stacks {

// Python 3.10: pairs of a length in bytes and a change of line (Objects/lnotab_notes.txt).
inline int32_t line_in_pairs(std::string_view table, int32_t line, int32_t instruction) {
  constexpr int8_t kNoLine = -128;
  int64_t end = 0;
  for (size_t at = 0; at + 1 < table.size() && end <= 2 * int64_t{instruction}; at += 2) {
    end += static_cast<uint8_t>(table[at]);
    if (const auto change = static_cast<int8_t>(table[at + 1]); change != kNoLine) line += change;
  }
  return line;
}

// From 3.11: entries that each begin with a byte whose top bit is set, with a form and a length in
// instructions (InternalDocs/code_objects.md).
inline int32_t line_in_locations(std::string_view table, int32_t first_line, int32_t instruction) {
  constexpr int kSameLine = 10, kTwoLinesOn = 12, kNoColumns = 13, kLong = 14;
  int64_t line = first_line, end = 0;
  for (size_t at = 0; at < table.size() && end <= instruction; ++at) {
    const auto head = static_cast<uint8_t>(table[at]);
    if (head < 0x80) continue;
    end += (head & 7) + 1;
    const int form = head >> 3 & 15;
    if (form >= kSameLine && form <= kTwoLinesOn) line += form - kSameLine;
    if (form != kNoColumns && form != kLong) continue;
    int64_t change = 0;
    for (int shift = 0; shift < 36 && at + 1 < table.size(); shift += 6) {
      const char digit = table[++at];
      change |= int64_t{digit & 63} << shift;
      if ((digit & 64) == 0) break;
    }
    line += (change & 1) != 0 ? -(change >> 1) : change >> 1;
  }
  return static_cast<int32_t>(line);
}

}  // namespace opscope::stacks
