#pragma once

#include "buffer_pool.hpp"
#include "records.hpp"

namespace opscope::cuda {

// CUPTI's activity interface: switching it on and off, lending it buffers and getting them back. No lock is
// held across a call to CUPTI, which may call back on any thread.
class Activity {
 public:
  enum class Level : uint8_t { off, markers, all };

  Activity(const Cupti& cupti, Gpus& gpus, GraphNodes& nodes);

  // Once, right after subscribing. A second registration of the clock has corrupted kernels' times.
  void set_clock();
  // For the first device that starts.
  void begin();
  // One thread at a time. Gives why it failed, or nothing.
  std::string set_level(Level level);

  void flush();
  // Every so often, however many devices ask.
  void flush_if_due();
  // At exit: gives tasks that are still queued a little time to finish.
  void await_tasks();
  // Takes back the buffers that unfinished tasks hold, and counts those tasks as lost.
  void drain(int32_t device, bool is_last_device);

  void note_kernel_launch(int change) { undelivered_.fetch_add(change, std::memory_order_relaxed); }

 private:
  static void CUPTIAPI lend(uint8_t** buffer, size_t* bytes, size_t* most_records);
  static void CUPTIAPI take_back(CUcontext context, uint32_t stream, uint8_t* buffer, size_t bytes,
                                 size_t valid_bytes);

  size_t next_buffer_bytes();
  uint64_t now_ticks() const;
  void report_clocks() const;
  void count_dropped_records();

  const Cupti& cupti_;
  Gpus& gpus_;
  GraphNodes& nodes_;
  BufferPool buffers_;
  RecordReader reader_;
  std::atomic<Level> level_ = Level::off;
  std::atomic<bool> has_host_clock_ = false, was_enabled_ = false;
  int64_t next_flush_ns_ = 0;
  std::atomic<int64_t> lent_ns_ = 0, lent_bytes_ = 0;  // of the newest buffer
  std::atomic<uint64_t> begun_ticks_ = 0;
  std::atomic<bool> is_draining_ = false, has_told_ = false;
  std::atomic<int64_t> undelivered_ = 0;  // kernels launched since CUPTI last gave anything back
};

}  // namespace opscope::cuda
