#include "analysis/stacks/last_stacks.hpp"

#include "model/threads_by_tid.hpp"

namespace opscope {

void add_last_stacks(const Tables& tables, Column<ProcessId, ProcessStatus>& all) {
  std::map<std::pair<ProcessId, int64_t>, const StackSample*> last;
  Column<ProcessId, Interval> stillness(
      all.size(), {-kTimeLimitNs, -kTimeLimitNs});  // from the last move to the last news
  for (const StackSample& sample : tables.samples) {
    if (!sample.is_torn()) last[{sample.process, sample.tid}] = &sample;
    Interval& still = stillness[sample.process];
    if (!is_waiting(sample.state) || still.start_ns == -kTimeLimitNs) still.start_ns = sample.time_ns;
    still.end_ns = sample.time_ns;
  }
  for (const Usage& row : tables.usage) {
    if (const int64_t bytes = row.figures[Usage::resident_bytes]; bytes >= 0)
      all[row.process].resident_bytes = bytes;
    if (const int64_t bytes = row.figures[Usage::memory_limit_bytes]; bytes >= 0)
      all[row.process].memory_limit_bytes = bytes;
  }
  const ThreadsByTid rows(tables);
  for (const auto& [key, sample] : last) {
    ProcessStatus& status = all[sample->process];
    const Process::State state = status.process.state;
    if (sample->frame == FrameId::none || state == Process::State::finished) continue;
    auto thread = std::ranges::find(status.threads, sample->tid, &ProcessStatus::Thread::tid);
    if (thread == status.threads.end()) {
      const ThreadId row = rows.of(*sample);
      thread = status.threads.insert(
          thread,
          {sample->tid, row != ThreadId::none ? std::string(tables.strings[tables.threads[row].name]) : ""});
    }
    thread->stack = stack_of(tables, sample->frame);
    thread->state = sample->state;
    thread->stack_age_ns = std::max<int64_t>(status.process.last_ns - sample->time_ns, 0);
    // The sampler reports a process that is still less and less often.
    constexpr int64_t kGraceNs = 3'000'000'000;
    const Interval still = stillness[sample->process];
    status.are_stacks_old = state != Process::State::frozen &&
                            status.process.last_ns - still.end_ns > kGraceNs + still.length_ns() / 4;
  }
}

}  // namespace opscope
