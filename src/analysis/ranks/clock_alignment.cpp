#include "analysis/ranks/clock_alignment.hpp"

#include <map>
#include <utility>

#include "analysis/median.hpp"
#include "base/text.hpp"

namespace opscope {
namespace {

constexpr size_t kLeastSamples = 32;
constexpr int64_t kLeastWindowNs = 5'000'000'000;

// Far more than any two clocks differ by, and too little to overflow a time.
int64_t bounded_difference(int64_t a_ns, int64_t b_ns) {
  return std::clamp(a_ns - b_ns, -kTimeLimitNs / 2, kTimeLimitNs / 2);
}

struct Sample {
  int64_t own_ns, ahead_ns;
};

class HostClock {
 public:
  bool is_aligned() const { return !offsets_ns_.empty(); }
  void take_as_reference() { offsets_ns_[INT64_MIN] = 0; }

  // Gives the error: how far nine samples in ten are from their window's offset.
  int64_t fit(std::vector<Sample> samples) {
    std::ranges::sort(samples, {}, &Sample::own_ns);
    std::vector<int64_t> misses_ns;
    for (size_t first = 0; first < samples.size();) {
      size_t last = first;
      while (last < samples.size() &&
             (last - first < kLeastSamples || samples[last].own_ns - samples[first].own_ns < kLeastWindowNs))
        ++last;
      if (samples.size() - last < kLeastSamples) last = samples.size();
      std::vector<int64_t> window;
      for (size_t at = first; at < last; ++at) window.push_back(samples[at].ahead_ns);
      const int64_t offset_ns = offsets_ns_[first == 0 ? INT64_MIN : samples[first].own_ns] = median(window);
      for (const int64_t ahead_ns : window) misses_ns.push_back(std::abs(ahead_ns - offset_ns));
      first = last;
    }
    return quantile(std::move(misses_ns), 0.9);
  }

  Interval aligned(Interval time) const {
    const int64_t offset_ns = is_aligned() ? std::prev(offsets_ns_.upper_bound(time.end_ns))->second : 0;
    const auto moved = [&](int64_t time_ns) {
      return std::clamp(time_ns - offset_ns, 1 - kTimeLimitNs, kTimeLimitNs - 1);
    };
    return {moved(time.start_ns), moved(time.end_ns)};
  }

  int64_t typical_offset_ns() const {
    std::vector<int64_t> all;
    for (const auto& entry : offsets_ns_) all.push_back(entry.second);
    return median(std::move(all));
  }

 private:
  std::map<int64_t, int64_t> offsets_ns_;  // from each time on
};

}  // namespace

bool ends_together(std::string_view collective_name) {
  std::string name = to_lower(collective_name);
  std::erase(name, '_');
  // The last is vLLM's own all-reduce.
  return std::ranges::any_of(
      std::initializer_list<const char*>{"allreduce", "allgather", "reducescatter", "alltoall", "barrier",
                                         "sendrecv", "crossdevicereduce"},
      [&](const char* word) { return name.find(word) != std::string::npos; });
}

bool may_end_together(std::string_view collective_name, bool is_on_device) {
  if (ends_together(collective_name)) return true;
  const std::string name = to_lower(collective_name.substr(0, collective_name.find('<')));
  return is_on_device &&
         std::ranges::none_of(
             std::initializer_list<const char*>{"broadcast", "bcast", "_reduce_", "gather", "scatter"},
             [&](const char* word) { return name.find(word) != std::string::npos; }) &&
         name != "reduce";
}

void align_clocks(std::span<const RankCollectives> ranks, size_t trusted, MatchedCollectives& matched) {
  std::map<std::string, size_t> by_name;
  std::vector<size_t> host_of;
  for (const RankCollectives& rank : ranks) {
    host_of.push_back(by_name
                          .try_emplace(rank.host.empty() ? "\n" + std::to_string(host_of.size()) : rank.host,
                                       by_name.size())
                          .first->second);
  }
  std::vector<HostClock> clocks(by_name.size());
  std::vector<int64_t> errors_ns(clocks.size());
  std::vector<const std::vector<MatchedCollectives::Member>*> usable;
  for (const auto& members : std::span(matched.collectives).first(trusted)) {
    const RankCollectives::Part& part = *members[0].part;
    if (clocks.size() > 1 && may_end_together(ranks[members[0].rank].texts[part.name],
                                              part.is_on_device && part.sequence == kUnknown))
      usable.push_back(&members);
  }
  // Outward from the first host, through whatever groups join the others to it. Hosts that nothing joins to
  // it have a first of their own.
  for (HostClock& reference : clocks) {
    if (reference.is_aligned()) continue;
    reference.take_as_reference();
    for (bool has_grown = true; std::exchange(has_grown, false);) {
      std::map<size_t, std::vector<Sample>> samples;
      for (const auto* members : usable) {
        const auto known = std::ranges::find_if(
            *members, [&](const auto& member) { return clocks[host_of[member.rank]].is_aligned(); });
        if (known == members->end()) continue;
        const int64_t end_ns = clocks[host_of[known->rank]].aligned(known->part->time).end_ns;
        for (const auto& [rank, part, time] : *members) {
          if (clocks[host_of[rank]].is_aligned()) continue;
          samples[host_of[rank]].push_back(
              {part->time.end_ns, bounded_difference(part->time.end_ns, end_ns)});
          errors_ns[host_of[rank]] = std::max(errors_ns[host_of[rank]], errors_ns[host_of[known->rank]]);
        }
      }
      for (auto& [host, own] : samples) {
        errors_ns[host] = std::min(errors_ns[host], kTimeLimitNs / 2) + clocks[host].fit(std::move(own));
        has_grown = true;
      }
    }
  }
  for (auto& members : matched.collectives) {
    for (auto& [rank, part, time] : members) time = clocks[host_of[rank]].aligned(part->time);
  }
  for (const size_t host : host_of) matched.offsets_ns.push_back(clocks[host].typical_offset_ns());
  for (const int64_t error_ns : errors_ns)
    matched.clock_error_ns = std::max(matched.clock_error_ns, error_ns);
}

}  // namespace opscope
