#pragma once

#include <opscope/opscope.h>

#include <unordered_map>

#include "system_files.hpp"

namespace opscope::stacks {

// Reads what the process uses of memory, cores and files. It is for the sampler's thread.
class UsageMeter {
 public:
  UsageMeter();

  // Only the two figures of memory, which is cheap.
  opscope_usage read_memory_use() const;
  opscope_usage read_all();
  static int64_t page_faults();

 private:
  struct ThreadTimes {
    int64_t cpu_ns = 0, core_wait_ns = 0;
  };

  void find_control_group();
  // Gives the number of threads.
  int64_t sum_core_waits();

  SystemFile memory_{"/proc/self/statm"}, io_{"/proc/self/io"}, own_io_{"/proc/thread-self/io"};
  SystemFile tasks_{"/proc/self/task"}, throttling_;
  int64_t memory_limit_bytes_ = -1;
  std::unordered_map<pid_t, ThreadTimes> threads_;
  int64_t core_wait_ns_ = -1;
};

}  // namespace opscope::stacks
