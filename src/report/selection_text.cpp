#include "report/selection_text.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace opscope {
namespace {

// "A:B", where either may be left out.
template <typename Parse>
std::optional<NumberRange> parse_range(std::string_view text, Parse parse) {
  const std::vector<std::string_view> ends = split(text, ':');
  if (ends.size() != 2) return std::nullopt;
  const std::optional<int64_t> first = ends[0].empty() ? INT64_MIN : parse(ends[0]);
  const std::optional<int64_t> last = ends[1].empty() ? INT64_MAX : parse(ends[1]);
  if (!first || !last || *first >= *last) return std::nullopt;
  return NumberRange{*first, *last};
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           std::string_view("_-./:,+@%").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + '\'';
}

}  // namespace

Selection parse_selection(const SelectionText& given) {
  Selection selection{.step_scope = given.step_scope};
  if (!given.ranks.empty()) {
    for (const std::string_view word : split(given.ranks, ',')) {
      const std::vector<std::string_view> ends = split(word, '-');
      const std::optional<int32_t> first = parse_integer<int32_t>(trim(ends.front()));
      const std::optional<int32_t> last = parse_integer<int32_t>(trim(ends.back()));
      if (ends.size() > 2 || !first || !last || *first > *last || *last - *first > 1 << 20)
        throw Error(fmt::format("--rank '{}': give a number or a list, such as 0,4-7", given.ranks));
      for (int64_t rank = *first; rank <= *last; ++rank)
        selection.ranks.push_back(static_cast<int32_t>(rank));
    }
  }
  if (!given.steps.empty()) {
    const std::optional<int32_t> one = parse_integer<int32_t>(given.steps);
    selection.steps =
        one ? NumberRange{*one, int64_t{*one} + 1} : parse_range(given.steps, parse_integer<int64_t>);
    if (!selection.steps) {
      throw Error(fmt::format("--steps '{}': give A:B with A below B, such as 10:20 or 10:", given.steps));
    }
  }
  if (!given.time.empty()) {
    selection.time_ns = parse_range(given.time, parse_duration_ns);
    if (!selection.time_ns) {
      throw Error(
          fmt::format("--time '{}': give A:B with A before B, such as 1.5s:2s or :300ms", given.time));
    }
  }
  return selection;
}

TraceName name_trace(const std::vector<std::string>& paths, std::string_view step_scope) {
  constexpr size_t kMostTyped = 3;
  TraceName name{paths.size() == 1 ? paths.front()
                                   : fmt::format("{} and {} more", paths.front(), paths.size() - 1)};
  for (const std::string& path : paths)
    name.arguments += (name.arguments.empty() ? "" : " ") + shell_word(path);
  if (paths.size() > kMostTyped) name.arguments = "TRACE";
  if (!step_scope.empty()) name.arguments += " --step-scope " + shell_word(step_scope);
  return name;
}

}  // namespace opscope
