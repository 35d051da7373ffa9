#include "analysis/steps/step_profile.hpp"

#include <unordered_map>

#include "analysis/grouping.hpp"
#include "analysis/origins.hpp"
#include "analysis/scopes/layer_map.hpp"
#include "analysis/self_time.hpp"
#include "analysis/stacks/sightings.hpp"
#include "analysis/steps/step_bounds.hpp"
#include "model/task_class.hpp"

namespace opscope {
namespace {

// Sums by a row's number and a set.
class WorkSums {
 public:
  void add(uint32_t row, uint32_t set, int64_t time_ns, bool counts) {
    if (row >= rows_.size()) rows_.resize(row + 1);
    auto& sets = rows_[row];
    if (sets.empty() || sets.back().first != set) sets.emplace_back(set, StepProfile::Work{});
    accumulate(sets.back().second.time_ns, time_ns);
    sets.back().second.count += counts ? 1 : 0;
  }

  template <typename KeyOf>
  void put(StepProfile& profile, KeyOf key_of) const {
    for (size_t row = 0; row < rows_.size(); ++row) {
      if (rows_[row].empty()) continue;
      auto& sums = profile.rows[key_of(row)];
      for (const auto& [set, work] : rows_[row]) {
        accumulate(sums[set].time_ns, work.time_ns);
        sums[set].count += work.count;
      }
    }
  }

 private:
  std::vector<std::vector<std::pair<uint32_t, StepProfile::Work>>> rows_;
};

Window part_of(Window whole, Window wanted) {
  const Interval part = whole.clip({wanted.start_ns, wanted.end_ns});
  return {part.start_ns, part.end_ns};
}

class StepProfiler {
 public:
  StepProfiler(const Tables& tables, const std::function<std::optional<uint32_t>(const StepRow&)>& set_of,
               Window within)
      : tables_(tables),
        window_(part_of(tables.window, within)),
        until_ns_(within.end_ns),
        finder_(tables),
        layers_(tables) {
    std::ranges::transform(tables.steps, std::back_inserter(sets_), set_of);
  }

  void add_scopes(StepProfile& profile) const {
    const ScopeTable& scopes = tables_.scopes;
    const SelfTimes self_ns = self_times_in(tables_, window_);
    GroupIndex index(tables_.strings.size());
    const FoldedNames names(tables_);
    profile.families = names.families();
    WorkSums ops, layers;
    for (const ScopeId id : scopes.ids()) {
      const std::optional<uint32_t> set = set_at(scopes.thread[id], scopes.start_ns[id]);
      const Process& process = tables_.processes[tables_.threads[scopes.thread[id]].process];
      if (!set || scopes.flags[id].unfinished || process.role != Process::Role::main) continue;
      const bool begins_here = window_.holds(scopes.start_ns[id]);
      const bool is_layer = scopes.kind[id] == ScopeKind::module && layers_.of(id) != LayerMap::kNone;
      if (!is_layer) {
        ops.add(index[{.name = names[scopes.name[id]], .tag = static_cast<uint8_t>(scopes.kind[id])}], *set,
                self_ns[id], begins_here);
      }
      if (layers_.of(id) != LayerMap::kNone)
        layers.add(layers_.of(id), *set, self_ns[id], is_layer && begins_here);
    }
    ops.put(profile, [&](size_t row) {
      const GroupIndex::Key& key = index.keys()[row];
      return StepProfile::Key(Category::op, names.text(key.name),
                              tables_.kinds[static_cast<ScopeKind>(key.tag)]);
    });
    layers.put(profile, [&](size_t row) {
      return StepProfile::Key(Category::layer, layers_.names()[row].path, "host");
    });
  }

  void add_tasks(StepProfile& profile) const {
    const TaskTable& tasks = tables_.tasks;
    const Column<TaskId, OriginId> origins = origins_by_task(tables_);
    const std::vector<Interval> bounds = step_bounds(tables_);
    GroupIndex index(tables_.strings.size());
    WorkSums by_name, layers;
    for (const TaskId id : tasks.ids()) {
      const ScopeId launch = tasks.launch[id];
      const std::optional<uint32_t> set =
          launch != ScopeId::none ? set_at(tables_.scopes.thread[launch], tables_.scopes.start_ns[launch])
                                  : set_running(bounds, tasks.start_ns[id]);
      if (!set || !window_.holds(tasks.start_ns[id])) continue;
      const int64_t time_ns = std::min(tasks.end_ns[id], until_ns_) - tasks.start_ns[id];
      by_name.add(index[{.name = tasks.name[id], .tag = static_cast<uint8_t>(tasks.task_class[id])}], *set,
                  time_ns, true);
      const bool was_captured = !origins.empty() && origins[id] != OriginId::none;
      const LayerMap::Layer layer = was_captured ? layers_.of(origins[id]) : layers_.of(launch);
      if (layer != LayerMap::kNone) layers.add(layer, *set, time_ns, true);
    }
    by_name.put(profile, [&](size_t row) {
      const GroupIndex::Key& key = index.keys()[row];
      return StepProfile::Key(Category::task, tables_.strings[key.name],
                              class_name(static_cast<TaskClass>(key.tag)));
    });
    layers.put(profile, [&](size_t row) {
      return StepProfile::Key(Category::layer, layers_.names()[row].path, "device");
    });
  }

  void add_functions(StepProfile& profile) const {
    if (tables_.samples.empty()) return;
    StackTree tree;
    for (const Sighting& seen : sightings_of(tables_, tables_, tree)) {
      const std::optional<uint32_t> set = set_at(seen.thread, seen.sample.time_ns);
      const uint32_t own = tree.nodes[seen.node].own;
      const bool is_in_operator = operator_around(tables_, seen.scope) != ScopeId::none;
      if (!set || own == 0 || seen.role != ThreadRole::steps || is_in_operator ||
          !window_.holds(seen.sample.time_ns))
        continue;
      const Source& source = tree.place_of(own).source;
      StepProfile::Work& work =
          profile.rows[{Category::function, std::string(outer_function(source.function)),
                        std::string(short_path(source.file))}][*set];
      accumulate(work.time_ns, seen.sample.duration_ns);
      work.count += seen.sample.count;
    }
  }

 private:
  std::optional<uint32_t> set_at(ThreadId thread, int64_t time_ns) const {
    const std::optional<size_t> row = finder_.find(thread, time_ns);
    return row ? sets_[*row] : std::nullopt;
  }

  std::optional<uint32_t> set_running(const std::vector<Interval>& bounds, int64_t time_ns) const {
    const auto after = std::ranges::upper_bound(bounds, time_ns, {}, &Interval::start_ns);
    if (after == bounds.begin() || time_ns >= after[-1].end_ns) return std::nullopt;
    return sets_[static_cast<size_t>(after - bounds.begin()) - 1];
  }

  const Tables& tables_;
  Window window_;
  int64_t until_ns_;  // a task counts in the piece where it starts, and up to this
  StepFinder finder_;
  LayerMap layers_;
  std::vector<std::optional<uint32_t>> sets_;  // by step
};

}  // namespace

void StepProfile::merge(StepProfile other) {
  const auto add = [](std::map<uint32_t, Work>& sums, const std::map<uint32_t, Work>& sets) {
    for (const auto& [set, work] : sets) {
      accumulate(sums[set].time_ns, work.time_ns);
      sums[set].count += work.count;
    }
  };
  rows.merge(other.rows);
  for (const auto& [key, sets] : other.rows) add(rows[key], sets);
  families.fold(
      other.families, rows, [](auto& key) -> auto& { return std::get<1>(key); }, add);
}

StepProfile profile_steps(const Tables& tables, const StepSets& sets, Window within) {
  const auto set_of = [&](const StepRow& step) {
    const auto found = sets.find({tables.rank.value_or(0), step.start_ns});
    return found != sets.end() ? std::optional(found->second) : std::nullopt;
  };
  return profile_steps_by(tables, set_of, within);
}

StepProfile profile_steps_by(const Tables& tables,
                             const std::function<std::optional<uint32_t>(const StepRow&)>& set_of,
                             Window within) {
  StepProfile profile;
  const StepProfiler profiler(tables, set_of, within);
  profiler.add_scopes(profile);
  profiler.add_tasks(profile);
  profiler.add_functions(profile);
  return profile;
}

}  // namespace opscope
