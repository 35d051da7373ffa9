#pragma once

#include <array>
#include <string_view>

#include "model/column.hpp"

// The rows that a sampler gives: stacks, and what processes use.
namespace opscope {

// One call in a stack. Stacks share their outer frames, and a caller's row comes before those that it called.
struct StackFrame {
  FrameId caller = FrameId::none;
  StringId function{}, file{};
  int32_t first_line = 0;  // of the function
  int32_t line = 0;
  uint64_t file_hash = 0;  // XXH3 of the file that ran, or 0
};

// The numbers are those of the C interface.
enum class ThreadState : uint8_t { running, native, gil, sleep, lock, file, socket, child, waiting };
inline constexpr std::array<std::string_view, 9> kThreadStateNames = {
    "running", "native", "gil", "sleep", "lock", "file", "socket", "child", "waiting"};
inline bool is_waiting(ThreadState state) { return state >= ThreadState::gil; }

// A thread's stack at one moment. It stands for the `duration_ns` up to then.
struct StackSample {
  int64_t time_ns = 0;
  ProcessId process{};
  int64_t tid = 0;  // a thread that has only samples has no row of its own
  FrameId frame =
      FrameId::none;  // the innermost; none if it was torn, or the thread has left the interpreter
  int64_t duration_ns = 0;
  int64_t cpu_ns = 0;  // that the thread used in that time
  uint32_t count = 0;  // of looks; the thread did not move between them
  ThreadState state = ThreadState::running;
  bool is_faulting = false;  // the thread was touching fresh memory
  bool excluded = false;

  // No sample stands for as long as two weeks.
  bool is_possible() const {
    constexpr int64_t kLongestNs = int64_t{1} << 50;
    return duration_ns >= 0 && duration_ns < kLongestNs && cpu_ns >= 0 && cpu_ns < kLongestNs;
  }
  bool is_torn() const { return frame == FrameId::none && count > 0; }
};

// What a process used. A figure that was not read is negative. Times, faults and bytes moved only grow.
struct Usage {
  enum Figure : uint8_t {
    resident_bytes,
    private_bytes,
    cpu_ns,
    core_wait_ns,
    page_faults,
    major_page_faults,
    read_bytes,
    written_bytes,
    throttled_ns,
    memory_limit_bytes,
    threads,
    cores
  };
  static constexpr std::array<const char*, 12> kNames = {
      "resident_bytes", "private_bytes",      "cpu_ns",     "core_wait_ns",
      "page_faults",    "major_page_faults",  "read_bytes", "written_bytes",
      "throttled_ns",   "memory_limit_bytes", "threads",    "cores"};

  int64_t time_ns = 0;
  ProcessId process{};
  std::array<int64_t, kNames.size()> figures{};
  bool excluded = false;
};

}  // namespace opscope
