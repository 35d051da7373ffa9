#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>

// How readers tell producers and kinds of event by their names.
namespace opscope {

// For what is asked of every event. In a large unit GCC stops inlining, and would call memcmp for each.
[[gnu::always_inline]] inline bool begins(std::string_view text, std::string_view start) {
  return start.empty() ||
         (text.size() >= start.size() && __builtin_memcmp(text.data(), start.data(), start.size()) == 0);
}

[[gnu::always_inline]] inline bool equals(std::string_view text, std::string_view word) {
  return text.size() == word.size() && begins(text, word);
}

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

inline bool contains_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return contains(text, part); });
}

inline bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
}

inline bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, text) != words.end();
}

}  // namespace opscope
