#include "analysis/predict/slices.hpp"

#include "model/scans.hpp"

namespace opscope {
namespace {

class Slicer {
 public:
  explicit Slicer(const ScopeTable& scopes) : scopes_(&scopes) {}

  void add_mark(int64_t time_ns) { marks_ns_.push_back(time_ns); }
  void prepare(size_t scopes) {
    std::ranges::sort(marks_ns_, std::greater());
    slices_.reserve(marks_ns_.size() + 2 * scopes + 2);
  }

  void enter(ScopeId id) {
    pass_until(scopes_->start_ns[id]);
    open_.push_back(id);
    slices_.cut(scopes_->start_ns[id], id);
  }

  Slices finish() && {
    pass_until(kTimeLimitNs - 1);
    slices_.close();
    return std::move(slices_);
  }

 private:
  void pass_until(int64_t time_ns) {
    for (;;) {
      const int64_t end_ns = open_.empty() ? kTimeLimitNs : scopes_->end_ns[open_.back()];
      const int64_t mark_ns = marks_ns_.empty() ? kTimeLimitNs : marks_ns_.back();
      if (std::min(end_ns, mark_ns) > time_ns) return;
      if (end_ns <= mark_ns) {
        open_.pop_back();
      } else {
        marks_ns_.pop_back();
      }
      slices_.cut(std::min(end_ns, mark_ns), open_.empty() ? ScopeId::none : open_.back());
    }
  }

  const ScopeTable* scopes_;
  std::vector<int64_t> marks_ns_;  // the next is last
  std::vector<ScopeId> open_;
  Slices slices_;
};

}  // namespace

void Slices::cut(int64_t time_ns, ScopeId scope) {
  if (time_ns > slices_.back().start_ns) return slices_.push_back({time_ns, scope});
  slices_.back().scope = scope;
}

size_t Slices::at(int64_t time_ns) const {
  const size_t after =
      hint_.partition(slices_, [&](const Slice& slice) { return slice.start_ns <= time_ns; });
  return std::clamp<size_t>(after, 1, size()) - 1;
}

Column<ThreadId, Slices> slice_threads(const Tables& tables, Interval range) {
  const ScopeTable& scopes = tables.scopes;
  Column<ThreadId, Slicer> slicers(tables.threads.size(), Slicer(scopes));
  for (const StepRow& step : tables.steps) {
    if (step.thread == ThreadId::none || step.start_ns > range.end_ns || step.end_ns < range.start_ns)
      continue;
    slicers[step.thread].add_mark(step.start_ns);
    slicers[step.thread].add_mark(step.end_ns);
  }
  const std::vector<ThreadRun> runs = thread_runs_around(tables, {range.start_ns, range.end_ns});
  Column<ThreadId, size_t> counts(slicers.size());
  for (const ThreadRun& run : runs) counts[run.thread] += run.end - run.first;
  for (const ThreadId thread : slicers.ids()) slicers[thread].prepare(counts[thread]);
  for (const ThreadRun& run : runs) {
    Slicer& slicer = slicers[run.thread];
    for (size_t row = run.first; row < run.end; ++row) {
      const auto id = static_cast<ScopeId>(row);
      if (overlaps(scopes, id, range) && !scopes.flags[id].asynchronous) slicer.enter(id);
    }
  }
  Column<ThreadId, Slices> slices;
  for (Slicer& slicer : slicers) slices.push_back(std::move(slicer).finish());
  return slices;
}

}  // namespace opscope
