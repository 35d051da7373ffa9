#include "analysis/stacks/usage_findings.hpp"

#include "analysis/median.hpp"

namespace opscope {
namespace {

constexpr double kLeastStarvedShare = 0.2;
constexpr int64_t kLeastStarvedNs = 200'000'000;
constexpr int64_t kLeastResidentGrowthBytes = 32 << 20, kLeastResidentStepBytes = 16 << 10;
constexpr size_t kGrowthParts = 8;

// One figure of one process over time.
class Readings {
 public:
  Readings(const StackSymptoms& symptoms, ProcessId process, Usage::Figure figure) {
    const auto first = std::ranges::lower_bound(symptoms.usage, process, {}, &Usage::process);
    const auto end = std::ranges::upper_bound(symptoms.usage, process, {}, &Usage::process);
    for (const Usage& row : std::span(first, end)) {
      if (row.figures[figure] >= 0) points_.emplace_back(row.time_ns, row.figures[figure]);
    }
  }

  bool empty() const { return points_.empty(); }
  int64_t first_ns() const { return points_.front().first; }
  int64_t last_ns() const { return points_.back().first; }

  // The last reading up to then, or the first. It is 0 where there is none.
  int64_t held_at(int64_t time_ns) const {
    const auto next = after(time_ns);
    return empty() ? 0 : (next != points_.begin() ? next[-1] : *next).second;
  }
  bool has_any_in(Interval range) const { return after(range.start_ns) != after(range.end_ns); }
  // Of a figure that only grows, and is taken to do so evenly between its readings.
  double growth_in(Interval range) const { return between(range.end_ns) - between(range.start_ns); }

 private:
  using Point = std::pair<int64_t, int64_t>;

  std::vector<Point>::const_iterator after(int64_t time_ns) const {
    return std::ranges::upper_bound(points_, time_ns, {}, &Point::first);
  }
  double between(int64_t time_ns) const {
    const auto next = after(time_ns);
    const auto held = static_cast<double>(held_at(time_ns));
    if (next == points_.begin() || next == points_.end()) return held;
    return held + (static_cast<double>(next->second) - held) * static_cast<double>(time_ns - next[-1].first) /
                      static_cast<double>(next->first - next[-1].first);
  }

  std::vector<Point> points_;
};

int64_t end_of_turn(const StepSplit& turn) { return turn.start_ns + turn.duration_ns; }

Interval span_of_turns(std::span<const StepSplit* const> turns) {
  return turns.empty() ? Interval{} : Interval{turns.front()->start_ns, end_of_turn(*turns.back())};
}

// Over all of the rank's processes, for each nanosecond of the range.
double rate_of(const StackSymptoms& symptoms, Usage::Figure figure, Interval range) {
  double sum = 0;
  for (const auto& entry : symptoms.processes)
    sum += Readings(symptoms, entry.first, figure).growth_in(range);
  return range.length_ns() > 0 ? sum / static_cast<double>(range.length_ns()) : 0;
}

std::optional<MemoryGrowth> growth_of_process(const SampledTurns& turns, const StepChoice& choice,
                                              ProcessId process) {
  const Readings bytes(turns.symptoms(), process, Usage::private_bytes);
  const Interval span = span_of_turns(turns.turns());
  // A worker that lives for one epoch takes its growth with it.
  if (bytes.empty() || std::min(bytes.last_ns(), span.end_ns) - std::max(bytes.first_ns(), span.start_ns) <
                           span.length_ns() / 2)
    return std::nullopt;
  const size_t count = turns.turns().size();
  std::vector<int64_t> levels;
  for (size_t part = 0; part < kGrowthParts; ++part) {
    std::vector<int64_t> ends;
    for (size_t at = part * count / kGrowthParts; at < (part + 1) * count / kGrowthParts; ++at)
      ends.push_back(bytes.held_at(end_of_turn(*turns.turns()[at])));
    levels.push_back(median(std::move(ends)));
  }
  // An allocator's pools and a cache fill early, and then stop.
  const int64_t growth_bytes = levels.back() - levels.front();
  size_t rises = 0;
  for (size_t part = 1; part < kGrowthParts; ++part)
    rises += levels[part] - levels[part - 1] > growth_bytes / 32 ? 1 : 0;
  // The sampler rests long during imports, and may sleep through the start of a short run.
  for (size_t part = 1; part < kGrowthParts / 2; ++part) {
    const StepSplit& middle = *turns.turns()[(2 * part + 1) * count / (2 * kGrowthParts)];
    rises += bytes.has_any_in({span.start_ns, middle.start_ns}) || levels[part] != levels[0] ? 0 : 1;
  }
  const int64_t steps = choice.steps_in_run(static_cast<int64_t>(count - count / kGrowthParts));
  if (growth_bytes < std::max(kLeastResidentGrowthBytes, levels.front() / 20) ||
      growth_bytes / steps < kLeastResidentStepBytes || rises + 2 < kGrowthParts ||
      levels.back() - levels[kGrowthParts / 2] < growth_bytes / 4)
    return std::nullopt;
  // Readings of a program that is freeing everything have the time of its last event.
  MemoryGrowth growth{Allocation::kHost, growth_bytes / steps, bytes.held_at(span.end_ns - 1)};
  growth.is_resident = true;
  growth.is_helper = turns.symptoms().processes.at(process) == ThreadRole::helper;
  growth.limit_bytes = Readings(turns.symptoms(), process, Usage::memory_limit_bytes).held_at(span.end_ns);
  return growth;
}

// Memory is first touched where it is filled. That shows the leak only if little else is touched afresh.
std::optional<Blame> blame_for_growth(const SampledTurns& turns, int64_t steps, ProcessId process,
                                      const MemoryGrowth& growth) {
  constexpr double kPageBytes = 4096;
  const double touched_bytes =
      kPageBytes *
      Readings(turns.symptoms(), process, Usage::page_faults).growth_in(span_of_turns(turns.turns()));
  if (touched_bytes > 1.6 * static_cast<double>(growth.bytes_per_step) * static_cast<double>(steps))
    return std::nullopt;
  return turns.blame(
      [&](const SampledTurns::Seen& seen) {
        const bool is_its = (seen.moment.role == ThreadRole::helper) == growth.is_helper;
        return seen.moment.is_faulting && is_its ? seen.moment.duration_ns : 0;
      },
      0.6);
}

// The step's thread loses the time in which it has work and no core, or waits for an operator's threads that
// have none.
double time_without_core_ns(const SampledTurns& turns) {
  double wanted_ns = 0, exposed_ns = 0, had_ns = 0;
  turns.for_each([&](const SampledTurns::Seen& seen) {
    const StackMoment& moment = seen.moment;
    if (moment.role != ThreadRole::steps) return;
    had_ns += static_cast<double>(moment.cpu_ns);
    if (is_waiting(moment.state) && !(moment.state == ThreadState::lock && moment.doing == Doing::op)) return;
    wanted_ns += static_cast<double>(moment.duration_ns);
    exposed_ns += static_cast<double>(moment.exposed_ns);
  });
  return std::min(wanted_ns - had_ns, exposed_ns);
}

// With no samples, only scopes tell when a step depends on the host's cores.
double exposed_host_work_ns(const SampledTurns& turns, bool has_device) {
  double work_ns = 0;
  for (const StepSplit* turn : turns.turns()) {
    for (const Part part : {Part::host, has_device ? Part::runtime : Part::compute})
      work_ns += static_cast<double>(turn->parts_ns[index_of(part)]);
  }
  return work_ns;
}

}  // namespace

double cores_in_use(std::span<const StepSplit* const> turns, const StackSymptoms& symptoms) {
  return rate_of(symptoms, Usage::cpu_ns, span_of_turns(turns));
}

std::optional<Finding> find_lack_of_cores(const SampledTurns& turns,
                                          const std::function<double()>& cores_used, bool has_device) {
  const StackSymptoms& symptoms = turns.symptoms();
  const Interval span = span_of_turns(turns.turns());
  CpuStarved starved;
  for (const auto& [process, role] : symptoms.processes) {
    if (role != ThreadRole::steps) continue;
    starved.cores = std::max(starved.cores, Readings(symptoms, process, Usage::cores).held_at(span.end_ns));
    starved.throttled_ns =
        std::max(starved.throttled_ns,
                 static_cast<int64_t>(Readings(symptoms, process, Usage::throttled_ns).growth_in(span)));
  }
  const double running = rate_of(symptoms, Usage::cpu_ns, span),
               queued = rate_of(symptoms, Usage::core_wait_ns, span);
  starved.ready_threads = running + queued;
  const bool is_throttled = starved.throttled_ns > span.length_ns() / 10;
  const bool is_crowded = starved.cores > 0 && queued >= 0.75 * running &&
                          cores_used() >= 0.8 * static_cast<double>(starved.cores);
  if (!is_throttled && !is_crowded) return std::nullopt;
  starved.cause = is_throttled ? CpuStarved::Cause::throttling : CpuStarved::Cause::threads;

  Finding finding{starved, 0, 0, turns.turns().size()};
  for (const StepSplit* turn : turns.turns()) accumulate(finding.whole_ns, turn->duration_ns);
  const auto whole_ns = static_cast<double>(finding.whole_ns);
  const double lost_share =
      is_throttled ? static_cast<double>(starved.throttled_ns) / static_cast<double>(span.length_ns())
                   : queued / starved.ready_threads;
  const double cost_ns =
      std::min(symptoms.is_sampled ? time_without_core_ns(turns)
                                   : std::min(lost_share, 1.0) * exposed_host_work_ns(turns, has_device),
               whole_ns);
  if (cost_ns < kLeastStarvedShare * whole_ns || cost_ns < kLeastStarvedNs) return std::nullopt;
  finding.cost_ns = static_cast<int64_t>(cost_ns);
  if (is_throttled) return finding;
  finding.blame = turns.blame(
      [](const SampledTurns::Seen& seen) {
        return seen.moment.role != ThreadRole::steps ? seen.moment.cpu_ns : 0;
      },
      0.5, {});
  // The others that have frames may be few beside the threads of a native pool.
  if (finding.blame && static_cast<double>(finding.blame->time_ns) < running * whole_ns / 3)
    finding.blame.reset();
  return finding;
}

std::optional<Finding> find_resident_growth(const SampledTurns& turns, const StepChoice& choice) {
  if (turns.turns().size() < 2 * kGrowthParts) return std::nullopt;
  std::optional<std::pair<MemoryGrowth, ProcessId>> fastest;
  for (const auto& entry : turns.symptoms().processes) {
    const std::optional<MemoryGrowth> growth = growth_of_process(turns, choice, entry.first);
    if (growth && (!fastest || growth->bytes_per_step > fastest->first.bytes_per_step))
      fastest = {*growth, entry.first};
  }
  if (!fastest) return std::nullopt;
  Finding finding{fastest->first, 0, span_of_turns(turns.turns()).length_ns(), turns.turns().size()};
  finding.blame = blame_for_growth(turns, choice.steps_in_run(std::ssize(turns.turns())), fastest->second,
                                   fastest->first);
  return finding;
}

}  // namespace opscope
