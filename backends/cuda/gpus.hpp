#pragma once

#include <opscope/backend.h>

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <set>

#include "libraries.hpp"

namespace opscope::cuda {

// Set while this thread makes a CUDA call of opscope's own, which is not the program's and is not recorded.
struct OwnCall {
  bool is_open = false;
  uint64_t marker = 0;
};
OwnCall& own_call();

// The GPUs, their contexts, and all that is asked of the driver. Functions that give text give null for
// success.
class Gpus {
 public:
  Driver& driver() { return driver_; }

  // False while the driver has not finished starting.
  bool open_all(opscope_backend_id backend);
  void forget(int32_t number);
  // opscope's number for CUDA's, or -1.
  int32_t number_of(uint32_t ordinal) const { return ordinal < numbers_.size() ? numbers_[ordinal] - 1 : -1; }
  int32_t count() const { return count_; }

  void add_context(CUcontext context, uint32_t ordinal);
  void remove_context(CUcontext context);

  // While another profiler has CUPTI, contexts and captures may end unheard.
  void forget_contexts_and_captures();

  void begin_capture(CUstream stream);
  void end_capture(CUstream stream);
  bool is_capturing() const { return is_capturing_; }

  const char* synchronize(int32_t number);

  // A marker is a fill of one byte, so that CUPTI times it as it times the tasks around it.
  const char* queue_marker(CUstream stream, uint64_t marker);
  void note_marker(uint32_t correlation, uint64_t marker);
  // 0 for a fill of the program's.
  uint64_t take_marker(uint32_t correlation);

 private:
  template <typename Work>
  CUresult in_context(CUcontext context, Work work);
  const char* fault(CUresult result) const;

  Driver driver_;
  std::array<std::atomic<int32_t>, OPSCOPE_DEVICE_LIMIT> numbers_{};  // each plus 1
  std::atomic<int32_t> count_ = 0;
  std::atomic<bool> is_capturing_ = false, has_markers_ = false;
  // Never held across a call to CUDA, whose callbacks take it.
  std::mutex mutex_;
  std::map<CUcontext, uint32_t> contexts_;
  std::map<CUcontext, CUdeviceptr> marker_bytes_;
  std::set<CUstream> capturing_;
  std::map<uint32_t, uint64_t> markers_;  // by correlation id
};

}  // namespace opscope::cuda
