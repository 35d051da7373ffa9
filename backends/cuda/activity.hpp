#pragma once

#include "buffer_pool.hpp"
#include "records.hpp"

namespace opscope::cuda {

inline constexpr const char* kRecordsWereTaken =
    "CUDA tasks are missing: another profiler took CUPTI's records and gave no notice; run one at a time, or "
    "give --cuda off";

// CUPTI's activity interface: switching it on and off, lending it buffers and getting them back. No lock is
// held across a call to CUPTI, which may call back on any thread.
class Activity {
 public:
  enum class Level : uint8_t { off, markers, all };

  Activity(const Cupti& cupti, Gpus& gpus, GraphNodes& nodes);

  // From here on the interface is ours. `was_used` says that another profiler has had it.
  void attach(bool was_used);
  // Before another profiler starts, and after set_level(off): collects what is under way, and lets go.
  void hand_over();
  // It is no longer ours, so this and all that follows make no call to CUPTI.
  void abandon();

  // For the first device that starts.
  void begin();
  // One thread at a time. Gives why it failed, or nothing.
  std::string set_level(Level level);

  void flush();
  // Every so often, however many devices ask. False if another profiler has taken the records.
  bool flush_if_due();
  // Gives tasks that are still queued a little time to finish.
  void await_tasks();
  // Takes back the buffers that unfinished tasks hold, and counts those tasks as lost.
  void drain(bool is_last_device);

  bool are_launches_costly() const { return reader_.are_launches_costly(); }

  // A launch that fails, or is only captured, is taken back with a change of -1.
  void note_launch(bool is_graph, int change) {
    (is_graph ? undelivered_graphs_ : undelivered_kernels_).fetch_add(change, std::memory_order_relaxed);
  }

 private:
  static void lend(uint8_t** buffer, size_t* bytes, size_t* most_records, void* info);
  static void take_back(uint8_t* buffer, size_t bytes, size_t valid_bytes, void* info);

  size_t next_buffer_bytes();
  void flush_all(uint32_t flags);
  bool has_lent_any() const { return is_ours_ && buffers_.lent_bytes() > 0; }
  bool is_bypassed() const;
  int64_t take_undelivered() { return undelivered_kernels_.exchange(0) + undelivered_graphs_.exchange(0); }
  void count_dropped_records();
  void report_loss(int64_t count) const;

  const Cupti& cupti_;
  Gpus& gpus_;
  GraphNodes& nodes_;
  Clock clock_;
  BufferPool buffers_;
  RecordReader reader_;
  std::atomic<Level> level_ = Level::off;
  std::atomic<bool> is_ours_ = false, was_enabled_ = false, kernels_linger_ = false, follows_another_ = false;
  std::atomic<int> flushing_ = 0;
  int64_t next_flush_ns_ = 0;
  bool was_bypassed_ = false;                          // at the last flush that was due
  std::atomic<int64_t> lent_ns_ = 0, lent_bytes_ = 0;  // of the newest buffer
  std::atomic<int64_t> begun_ns_ = 0, wanted_from_ns_ = 0;
  std::atomic<bool> is_draining_ = false, has_told_ = false;
  bool has_withheld_ = false;  // CUPTI kept a buffer at a stop
  // Launches since CUPTI last gave anything back.
  std::atomic<int64_t> undelivered_kernels_ = 0, undelivered_graphs_ = 0;
};

}  // namespace opscope::cuda
