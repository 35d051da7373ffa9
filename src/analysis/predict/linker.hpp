#pragma once

#include <unordered_set>

#include "analysis/predict/dependencies.hpp"

namespace opscope {

// Collects points and links in any order, and then strings each thread's points together.
class Linker {
 public:
  // Something that a thread may have waited for.
  struct Cause {
    PointId point;
    LinkType type;
    bool is_inferred;
  };

  Linker(const Tables& tables, std::span<const Turn> turns);

  const Tables& tables() const { return tables_; }
  Interval range() const { return graph_.range; }
  // What is launched after this belongs to later steps, though it may run within the range.
  int64_t last_launch_ns() const { return last_launch_ns_; }
  const Slices& slices(ThreadId thread) const { return graph_.slices[thread]; }
  int64_t time_ns(PointId point) const { return graph_.times_ns[point]; }
  bool is_main(ThreadId thread) const {
    return tables_.processes[tables_.threads[thread].process].role == Process::Role::main;
  }
  // Whether anything hangs on the thread so far.
  bool is_used(ThreadId thread) const { return !marks_[thread].empty(); }

  // A task brings three points, and its work, its launch, its stream and its thread a link each.
  void make_room_for_tasks(size_t count) {
    graph_.times_ns.reserve(3 * count + count / 8);
    ties_.reserve(4 * count + count / 8);
  }
  PointId add_point(int64_t time_ns) { return graph_.times_ns.add(time_ns); }
  void link(PointId from, PointId to, LinkType type, bool is_inferred = false, uint32_t subject = 0) {
    const Tie tie{from, to, subject, type, is_inferred};
    ties_.push_back(tie);
  }
  // Gives the end of the work. Its start is the point before.
  PointId add_work(Interval time, LinkType type, uint32_t subject);

  void add_to_backlog(PointId point) { backlog_.insert(point); }
  bool has_backlog() const { return !backlog_.empty(); }

  // Where the thread is at that time.
  PointId on_thread(ThreadId thread, int64_t time_ns) { return mark(thread, time_ns, Mark::Of::moment); }
  // The thread does nothing for this long. Gives the point at which it goes on.
  PointId add_wait(ThreadId thread, Interval time);
  // The thread goes on only after all the causes. It waits from the start of `most` until the last of them,
  // and what is left of `most` is its own work. Gives the end of the wait.
  int64_t join(ThreadId thread, Interval most, std::span<const Cause> causes);

  void add_step(const Dependencies::Step& step) { graph_.steps.push_back(step); }
  Dependencies finish() &&;

 private:
  // A link that has no length yet.
  struct Tie {
    PointId from, to;
    uint32_t subject;
    LinkType type;
    bool is_inferred;
  };

  struct Mark {
    enum class Of : uint8_t { wait_end, moment, wait_start };

    int64_t time_ns;
    Of of;
    PointId point;
  };

  PointId mark(ThreadId thread, int64_t time_ns, Mark::Of of);
  void string_together(ThreadId thread);
  void sort_by_target();

  const Tables& tables_;
  Dependencies graph_;
  std::vector<Tie> ties_;
  int64_t last_launch_ns_ = -kTimeLimitNs;
  Column<ThreadId, std::vector<Mark>> marks_;
  std::unordered_set<PointId> backlog_;
};

inline bool is_timed_by_device(const StepRow& step) {
  return step.thread == ThreadId::none || step.device_times;
}

inline PointId start_of_work(PointId end) { return static_cast<PointId>(index_of(end) - 1); }

// Streams, launches and waits for devices. Gives each task's end, or none where it is outside the range.
Column<TaskId, PointId> link_devices(Linker& linker);
// Waits for collectives and for data workers, and work that `lead` hands to other threads. It comes after
// the devices.
void link_host(Linker& linker, ThreadId lead, std::span<const Turn> turns);

}  // namespace opscope
