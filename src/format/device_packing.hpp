#pragma once

#include "format/device_records.hpp"

// In a block, a task's times and the launch ids are differences from those before them in their run. What is
// left of an extra then repeats from step to step, and costs next to nothing to store or to unpack.
namespace opscope::format {

// A task, with all but these three numbers still as bytes. Many tasks have one form.
struct SplitTask {
  uint64_t start_ticks = 0, end_ticks = 0, launch = 0;
  std::string_view form;
};

// Of an Extra::task. The form is written to `buffer`.
SplitTask split_task(std::string_view bytes, std::string& buffer);

// Leaves `form` at the task's label.
inline void read_task_form(ByteReader& form, TaskRecord& task) {
  const uint8_t head = form.byte();
  task.opening = read_small(form);
  task.stream = form.signed_number();
  read_task_details(head, form, task);
}

// One packs a run, or unpacks it.
class DevicePacking {
 public:
  // Each writes a whole extra, with its type and its length. The task's times go to the tick tails.
  char* pack_task(std::string_view bytes, char* out, char*& tails);
  char* pack_launch(std::string_view bytes, char* out);

  // What the tick tails have of a task.
  struct TaskTails {
    uint64_t since_last, length;
  };
  static TaskTails read_tails(ByteReader& tails) { return {tails.number(), tails.number()}; }

  SplitTask unpack_task(ByteReader in, ByteReader& tails) { return unpack_task(in, read_tails(tails)); }
  SplitTask unpack_task(ByteReader in, TaskTails tails) {
    const uint64_t start_ticks = task_end_ticks_ + static_cast<uint64_t>(unzigzag(tails.since_last));
    task_end_ticks_ = start_ticks + static_cast<uint64_t>(unzigzag(tails.length));
    task_launch_ += static_cast<uint64_t>(in.signed_number());
    return {start_ticks, task_end_ticks_, task_launch_, in.rest()};
  }
  LaunchRecord unpack_launch(ByteReader in) {
    LaunchRecord launch;
    read_launch(in, launch);
    launch.id = launch_id_ += static_cast<uint64_t>(unzigzag(launch.id));
    return launch;
  }

 private:
  uint64_t task_end_ticks_ = 0, task_launch_ = 0, launch_id_ = 0;
};

}  // namespace opscope::format
