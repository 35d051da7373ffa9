#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "model/tables.hpp"

namespace opscope {

// Reads the last few seconds of a job's trace, and tells by their heartbeats which of its processes live. It
// compares no clock of theirs with this machine's, and needs neither their pools nor their process ids.
class LiveTrace {
 public:
  explicit LiveTrace(std::vector<std::filesystem::path> paths) : paths_(std::move(paths)) {}

  // The first call may wait two seconds for a heartbeat. Another profiler's trace is read whole. Throws
  // Error.
  Trace read();

 private:
  struct Pulse {
    uint64_t beats = 0;
    int64_t first_seen_ns = 0;
    int64_t changed_ns = 0;  // 0 until it has been seen to
  };

  // Gives whether every one of them is now known to beat or to have stopped.
  bool feel(const std::vector<std::string>& stems);

  std::vector<std::filesystem::path> paths_;
  std::map<std::string, Pulse> pulses_;
};

}  // namespace opscope
