#include "import/native/decode/stream_steps.hpp"

#include <map>

#include "model/packed/row_packing.hpp"

namespace opscope {

template struct RowPage<StreamSteps::Point>;
template struct RowPage<format::MarkerRecord>;

namespace {

enum PointName { kBegin, kForwardStart, kBackwardEnd, kEnd };
using Points = std::array<std::optional<StreamSteps::Point>, 4>;

std::optional<StepRow> step_of(const Points& points, const StreamSteps::Clock& clock, Quality& quality) {
  // It began before the recording did.
  if (!points[kBegin] || !clock(points[kBegin]->record.opening, points[kBegin]->ticks)) return std::nullopt;
  const auto passed_ns = [&](PointName name) {
    const std::optional<StreamSteps::Point>& point = points[name];
    return point && point->ticks != 0 ? clock(point->record.opening, point->ticks) : std::nullopt;
  };
  const StreamSteps::Point& begin = *points[kBegin];
  const std::optional<int64_t> start_ns = passed_ns(kBegin), end_ns = passed_ns(kEnd);
  if (end_ns && !start_ns) {
    quality.skip("untimed-step");
    return std::nullopt;
  }
  const int64_t from_ns = start_ns.value_or(begin.queued_ns);
  return StepRow{.start_ns = begin.queued_ns,
                 .end_ns = std::max(begin.queued_ns, points[kEnd].value_or(begin).queued_ns),
                 .index = begin.record.index,
                 .thread = begin.thread,
                 .warmup = begin.record.serial == 0,
                 .unfinished = !end_ns,
                 .forward_start_ns = passed_ns(kForwardStart),
                 .backward_end_ns = passed_ns(kBackwardEnd),
                 .device_times = StepRow::DeviceTimes{from_ns, std::max(from_ns, end_ns.value_or(from_ns))}};
}

// One step of a process may be timed on several streams or devices, and by the host too.
void widen(StepRow& step, const StepRow& other) {
  step.unfinished = step.device_times ? step.unfinished || other.unfinished : other.unfinished;
  StepRow::DeviceTimes times = step.device_times.value_or(*other.device_times);
  step.device_times = {std::min(times.start_ns, other.device_times->start_ns),
                       std::max(times.end_ns, other.device_times->end_ns)};
  step.start_ns = std::min(step.start_ns, other.start_ns);
  step.end_ns = std::max(step.end_ns, other.end_ns);
  if (other.forward_start_ns)
    step.forward_start_ns = std::min(*other.forward_start_ns, step.forward_start_ns.value_or(INT64_MAX));
  if (other.backward_end_ns) step.backward_end_ns = std::max(other.backward_end_ns, step.backward_end_ns);
}

// An index may come again in a later epoch, so the two must also overlap, on the host or on devices.
bool is_same_step(const StepRow& known, const StepRow& timed) {
  if (known.device_times && known.device_times->start_ns < timed.device_times->end_ns &&
      timed.device_times->start_ns < known.device_times->end_ns)
    return true;
  return known.start_ns <= timed.end_ns &&
         (timed.start_ns <= known.end_ns || (known.unfinished && !known.device_times));
}

// Takes the host's steps and the streams' in the order of their starts, and holds those that may yet be
// joined.
class Joiner {
 public:
  void add(const StepRow& step) {
    constexpr size_t kMostOfAnIndex = 1024;
    constexpr int64_t kMostClockErrorNs = 10'000'000;
    if (open_.size() > sweep_at_) {
      close_before(step.start_ns - kMostClockErrorNs);
      sweep_at_ = 2 * open_.size() + 64;
    }
    Overlapping& own = open_[step.index];
    if (own.reach_ns <
        (step.device_times ? std::min(step.start_ns, step.device_times->start_ns) : step.start_ns))
      close(own);
    if (own.steps.size() == kMostOfAnIndex) close(own, step.start_ns);
    own.steps.push_back(step);
    const int64_t other_end_ns = step.device_times ? step.device_times->end_ns
                                 : step.unfinished ? kTimeLimitNs
                                                   : step.end_ns;
    own.reach_ns = std::max({own.reach_ns, step.end_ns, other_end_ns});
  }

  PackedRows<StepRow> finish() && {
    close_before(INT64_MAX);
    return std::move(joined_);
  }

 private:
  struct Overlapping {
    std::vector<StepRow> steps;
    int64_t reach_ns = INT64_MIN;
  };

  void close_before(int64_t time_ns) {
    for (auto own = open_.begin(); own != open_.end();) {
      if (own->second.reach_ns < time_ns) close(own->second);
      own = own->second.steps.empty() ? open_.erase(own) : std::next(own);
    }
  }

  // Those from the first that the host was still in at that time stay open.
  void close(Overlapping& own, int64_t time_ns = INT64_MAX) {
    const auto is_over = [&](const StepRow& step) { return step.end_ns < time_ns; };
    const auto open =
        std::ranges::find_if_not(own.steps.end() - std::min<ptrdiff_t>(std::ssize(own.steps), kMostStillOpen),
                                 own.steps.end(), is_over);
    const std::span<const StepRow> over(own.steps.begin(), open);
    std::vector<StepRow> rows;
    std::ranges::copy_if(over, std::back_inserter(rows),
                         [](const StepRow& step) { return !step.device_times; });
    for (const StepRow& step : over) {
      if (!step.device_times) continue;
      const auto same =
          std::ranges::find_if(rows, [&](const StepRow& known) { return is_same_step(known, step); });
      if (same == rows.end()) {
        rows.push_back(step);
        continue;
      }
      // The host's points say when work was queued, and not when it ran.
      if (!same->device_times) same->forward_start_ns = same->backward_end_ns = std::nullopt;
      widen(*same, step);
      same->warmup = same->warmup || step.warmup;
    }
    for (const StepRow& row : rows) joined_.push_back(row);
    own.steps.erase(own.steps.begin(), open);
    if (own.steps.empty()) own = {};
  }

  static constexpr ptrdiff_t kMostStillOpen = 256;
  std::map<int64_t, Overlapping> open_;  // by index
  size_t sweep_at_ = 64;
  PackedRows<StepRow> joined_;
};

}  // namespace

void StreamSteps::time_points() {
  points_.sort([](const Point& point) { return point.record.marker; });
  markers_.sort([](const format::MarkerRecord& marker) { return marker.marker; });
  auto marker = markers_.begin();
  points_.change_each([&](Point& point) {
    for (; marker != markers_.end() && (*marker).marker <= point.record.marker; ++marker) {
      if ((*marker).marker == point.record.marker) point.ticks = (*marker).ticks;
    }
  });
  markers_ = {};
}

void StreamSteps::finish(const Clock& clock, TablesBuilder& builder) {
  Tables& tables = builder.tables();
  if (points_.empty()) return;
  time_points();
  const auto step_key = [](const Point& point) {
    return std::pair(point.record.opening, point.record.serial);
  };
  points_.sort(step_key);
  PackedRows<StepRow> all = std::exchange(tables.packed_steps, {});
  for (const StepRow& step : std::exchange(tables.steps, {})) all.push_back(step);
  for (auto point = points_.begin(); point != points_.end();) {
    Points points;
    for (const auto key = step_key(*point); point != points_.end() && step_key(*point) == key; ++point) {
      if ((*point).record.point < points.size()) points[(*point).record.point] = *point;
    }
    if (const std::optional<StepRow> step = step_of(points, clock, tables.quality)) all.push_back(*step);
  }
  points_ = {};
  all.sort([](const StepRow& step) { return step.start_ns; });
  Joiner joiner;
  for (const StepRow& step : all) joiner.add(step);
  all = {};
  builder.replace_steps(std::move(joiner).finish());
}

}  // namespace opscope
