#include "analysis/scope_time.hpp"

#include <span>
#include <utility>

#include "model/scans.hpp"

namespace opscope {
namespace {

// How much of some ranges has gone by. The last of them never ends.
class Stopwatch {
 public:
  explicit Stopwatch(const Interval* ranges) : range_(ranges) {}

  // Nothing more goes by before this.
  int64_t next_start_ns() const { return range_->start_ns; }

  // Since the call before.
  int64_t lap_ns(int64_t time_ns) {
    for (; range_->end_ns <= time_ns; ++range_) before_ns_ += range_->length_ns();
    const int64_t now_ns =
        std::max(before_ns_ + (std::max(time_ns, range_->start_ns) - range_->start_ns), last_ns_);
    return now_ns - std::exchange(last_ns_, now_ns);
  }

 private:
  const Interval* range_;
  int64_t before_ns_ = 0, last_ns_ = 0;
};

struct OpenScope {
  int64_t end_ns;
  size_t sum;  // 1 + its group, or 0 for the time outside all scopes
};

void sweep_thread(const ScopeTable& scopes, std::span<const ThreadRun> runs, Stopwatch watch,
                  GroupIndex& groups, std::vector<int64_t>& sums_ns) {
  const int64_t* const ends_ns = scopes.end_ns.data();
  std::vector<OpenScope> open(64, {INT64_MAX, 0});
  OpenScope* top = open.data();
  const auto leave_until = [&](int64_t time_ns) {
    for (; top->end_ns <= time_ns; --top) sums_ns[top->sum] += watch.lap_ns(top->end_ns);
  };
  for (const ThreadRun& run : runs) {
    for (size_t row = run.first; row < run.end; ++row) {
      row = first_ending_after({ends_ns, run.end}, row, watch.next_start_ns());
      if (row == run.end) break;
      const auto id = static_cast<ScopeId>(row);
      const ScopeKind kind = scopes.kind[id];
      if (scopes.flags[id].is_step || scopes.flags[id].asynchronous) continue;
      leave_until(scopes.start_ns[id]);
      if (kind == ScopeKind::runtime && top != open.data()) continue;
      sums_ns[top->sum] += watch.lap_ns(scopes.start_ns[id]);
      const size_t sum = 1 + groups[{.name = scopes.name[id], .tag = static_cast<uint8_t>(kind)}];
      if (sum >= sums_ns.size()) [[unlikely]]
        sums_ns.resize(sum + 1);
      if (top == &open.back()) [[unlikely]] {
        open.resize(2 * open.size());
        top = &open[open.size() / 2 - 1];
      }
      *++top = {ends_ns[row], sum};
    }
  }
  leave_until(kTimeLimitNs);
}

}  // namespace

Coverage time_of(const ScopeTable& scopes, const std::vector<ScopeId>& ids) {
  std::vector<Interval> ranges;
  ranges.reserve(ids.size());
  for (const ScopeId id : ids) ranges.push_back({scopes.start_ns[id], scopes.end_ns[id]});
  return Coverage(std::move(ranges));
}

std::vector<int64_t> time_by_innermost_scope(const Tables& tables,
                                             Column<ThreadId, std::vector<Interval>> times,
                                             GroupIndex& groups) {
  std::vector<int64_t> sums_ns(1 + groups.keys().size());
  const bool has_times = std::ranges::any_of(times, [](const auto& ranges) { return !ranges.empty(); });
  const std::vector<ThreadRun> runs = has_times ? thread_runs(tables) : std::vector<ThreadRun>();
  for (auto first = runs.begin(); first != runs.end();) {
    const auto end = std::ranges::upper_bound(first, runs.end(), first->thread, {}, &ThreadRun::thread);
    if (std::vector<Interval>& ranges = times[first->thread]; !ranges.empty()) {
      ranges.push_back({kTimeLimitNs, INT64_MAX});
      sweep_thread(tables.scopes, {first, end}, Stopwatch(ranges.data()), groups, sums_ns);
    }
    first = end;
  }
  sums_ns.erase(sums_ns.begin());
  return sums_ns;
}

}  // namespace opscope
