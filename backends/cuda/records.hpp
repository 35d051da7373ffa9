#pragma once

#include "clock.hpp"
#include "gpus.hpp"
#include "graph_nodes.hpp"
#include "launch_load.hpp"
#include "task_names.hpp"

namespace opscope::cuda {

// A correlation id as a launch's. Those ids wrap around through 0, which for opscope is none.
inline uint64_t launch_id(uint32_t correlation) { return uint64_t{correlation} + 1; }

// Reports the records of CUPTI's buffers as tasks.
class RecordReader {
 public:
  struct Window {
    Clock::Line clock;
    int64_t from_ns, to_ns;  // a time outside them is of some other clock
    int64_t wanted_from_ns;  // a task that began before it is none of this recording's
    bool is_last;            // the recording is ending, and a task with no times has not finished

    // 0 for a timestamp that cannot be right.
    int64_t ns_at(uint64_t timestamp) const {
      const int64_t time_ns = timestamp != 0 ? clock.ns_at(timestamp) : 0;
      return time_ns >= from_ns && time_ns <= to_ns ? time_ns : 0;
    }
  };

  RecordReader(const Cupti& cupti, Gpus& gpus, GraphNodes& nodes)
      : cupti_(cupti), gpus_(gpus), nodes_(nodes) {}

  // From any thread.
  void read(uint8_t* buffer, size_t bytes, const Window& window);
  bool are_launches_costly() const { return are_launches_costly_; }

 private:
  void read_record(const CUpti_Activity& any, const Window& window);
  template <typename Record>
  void report(const Record& record, TaskName& name, opscope_task task, const Window& window);

  const Cupti& cupti_;
  Gpus& gpus_;
  GraphNodes& nodes_;
  std::mutex mutex_;
  TaskNames names_;
  LaunchLoad load_;
  std::atomic<bool> are_launches_costly_ = false;
  std::vector<const CUpti_Activity*> in_order_;
};

}  // namespace opscope::cuda
