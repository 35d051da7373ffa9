#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Text handling that no locale affects.
namespace opscope {

struct Character {
  char32_t code = 0xFFFD;
  size_t bytes = 0;  // 0 where they are no UTF-8
};

Character first_character(std::string_view text);
// In a terminal's columns.
size_t character_width(char32_t code);
// A lone surrogate becomes U+FFFD.
void append_utf8(std::string& text, char32_t code);
bool is_valid_utf8(std::string_view text);
// Replaces each bad byte with U+FFFD.
std::string to_valid_utf8(std::string_view text);

std::string to_lower(std::string_view text);
std::string_view trim(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);

template <typename... Texts>
std::string concat(const Texts&... texts) {
  std::string whole;
  (whole.append(texts), ...);
  return whole;
}

// The fewest bytes to add, remove or change to make one of the other. Only the first 256 of each count.
size_t edit_distance(std::string_view a, std::string_view b);
// For suggestions. Empty if there are no candidates.
std::string_view nearest(std::string_view word, std::span<const std::string_view> candidates);

// `*` matches any run of bytes and `?` one character. Brackets match themselves, as scope names hold them.
bool matches_glob(std::string_view pattern, std::string_view text);

// The whole of `text` as a decimal integer.
template <typename Integer = int64_t>
std::optional<Integer> parse_integer(std::string_view text) {
  Integer value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// "65536", "64KB", "16MB", "1.5GB". The units are powers of 1024.
std::optional<uint64_t> parse_bytes(std::string_view text);
// "250ns", "3us", "1.5ms", "2s", "10m", "1h". A bare number is seconds.
std::optional<int64_t> parse_duration_ns(std::string_view text);

}  // namespace opscope
