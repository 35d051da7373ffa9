#include "import/chrome/merged_ranks.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include "base/text.hpp"

namespace opscope::chrome {
namespace {

constexpr std::string_view kLabelDigits = "0123456789";

// The number after a word, which is in lower case.
std::optional<int32_t> number_in_label(std::string_view label, std::string_view word) {
  const std::string lower = to_lower(label);
  const size_t at = lower.find(word);
  if (at == std::string::npos) return std::nullopt;
  std::string_view rest = std::string_view(lower).substr(at + word.size());
  if (rest.find_first_of(" _-=") == 0) rest.remove_prefix(1);
  return parse_integer<int32_t>(rest.substr(0, rest.find_first_not_of(kLabelDigits)));
}

// From the slowest to change among a job's ranks to the fastest.
constexpr std::string_view kAxes[] = {"rank", "pp", "dp", "tp", "ep"};

}  // namespace

std::string_view rank_label_in(std::string_view pid) {
  if (pid.starts_with('[')) {
    const std::string_view label = pid.substr(1, pid.find(']') - 1);
    const auto is_named = [&](std::string_view axis) { return number_in_label(label, axis).has_value(); };
    return std::ranges::any_of(kAxes, is_named) ? label : "";
  }
  const size_t at = to_lower(pid).find("rank");
  if (at == std::string::npos || !number_in_label(pid, "rank")) return "";
  return pid.substr(at, pid.find_first_not_of(kLabelDigits, pid.find_first_of(kLabelDigits, at)) - at);
}

RankLabels labels_of_processes(const std::vector<NamedProcess>& hosts,
                               const std::vector<NamedProcess>& devices) {
  RankLabels labels;
  if (hosts.size() < 2) return labels;
  const auto says_rank = [](const NamedProcess& process) { return !rank_label_in(process.name).empty(); };
  const bool hosts_say = std::ranges::all_of(hosts, says_rank);
  const bool all_say = hosts_say && std::ranges::all_of(devices, says_rank);
  const bool are_in_order = devices.size() == hosts.size() &&
                            std::ranges::is_sorted(devices, {}, &NamedProcess::pid) &&
                            std::ranges::is_sorted(hosts, {}, &NamedProcess::pid);
  if (!all_say && !devices.empty() && !are_in_order) return labels;
  for (const std::vector<NamedProcess>* list : {&hosts, &devices}) {
    for (size_t at = 0; at < list->size(); ++at) {
      const NamedProcess& process = (*list)[at];
      labels[std::to_string(process.pid)] =
          hosts_say ? std::string(rank_label_in((all_say ? process : hosts[at]).name))
                    : "process " + std::to_string(hosts[at].pid);
    }
  }
  return labels;
}

std::vector<int32_t> ranks_of_labels(const std::vector<std::string_view>& labels) {
  std::vector<std::pair<std::vector<int32_t>, std::string_view>> keys;
  keys.reserve(labels.size());
  for (const std::string_view label : labels) keys.push_back({{}, label});
  for (const std::string_view axis : kAxes) {
    std::vector<int32_t> numbers;
    for (auto& [key, label] : keys) {
      numbers.push_back(number_in_label(label, axis).value_or(-1));
      key.push_back(numbers.back());
    }
    const std::set<int32_t> distinct(numbers.begin(), numbers.end());
    if (distinct.size() == labels.size() && !distinct.contains(-1)) return numbers;
  }
  // Then by any number, as those of "process 99" and "process 100".
  for (auto& [key, label] : keys) key.push_back(static_cast<int32_t>(label.size()));
  auto sorted = keys;
  std::ranges::sort(sorted);
  std::vector<int32_t> places;
  places.reserve(keys.size());
  for (const auto& key : keys)
    places.push_back(static_cast<int32_t>(std::ranges::lower_bound(sorted, key) - sorted.begin()));
  return places;
}

}  // namespace opscope::chrome
