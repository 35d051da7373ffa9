#pragma once

#include <opscope/opscope.h>

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "base/file.hpp"
#include "format/node_matcher.hpp"

namespace opscope::recorder {

struct LiveRecord {
  format::NodeMatcher::Match node;
  int32_t device;
  int64_t stream;
  int64_t start_ns;
  int64_t end_ns;
};

// One subscriber's queue, and the thread that empties it into its callback or descriptor.
class Subscriber {
 public:
  // Throws Failure.
  static std::shared_ptr<Subscriber> start(uint32_t graph, int32_t device,
                                           const opscope_subscriber& receiver);

  Subscriber(uint32_t graph, int32_t device, const opscope_subscriber& receiver);

  uint32_t graph() const { return graph_; }
  int32_t device() const { return device_; }
  void move_to(int32_t device) { device_ = device; }
  bool is_calling_thread() const { return thread_id_ == std::this_thread::get_id(); }

  // These never wait for the subscriber.
  void offer(const std::vector<LiveRecord>& records);
  void lose(uint64_t count) { lost_ += count; }

  // Gives the records that it missed. At exit, it does not wait for a callback that is stuck.
  enum class Patience : bool { brief, endless };
  uint64_t close(Patience patience);
  // In a forked child, whose copy of the descriptor would keep a pipe from ever ending.
  void close_descriptor();

 private:
  void take_descriptor();
  void deliver_until_closed();
  bool deliver(const LiveRecord& record);
  bool write_line(std::string_view line);
  bool is_overdue() const;

  const uint32_t graph_;
  std::atomic<int32_t> device_;
  const opscope_subscriber receiver_;
  File file_;
  bool has_own_descriptors_ = false;
  std::atomic<bool> is_ready_ = false;
  bool broken_ = false;
  std::atomic<std::thread::id> thread_id_;
  std::atomic<uint64_t> lost_ = 0;
  std::atomic<int64_t> deadline_ns_ = 0;  // set when it is closed
  std::atomic<bool> done_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<LiveRecord> waiting_;
};

}  // namespace opscope::recorder
