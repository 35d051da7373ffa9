#include "analysis/predict/workers.hpp"

#include <map>

namespace opscope {

bool is_wait_for_workers(std::string_view scope_name) {
  return scope_name.find("MultiProcessingDataLoaderIter") != std::string_view::npos;
}

Column<FrameId, uint8_t> frames_that_fetch(const Tables& tables) {
  Column<FrameId, uint8_t> fetches;
  for (const StackFrame& frame : tables.frames) {
    const bool is_under = frame.caller != FrameId::none && fetches[frame.caller] != 0;
    fetches.push_back(is_under || tables.strings[frame.file].ends_with("data/_utils/fetch.py") ? 1 : 0);
  }
  return fetches;
}

std::optional<double> busy_share_of_workers(const Tables& tables, Interval range) {
  struct Times {
    double busy_ns = 0, all_ns = 0;
  };
  const Column<FrameId, uint8_t> fetches = frames_that_fetch(tables);
  const Window window{range.start_ns, range.end_ns};
  std::map<std::pair<ProcessId, int64_t>, Times> threads;
  for (const StackSample& sample : tables.samples) {
    if (tables.processes[sample.process].role != Process::Role::helper || sample.frame == FrameId::none)
      continue;
    const auto time_ns =
        static_cast<double>(window.clip({sample.time_ns - sample.duration_ns, sample.time_ns}).length_ns());
    Times& own = threads[{sample.process, sample.tid}];
    own.all_ns += time_ns;
    own.busy_ns += fetches[sample.frame] != 0 ? time_ns : 0;
  }
  Times workers;
  for (const auto& [thread, own] : threads) {
    if (own.busy_ns > 0) workers = {workers.busy_ns + own.busy_ns, workers.all_ns + own.all_ns};
  }
  return workers.all_ns > 0 ? std::optional(workers.busy_ns / workers.all_ns) : std::nullopt;
}

}  // namespace opscope
