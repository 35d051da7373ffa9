#pragma once

#include <bit>
#include <cstring>
#include <string_view>

#include "format/bytes.hpp"

namespace opscope {

// Calls take(row, number) for `count` rows, with what ByteReader::number() would give. It finds where the
// numbers of a block end before it reads any, as the processor cannot guess their lengths.
template <typename Take>
[[gnu::always_inline]] inline void read_numbers(std::string_view bytes, size_t count, Take take) {
  constexpr size_t kBlock = 64, kWord = sizeof(uint64_t);
  constexpr uint64_t kHighBits = 0x8080808080808080;
  const auto word_at = [&](size_t at) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data() + at, kWord);
    return word;
  };
  size_t row = 0;
  while (row + kBlock <= count && bytes.size() >= kBlock + kWord) {
    uint64_t any = 0;
    for (size_t at = 0; at < kBlock; at += kWord) any |= word_at(at);
    if ((any & kHighBits) == 0) {
      uint8_t block[kBlock];
      std::memcpy(block, bytes.data(), kBlock);
      for (size_t at = 0; at < kBlock; ++at) take(row + at, block[at]);
      row += kBlock;
      bytes.remove_prefix(kBlock);
      continue;
    }
    uint64_t ends = 0;
    for (size_t at = 0; at < kBlock; at += kWord)
      ends |= ((~word_at(at) & kHighBits) >> 7) * 0x0102040810204080 >> 56 << at;
    size_t used = 0;
    for (; ends != 0; ends &= ends - 1) {
      const size_t end = static_cast<size_t>(std::countr_zero(ends)) + 1;
      if (end - used > sizeof(uint32_t)) break;
      const auto word =
          static_cast<uint32_t>(word_at(used)) & (0x7F7F7F7FU >> 8 * (sizeof(uint32_t) - (end - used)));
      const uint32_t pairs = (word & 0x007F007F) | (word & 0x7F007F00) >> 1;
      take(row++, (pairs & 0x3FFF) | pairs >> 16 << 14);
      used = end;
    }
    bytes.remove_prefix(used);
    if (ends == 0 && used > 0) continue;
    format::ByteReader longer(bytes);
    take(row++, longer.number());
    bytes = longer.rest();
  }
  for (format::ByteReader in(bytes); row < count; ++row) take(row, in.number());
}

}  // namespace opscope
