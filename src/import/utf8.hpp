#pragma once

#include <cstdint>
#include <string>

namespace opscope {

// A lone surrogate becomes U+FFFD.
inline void append_utf8(std::string& text, uint32_t code) {
  if (code >= 0xD800 && code < 0xE000) code = 0xFFFD;
  const int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  static constexpr uint32_t kLeads[] = {0, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(kLeads[trailing] | code >> (6 * trailing));
  for (int shift = 6 * (trailing - 1); shift >= 0; shift -= 6)
    text += static_cast<char>(0x80 | (code >> shift & 0x3F));
}

}  // namespace opscope
