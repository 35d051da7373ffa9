#pragma once

#include <deque>
#include <set>
#include <unordered_set>

#include "import/ascend/host_names.hpp"
#include "import/ascend/links.hpp"
#include "import/chrome/timeline.hpp"

namespace opscope::ascend {

// Makes tables from the timelines of one recording, as msprof, torch_npu or a current MindSpore wrote them.
class AscendTimeline : public chrome::Timeline {
 public:
  // With `has_repeats`, an event that an earlier file had is passed over.
  explicit AscendTimeline(bool has_repeats = false) : Timeline("Ascend"), has_repeats_(has_repeats) {}

  // Before each file. `device` is for files that do not say.
  void begin_file(std::optional<int32_t> device);

  // Runs in finish(), once the timelines' tasks are in the builder.
  void before_finish(std::function<void()> work) { before_finish_ = std::move(work); }

  // The lowest device that a file or its directory named. Valid from before_finish on.
  std::optional<int32_t> named_device() const { return named_device_; }

  void on_event(const chrome::Event& event) override;

 protected:
  void on_range(const chrome::Event& event) override;
  void on_flow(const chrome::Event& event) override;
  void on_end() override;

 private:
  // A process of the timeline is a layer of the stack.
  enum class Layer : uint8_t { hardware, communication, cann, mindspore, cpu_operators, other_host, derived };

  // A range whose meaning hangs on its process's name, which may come later.
  struct Slice {
    Point start;
    int64_t end_ns = 0;
    std::optional<int64_t> connection;
    int64_t bytes = kUnknown;
    std::optional<int32_t> device;
    StringId name{};
    StringId shape{};
    std::optional<TaskClass> task_class;
    bool has_task_type = false;
    bool has_args = false;
    bool unfinished = false;
  };

  struct Iteration {
    int64_t pid;
    int64_t tid;
    StepRow step;
  };

  bool is_repeat(const chrome::Event& event);
  void add_framework_scope(const chrome::Event& event, HostMeaning meaning);
  void add_iteration(const chrome::Event& event);
  void add_slice(const chrome::Event& event);
  ScopeId add_host_scope(ScopeRow row, HostMeaning meaning);
  StringId shape_of(const chrome::Event& event);

  Layer layer_of(int64_t pid);
  bool is_packed(int64_t pid) const;
  ThreadId host_thread(int64_t pid, int64_t tid);
  int32_t device_of(const Slice& slice);
  TaskRow task_row(const Slice& slice);
  void add_host_slices();
  void add_tasks();
  void add_iterations();

  bool has_repeats_;
  std::unordered_set<uint64_t> earlier_events_;
  std::vector<uint64_t> file_events_;
  std::optional<int32_t> file_device_, named_device_;
  std::optional<int64_t> host_pid_;
  std::function<void()> before_finish_;

  std::deque<Slice> slices_;
  std::vector<Iteration> iterations_;
  std::set<std::pair<int64_t, int64_t>> collective_parts_;  // stream and start
  std::unordered_map<int64_t, int64_t> sort_indexes_;
  std::unordered_map<int64_t, Layer> layers_;
  Links links_;
  std::string sizes_, types_;
};

}  // namespace opscope::ascend
