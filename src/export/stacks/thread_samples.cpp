#include "export/stacks/thread_samples.hpp"

#include "analysis/durations.hpp"
#include "analysis/pieces.hpp"
#include "analysis/stacks/sightings.hpp"
#include "base/error.hpp"

namespace opscope {
namespace {

void append_run(std::vector<ThreadSamples::Run>& runs, const ThreadSamples::Run& run) {
  if (runs.empty() || runs.back().node != run.node || runs.back().state != run.state)
    return runs.push_back(run);
  accumulate(runs.back().count, run.count);
  accumulate(runs.back().duration_ns, run.duration_ns);
}

ThreadSamples samples_of_piece(const Tables& tables, const Tables& rank) {
  ThreadSamples samples;
  for (const Sighting& seen : sightings_of(tables, rank, samples.tree)) {
    if (seen.is_idle || seen.node == 0) continue;
    const StackSample& sample = seen.sample;
    const Process& process = tables.processes[sample.process];
    append_run(
        samples.runs[{rank.rank.value_or(0), process.role != Process::Role::main, process.pid, sample.tid}],
        {seen.node, sample.state, sample.count, sample.duration_ns});
  }
  return samples;
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): results of pieces are handed over
void ThreadSamples::merge(ThreadSamples later) {
  const std::vector<uint32_t> nodes = tree.absorb(later.tree);
  for (const auto& [thread, more] : later.runs) {
    std::vector<Run>& own = runs[thread];
    for (const Run& run : more) append_run(own, {nodes[run.node], run.state, run.count, run.duration_ns});
  }
}

ThreadSamples thread_samples_of(const Trace& trace) {
  ThreadSamples samples = merged(trace, samples_of_piece);
  if (samples.runs.empty())
    throw Error(
        "the trace has no stacks; record Python with `opscope run`, or give torch.profiler with_stack=True");
  return samples;
}

}  // namespace opscope
