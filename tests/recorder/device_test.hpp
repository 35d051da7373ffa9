#pragma once

#include <atomic>
#include <mutex>
#include <opscope/backend.hpp>

#include "recorder/recorder_test.hpp"

namespace opscope::test {

// Stands in for hardware that misbehaves on request. Its devices use the host's clock.
class ScriptedDriver : public DeviceDriver {
 public:
  const char* start(int32_t device) override {
    return log("start", device) == fails ? "out of buffers" : nullptr;
  }
  const char* stop(int32_t device) override {
    return log("stop", device) == fails ? "out of buffers" : nullptr;
  }
  const char* synchronize(int32_t device) override {
    return log("synchronize", device) == fails ? "hung" : nullptr;
  }

  const char* queue_marker(int32_t device, void* /*stream*/, uint64_t marker) override {
    if (marker_ticks != 0) opscope_report_marker(device, marker, marker_ticks);
    return nullptr;
  }

  Names calls() {
    const std::lock_guard lock(mutex_);
    return std::exchange(calls_, {});
  }

  std::string fails;                       // such as "start 2"
  std::atomic<uint64_t> marker_ticks = 0;  // when the next marker is passed; 0 for never

 private:
  std::string log(std::string_view call, int32_t device) {
    const std::lock_guard lock(mutex_);
    return calls_.emplace_back(fmt::format("{} {}", call, device));
  }

  std::mutex mutex_;
  Names calls_;
};

// A graph of one task a node, on stream 0, with the names and ids given.
inline std::vector<NodeInfo> chain(const std::vector<std::pair<std::string, uint32_t>>& nodes) {
  std::vector<NodeInfo> infos;
  infos.reserve(nodes.size());
  for (const auto& [name, id] : nodes) infos.push_back({name, "Op", {}, {}, {{0, id, 0}}});
  return infos;
}

// The node of each task, in time order.
inline Names nodes_of_tasks(const Tables& tables) {
  Names names(tables.tasks.size(), "none");
  for (const TaskNode& row : tables.node_tasks)
    names[index_of(row.task)] = tables.strings[tables.nodes[row.node].name];
  return names;
}

class DeviceTest : public RecorderTest {
 protected:
  void SetUp() override { open(0); }

  void open(int32_t device, uint64_t ticks_per_second = 0) {
    ASSERT_TRUE(backend_.open_device(device, "scripted", ticks_per_second)) << opscope_last_error();
  }

  // A task that has just run, after all earlier ones.
  static DeviceTask task_now(int32_t device = 0, int64_t stream = 0) {
    const int64_t before_ns = now_ns();
    int64_t start_ns = before_ns;
    while (start_ns == before_ns) start_ns = now_ns();
    int64_t end_ns = start_ns;
    while (end_ns == start_ns) end_ns = now_ns();
    return {device, stream, static_cast<uint64_t>(start_ns), static_cast<uint64_t>(end_ns)};
  }

  static void run_ids(const std::vector<uint32_t>& ids) {
    for (const uint32_t id : ids) ASSERT_TRUE(task_now().with_id(id).report()) << opscope_last_error();
  }

  ScriptedDriver driver_;
  Backend backend_{"scripted", driver_};
};

}  // namespace opscope::test
