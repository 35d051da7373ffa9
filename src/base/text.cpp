#include "base/text.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>
#include <utility>

namespace opscope {
namespace {

struct Unit {
  std::string_view suffix;
  double factor;
};

std::optional<int64_t> parse_quantity(std::string_view text, std::span<const Unit> units) {
  double number = 0;
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, number, std::chars_format::fixed);
  if (error != std::errc{}) return std::nullopt;
  const std::string suffix = to_lower(trim({end, last}));
  for (const Unit& unit : units) {
    const double value = number * unit.factor;
    if (unit.suffix == suffix && value >= 0 && value < 4e18) return std::llround(value);
  }
  return std::nullopt;
}

}  // namespace

Character first_character(std::string_view text) {
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t bytes =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  return bytes > 0 ? Character{static_cast<char32_t>(code), static_cast<size_t>(bytes)} : Character{};
}

size_t character_width(char32_t code) {
  return static_cast<size_t>(utf8proc_charwidth(static_cast<utf8proc_int32_t>(code)));
}

void append_utf8(std::string& text, char32_t code) {
  const auto given = static_cast<utf8proc_int32_t>(code);
  uint8_t bytes[4];
  const utf8proc_ssize_t count =
      utf8proc_encode_char(utf8proc_codepoint_valid(given) ? given : 0xFFFD, bytes);
  text.append(bytes, bytes + count);
}

bool is_valid_utf8(std::string_view text) {
  if (std::accumulate(text.begin(), text.end(), uint8_t{0}, std::bit_or<uint8_t>()) < 0x80) return true;
  while (!text.empty()) {
    const size_t length = first_character(text).bytes;
    if (length == 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

std::string to_valid_utf8(std::string_view text) {
  if (is_valid_utf8(text)) return std::string(text);
  std::string valid;
  while (!text.empty()) {
    const size_t length = first_character(text).bytes;
    valid += length == 0 ? "\xEF\xBF\xBD" : text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return valid;
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return text.substr(0, 0);
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t at = text.find(separator); at != std::string_view::npos; at = text.find(separator)) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + 1);
  }
  parts.push_back(text);
  return parts;
}

size_t edit_distance(std::string_view a, std::string_view b) {
  a = a.substr(0, 256);
  b = b.substr(0, 256);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t at = 1; at < row.size(); ++at) {
      const size_t changed = diagonal + (letter == b[at - 1] ? 0 : 1);
      diagonal = std::exchange(row[at], std::min({changed, row[at] + 1, row[at - 1] + 1}));
    }
  }
  return row.back();
}

std::string_view nearest(std::string_view word, std::span<const std::string_view> candidates) {
  const auto best =
      std::ranges::min_element(candidates, {}, [&](auto known) { return edit_distance(word, known); });
  return best == candidates.end() ? std::string_view() : *best;
}

bool matches_glob(std::string_view pattern, std::string_view text) {
  size_t p = 0;
  size_t t = 0;
  size_t star = std::string_view::npos;
  size_t star_end = 0;
  while (t < text.size()) {
    if (p < pattern.size() && pattern[p] == '*') {
      star = p++;
      star_end = t;
    } else if (p < pattern.size() && (pattern[p] == '?' || pattern[p] == text[t])) {
      t += pattern[p++] == '?' ? std::max<size_t>(first_character(text.substr(t)).bytes, 1) : 1;
    } else if (star != std::string_view::npos) {
      p = star + 1;
      t = ++star_end;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', p) == std::string_view::npos;
}

std::optional<uint64_t> parse_bytes(std::string_view text) {
  static constexpr Unit kUnits[] = {{"", 1},         {"b", 1},       {"k", 0x1p10},  {"kb", 0x1p10},
                                    {"kib", 0x1p10}, {"m", 0x1p20},  {"mb", 0x1p20}, {"mib", 0x1p20},
                                    {"g", 0x1p30},   {"gb", 0x1p30}, {"gib", 0x1p30}};
  return parse_quantity(text, kUnits);
}

std::optional<int64_t> parse_duration_ns(std::string_view text) {
  static constexpr Unit kUnits[] = {{"", 1e9},  {"ns", 1},   {"us", 1e3},   {"µs", 1e3},   {"ms", 1e6},
                                    {"s", 1e9}, {"m", 6e10}, {"min", 6e10}, {"h", 3.6e12}, {"d", 8.64e13}};
  return parse_quantity(text, kUnits);
}

}  // namespace opscope
