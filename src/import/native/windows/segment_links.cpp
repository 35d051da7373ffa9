#include "import/native/windows/segment_links.hpp"

#include <algorithm>

namespace opscope {
namespace {

// How far a task may seem to start before its launch.
constexpr int64_t kLinkSlackNs = 2'000'000;
// Where ids do not count up, every segment may have a task's launch, and only the nearest are looked at.
constexpr size_t kMostLinks = 24;

class Linker {
 public:
  explicit Linker(std::vector<SurveyMap::Segment>& segments) : segments_(segments) {
    for (uint32_t at = 0; at < segments.size(); ++at) {
      if (!segments[at].launches.empty()) launching_.push_back(at);
    }
    // By their ends, as a slow thread's old events can put a segment's start far back.
    std::ranges::stable_sort(launching_, {}, [&](uint32_t at) { return segments[at].time.end_ns; });
    earliest_ns_.resize(launching_.size());
    int64_t earliest_ns = kTimeLimitNs;
    for (size_t place = launching_.size(); place-- > 0;)
      earliest_ns_[place] = earliest_ns = std::min(earliest_ns, segments[launching_[place]].time.start_ns);
  }

  void link(uint32_t segment, SurveyMap::TaskRun& run, const IdRanges::Range& wanted) {
    const int64_t latest_ns = run.time.end_ns + kLinkSlackNs;
    auto next =
        launching_.begin() + (std::ranges::upper_bound(earliest_ns_, latest_ns) - earliest_ns_.begin());
    size_t passed = 0, repeats = 0;
    uint64_t least = UINT64_MAX;
    while (next != launching_.begin() && repeats < kMostLinks && passed < kMostLinks) {
      SurveyMap::Segment& source = segments_[*--next];
      if (source.time.start_ns > latest_ns) continue;
      // One that comes after the tasks is a last resort, and must not crowd out those before.
      const bool counts = source.time.start_ns <= run.time.end_ns;
      const auto ids = source.launches.find(run.backend);
      const bool has_ids = ids != source.launches.end() && !ids->second.ranges().empty();
      const IdRanges::Range* const met = has_ids ? ids->second.meeting(wanted) : nullptr;
      if (met == nullptr) {
        passed += counts && (!has_ids || ids->second.ranges().back().most < wanted.least) ? 1 : 0;
        continue;
      }
      if (counts) {
        repeats += met->least < least ? 0 : 1;
        least = std::min(least, met->least);
      }
      if (std::ranges::find(run.launch_segments, *next) == run.launch_segments.end())
        run.launch_segments.push_back(*next);
      if (source.task_segments.empty() || source.task_segments.back() != segment)
        source.task_segments.push_back(segment);
    }
  }

 private:
  std::vector<SurveyMap::Segment>& segments_;
  std::vector<uint32_t> launching_;
  std::vector<int64_t> earliest_ns_;  // of those from each on
};

}  // namespace

void link_segments(std::vector<SurveyMap::Segment>& segments) {
  Linker linker(segments);
  for (uint32_t at = 0; at < segments.size(); ++at) {
    for (SurveyMap::TaskRun& run : segments[at].tasks) {
      for (const IdRanges::Range& ids : run.launches.ranges()) linker.link(at, run, ids);
    }
  }
}

}  // namespace opscope
