#pragma once

#include <map>
#include <set>

#include "analysis/lanes.hpp"

namespace opscope {

// A row of a timeline viewer. On one track, ranges nest or are apart.
struct Track {
  enum class Of : uint8_t { thread, beside_thread, steps, stream };

  Of of = Of::thread;
  int64_t number = 0;        // from 1, over all ranks
  int64_t pid = 0, tid = 0;  // the real ones, unless they are taken or are no ids
  std::string name, process_name;
  bool is_new_process = false;
  ThreadId thread = ThreadId::none;
};

// Which track each event of a piece goes on.
struct Placement {
  std::vector<ScopeId> order;  // by thread
  // Those on no track of their thread's own, and tasks and steps, in the order of their starts.
  std::vector<std::pair<ScopeId, const Track*>> beside;
  std::vector<std::pair<TaskId, const Track*>> tasks;
  std::vector<std::pair<const StepRow*, const Track*>> steps;
  Column<ThreadId, const Track*> threads;
  const Track* first = nullptr;     // of the rank
  std::vector<const Track*> added;  // that no earlier piece had

  explicit Placement(const Tables& tables);
};

// The tracks of one file. Pieces come in their order.
class Tracks {
 public:
  explicit Tracks(bool names_ranks) : names_ranks_(names_ranks) {}

  void place(const Tables& tables, Placement& placement);

 private:
  using Owner = std::tuple<int32_t, Track::Of, int64_t, int64_t>;  // rank, and thread or device and stream
  struct Group {
    Lanes lanes;
    std::map<uint32_t, Track> tracks;
  };

  const Track* track(const Tables& tables, const Owner& owner, std::optional<Interval> range,
                     Placement& placement);
  void describe(const Tables& tables, const Owner& owner, Track& track);
  static int64_t free_id(std::set<int64_t>& taken, int64_t wanted);

  bool names_ranks_;
  std::map<Owner, Group> groups_;
  std::map<std::tuple<int32_t, bool, int64_t>, int64_t> pids_;  // by rank, and process or device
  std::set<int64_t> taken_pids_, taken_tids_;
  int64_t count_ = 0;
};

inline Interval drawn_range(const StepRow& step) {
  return step.device_times ? Interval{step.device_times->start_ns,
                                      std::max(step.device_times->start_ns, step.device_times->end_ns)}
                           : Interval{step.start_ns, step.end_ns};
}

}  // namespace opscope
