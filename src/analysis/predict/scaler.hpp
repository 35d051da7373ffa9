#pragma once

#include <functional>

#include "analysis/predict/changes.hpp"
#include "analysis/predict/dependencies.hpp"
#include "analysis/predict/slice_stacks.hpp"

namespace opscope {

// The call that a scope such as "train_step (waited for)" is a part of, or else the name itself.
std::string_view call_of(std::string_view name);

// A link that a scenario does without.
inline constexpr int64_t kDropped = INT64_MIN;

// How long each link is in each scenario.
class Scaler {
 public:
  // Is told what a link's time in the first scenario is made of.
  using Tell = std::function<void(std::string_view name, std::string_view kind, int64_t time_ns)>;

  Scaler(const Tables& tables, const Tables& rank, const Dependencies& graph,
         std::span<const Scenario> scenarios);

  // Gives one length for each scenario, which last until the next call.
  std::span<const int64_t> lengths_ns(const Link& link, const Tell& tell);

  // Once all links have been asked for: nothing if that change of the first scenario met some time, and else
  // the names that are nearest to its pattern.
  std::optional<std::vector<std::string>> near_names(size_t change) const;

 private:
  using Mask = uint64_t;  // a bit for each change of all scenarios

  Mask mask_of(Change::Of of) const { return by_sort_[index_of(of)]; }
  Mask mask_of_name(StringId name);
  void mark_scopes();
  void mark_nodes();
  void add(Mask mask, double time_ns);
  void add_shared(Mask mask, const NodeTimes* stacks, Mask heeded, double time_ns);
  void add_thread(const Link& link, const Tell& tell);
  // A call that goes on beside its thread's Python, and when it ends in each scenario.
  struct RunningCall {
    ScopeId scope = ScopeId::none;
    std::vector<double> ends_ns;
    int64_t seen_ns = 0;  // until when it ran, as measured
  };
  void extend(RunningCall& call, ScopeId id, double time_ns);
  void await(RunningCall& call, const Tell& tell);
  void tell_of(ScopeId id, double time_ns, const Tell& tell) const;
  void add_task(TaskId task, int64_t time_ns);
  void add_supply(int64_t time_ns);

  const Tables& tables_;
  const Dependencies& graph_;
  std::vector<const Change*> changes_;
  std::vector<Mask> of_scenarios_;
  std::array<Mask, index_of(Change::Of::product) + 1> by_sort_{};
  std::array<Mask, 7> by_part_{};
  StackTree tree_;
  SliceStacks stacks_;
  Column<StringId, std::optional<Mask>> by_name_;
  Column<ScopeId, Mask> by_scope_;  // what holds for all that is under it too
  Column<ScopeId, uint8_t> launches_;
  std::vector<Mask> by_node_;
  std::map<Mask, double> of_workers_;  // shares of their work
  Column<TaskId, OriginId> origins_;
  Column<TaskId, float> fused_;  // what would be left of it
  Column<PointId, uint8_t> is_launch_;
  Mask met_ = 0;
  bool has_calls_ = false;     // of JAX's, that go on after they return
  bool waits_unseen_ = false;  // the Python beside calls is mostly a wait for them, as in numpy.asarray
  std::vector<double> sums_ns_;
  std::vector<int64_t> lengths_ns_;
};

}  // namespace opscope
