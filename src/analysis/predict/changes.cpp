#include "analysis/predict/changes.hpp"

#include <fmt/format.h>

#include <charconv>

#include "analysis/steps/steps.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace opscope {
namespace {

constexpr std::array<std::string_view, 5> kRemovable = {"input", "launch", "sync", "communication",
                                                        "straggler"};
constexpr std::string_view kClassPrefix = "class:";
constexpr double kLargestFactor = 1000;

size_t place_among(std::string_view flag, std::string_view word, std::span<const std::string_view> words) {
  const auto found = std::ranges::find(words, word);
  if (found == words.end()) {
    throw Error(fmt::format("{}: '{}' is none of {}; did you mean {}?", flag, word, fmt::join(words, ", "),
                            nearest(word, words)));
  }
  return static_cast<size_t>(found - words.begin());
}

Change parse_scale(std::string_view text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string_view::npos || equals == 0)
    throw Error(
        fmt::format("--scale: '{}' is not NAME=FACTOR, as 'attention*=0.5' or class:compute=0.5", text));
  Change change{.pattern = std::string(text.substr(0, equals))};
  const std::string_view factor = trim(text.substr(equals + 1));
  const auto [end, error] = std::from_chars(factor.data(), factor.data() + factor.size(), change.factor);
  if (error != std::errc{} || end != factor.data() + factor.size() ||
      !(change.factor >= 0 && change.factor <= kLargestFactor)) {
    throw Error(
        fmt::format("--scale {}: '{}' is not a number from 0 to {}; 0.5 halves the time, and 0 removes it",
                    change.pattern, factor, kLargestFactor));
  }
  if (change.pattern.starts_with(kClassPrefix)) {
    change.of = Change::Of::part;
    change.pattern.erase(0, kClassPrefix.size());
    place_among("--scale class", change.pattern, kPartNames);
  }
  return change;
}

}  // namespace

Scenario parse_scenario(std::span<const std::string> scales, std::span<const std::string> withouts) {
  if (scales.size() + withouts.size() > kMostChanges)
    throw Error(fmt::format("give at most {} changes; a pattern can stand for many names", kMostChanges));
  Scenario scenario;
  for (const std::string& text : scales) scenario.push_back(parse_scale(text));
  for (const std::string& text : withouts) {
    for (const std::string_view word : split(text, ','))
      scenario.push_back({static_cast<Change::Of>(index_of(Change::Of::input) +
                                                  place_among("--without", word, kRemovable))});
  }
  return scenario;
}

std::string change_text(const Change& change) {
  if (change.of == Change::Of::name || change.of == Change::Of::part)
    return fmt::format("{}{} × {}", change.of == Change::Of::part ? kClassPrefix : "", change.pattern,
                       change.factor);
  return concat("without ", kRemovable.at(index_of(change.of) - index_of(Change::Of::input)));
}

std::vector<std::string> nearest_to_pattern(std::string_view pattern, std::vector<std::string> names) {
  std::string bare = to_lower(pattern);
  std::erase(bare, '*');
  std::vector<std::tuple<bool, size_t, std::string>> ranked;
  for (std::string& name : names) {
    const std::string lower = to_lower(name);
    const std::string_view last_word = std::string_view(lower).substr(lower.find_last_of(":.#") + 1);
    ranked.emplace_back(lower.find(bare) == std::string::npos,
                        std::min(edit_distance(bare, lower), edit_distance(bare, last_word)),
                        std::move(name));
  }
  std::ranges::sort(ranked);
  names.clear();
  for (auto& [lacks_it, distance, name] : ranked) {
    if (names.size() < 3 && (names.empty() || names.back() != name)) names.push_back(std::move(name));
  }
  return names;
}

bool removes(const Scenario& scenario, Change::Of of) {
  return std::ranges::count(scenario, of, &Change::of) > 0;
}

}  // namespace opscope
