#pragma once

#include "analysis/coverage.hpp"
#include "model/scans.hpp"

namespace opscope {

// In a trace with no device: when each thread computes, and which threads work for a step.
class HostWork {
 public:
  // By thread, the time in the operators and in the other scopes of `runs`. `talks` is that of all
  // collectives.
  HostWork(const Tables& tables, std::span<const ThreadRun> runs,
           Column<ThreadId, std::vector<Interval>> operators, Column<ThreadId, std::vector<Interval>> others,
           const Coverage& talks);

  // Those that do anything in it. Ask in the order of the steps' starts.
  std::vector<ThreadId> threads_for(const StepRow& step);

  // In an operator, and neither compiling nor waiting for a collective.
  const Coverage& computing(ThreadId thread) const { return threads_[thread].computing; }
  const Coverage& compiling(ThreadId thread) const { return threads_[thread].compiling; }
  const Coverage& in_other_scopes(ThreadId thread) const { return threads_[thread].others; }

 private:
  struct OfThread {
    Coverage operators, others, computing, compiling;
    // Known only where several threads have operators:
    Coverage pytorch, backward, layers;
  };

  void tell_threads_apart(std::span<const ThreadRun> runs);
  bool works_for(const StepRow& step, ThreadId thread) const;

  const Tables& tables_;
  Column<ThreadId, OfThread> threads_;
  Column<ProcessId, uint8_t> has_steps_;
  std::vector<ThreadId> active_;
  // A heap of those, by when each is next at work as far as is known.
  std::vector<std::pair<int64_t, ThreadId>> waking_;
};

}  // namespace opscope
