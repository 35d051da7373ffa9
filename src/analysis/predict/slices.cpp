#include "analysis/predict/slices.hpp"

#include "model/scans.hpp"

namespace opscope {
namespace {

// `marks_ns` are the times at which the thread's steps begin and end.
Slices slice_thread(const ScopeTable& scopes, std::span<const ThreadRun> runs, std::vector<int64_t> marks_ns,
                    Interval range) {
  struct Open {
    int64_t end_ns;
    ScopeId scope;
  };
  size_t count = 0;
  for (const ThreadRun& run : runs) count += run.end - run.first;
  std::ranges::sort(marks_ns);
  marks_ns.push_back(kTimeLimitNs);
  Slices::All slices(marks_ns.size() + 2 * count + 1);
  std::vector<Open, BulkAllocator<Open>> open(count + 1);
  Slice* last = &(slices[0] = {-kTimeLimitNs, ScopeId::none});
  Open* inner = &(open[0] = {kTimeLimitNs, ScopeId::none});
  const int64_t* mark_ns = marks_ns.data();

  const auto cut = [&](int64_t time_ns) {
    if (time_ns > last->start_ns) (++last)->start_ns = time_ns;
    last->scope = inner->scope;
  };
  const auto pass_until = [&](int64_t time_ns) {
    for (int64_t next_ns = 0; (next_ns = std::min(inner->end_ns, *mark_ns)) <= time_ns; cut(next_ns)) {
      if (inner->end_ns == next_ns) {
        --inner;
      } else {
        ++mark_ns;
      }
    }
  };
  for (const ThreadRun& run : runs) {
    for (size_t row = run.first, end = run.end; row < end; ++row) {
      const auto id = static_cast<ScopeId>(row);
      if (!overlaps(scopes, id, range) || scopes.flags[id].asynchronous) continue;
      const int64_t start_ns = scopes.start_ns[id];
      pass_until(start_ns);
      *++inner = {scopes.end_ns[id], id};
      cut(start_ns);
    }
  }
  pass_until(kTimeLimitNs - 1);
  cut(kTimeLimitNs);
  slices.resize(static_cast<size_t>(last + 1 - slices.data()));
  return Slices(std::move(slices));
}

}  // namespace

size_t Slices::at(int64_t time_ns) const {
  const size_t after =
      hint_.partition(slices_, [&](const Slice& slice) { return slice.start_ns <= time_ns; });
  return std::clamp<size_t>(after, 1, size()) - 1;
}

Column<ThreadId, Slices> slice_threads(const Tables& tables, Interval range) {
  Column<ThreadId, std::vector<int64_t>> marks_ns(tables.threads.size());
  for (const StepRow& step : tables.steps) {
    if (step.thread == ThreadId::none || step.start_ns > range.end_ns || step.end_ns < range.start_ns)
      continue;
    marks_ns[step.thread].insert(marks_ns[step.thread].end(), {step.start_ns, step.end_ns});
  }
  const std::vector<ThreadRun> runs = thread_runs_around(tables, {range.start_ns, range.end_ns});
  Column<ThreadId, Slices> slices;
  for (const ThreadId thread : marks_ns.ids()) {
    slices.push_back(slice_thread(tables.scopes, runs_of(runs, thread), std::move(marks_ns[thread]), range));
  }
  return slices;
}

}  // namespace opscope
