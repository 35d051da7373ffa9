#include "analysis/ranks/lateness.hpp"

#include <map>

namespace opscope {
namespace {

using NameAndGroup = std::pair<uint32_t, uint32_t>;

NameAndGroup name_and_group_of(const RankCollectives::Part& part) { return {part.name, part.group}; }

}  // namespace

void mark_overtaken(RankCollectives& collectives) {
  std::map<NameAndGroup, RankCollectives::Part*> last;
  for (RankCollectives::Part& part : collectives.parts) {
    if (RankCollectives::Part* const before = std::exchange(last[name_and_group_of(part)], &part))
      before->is_overtaken = part.time.start_ns < before->time.end_ns;
  }
}

int64_t awaited_ns(const std::vector<LateArrival>& arrivals) {
  std::vector<Interval> times;
  times.reserve(arrivals.size());
  for (const LateArrival& arrival : arrivals) times.push_back(arrival.time);
  return Coverage(std::move(times)).total_ns();
}

int64_t held_up_ns(std::vector<LateArrival> arrivals) {
  std::ranges::sort(arrivals, std::greater(), [](const LateArrival& arrival) { return arrival.time.end_ns; });
  struct Later {
    int64_t late_ns;
    bool was_carried;
  };
  std::map<NameAndGroup, Later> later;
  std::vector<Interval> waits;
  for (const LateArrival& arrival : arrivals) {
    const int64_t late_ns = arrival.time.length_ns();
    const auto [next, is_last] = later.try_emplace(name_and_group_of(*arrival.part));
    // An early one may end before the next is entered, if the rank is only a little late by then.
    const bool is_carried =
        !is_last && (arrival.others_went_on || (next->second.was_carried && late_ns <= next->second.late_ns));
    if (!is_carried) waits.push_back(arrival.time);
    next->second = {late_ns, is_carried};
  }
  return Coverage(std::move(waits)).total_ns();
}

}  // namespace opscope
