#include "analysis/predict/scaler.hpp"

#include <bit>
#include <cmath>
#include <set>

#include "analysis/kernels/fusable.hpp"
#include "analysis/origins.hpp"
#include "analysis/predict/path.hpp"
#include "analysis/predict/workers.hpp"
#include "analysis/steps/steps.hpp"
#include "base/text.hpp"
#include "model/task_class.hpp"

namespace opscope {
namespace {

// From this much between two launches on, the host does other work, which a graph would not take over.
constexpr int64_t kLongestDispatchNs = 1'000'000;
// So that no sum of lengths overflows.
constexpr double kLongestLinkNs = 1e15;
constexpr int64_t kLongestPauseInCallNs = 200'000;

bool names_place(std::string_view pattern, const Source& source) {
  const std::string_view function = outer_function(source.function);
  const std::string_view file = short_path(source.file);
  return matches_glob(pattern, function) || matches_glob(pattern, function.substr(function.rfind('.') + 1)) ||
         pattern == concat(file, ":", std::to_string(source.line)) ||
         pattern == concat(source.function, " (", file, ")");
}

}  // namespace

std::string_view call_of(std::string_view name) {
  for (const std::string_view part : {kBesidePython, kWaitedFor}) {
    if (name.ends_with(part)) name.remove_suffix(part.size());
  }
  return name;
}

Scaler::Scaler(const Tables& tables, const Tables& rank, const Dependencies& graph,
               std::span<const Scenario> scenarios)
    : tables_(tables),
      graph_(graph),
      stacks_(tables, rank, graph.slices, graph.range, tree_),
      by_name_(tables.strings.size()),
      origins_(origins_by_task(tables)),
      is_launch_(graph.times_ns.size()),
      sums_ns_(scenarios.size()),
      lengths_ns_(scenarios.size()) {
  for (const Scenario& scenario : scenarios) {
    Mask& own = of_scenarios_.emplace_back();
    for (const Change& change : scenario) {
      const Mask bit = Mask{1} << changes_.size();
      changes_.push_back(&change);
      own |= bit;
      by_sort_[index_of(change.of)] |= bit;
      if (change.of == Change::Of::part)
        by_part_.at(
            static_cast<size_t>(std::ranges::find(kPartNames, change.pattern) - kPartNames.begin())) |= bit;
    }
  }
  for (const Link& link : graph.links) is_launch_[link.from] |= link.type == LinkType::launch ? 1 : 0;
  for (const StringId name : tables.strings.ids())
    has_calls_ = has_calls_ || call_of(tables.strings[name]).size() < tables.strings[name].size();
  mark_scopes();
  mark_nodes();
  int64_t more_blocked_ns = 0;
  for (const Sighting& seen : stacks_.sightings()) {
    if (seen.scope != ScopeId::none &&
        tables.strings[tables.scopes.name[seen.scope]].ends_with(kBesidePython))
      more_blocked_ns +=
          seen.sample.state == ThreadState::lock ? seen.sample.duration_ns : -seen.sample.duration_ns;
  }
  waits_unseen_ = more_blocked_ns > 0;
  if (mask_of(Change::Of::fusing) == 0) return;
  fused_.assign(tables.tasks.size(), 1);
  for_each_fusable_run(tables, [&](const FusableRun& run) {
    for (const TaskId task : run.tasks)
      fused_[task] = 1 - static_cast<float>(run.saved_ns) / static_cast<float>(run.time_ns);
  });
}

Scaler::Mask Scaler::mask_of_name(StringId name) {
  std::optional<Mask>& known = by_name_[name];
  if (known) return *known;
  known = 0;
  for (Mask left = mask_of(Change::Of::name); left != 0; left &= left - 1) {
    const int bit = std::countr_zero(left);
    const std::string_view pattern = changes_[bit]->pattern, text = tables_.strings[name];
    if (matches_glob(pattern, text) || matches_glob(pattern, call_of(text))) *known |= Mask{1} << bit;
  }
  return *known;
}

void Scaler::mark_scopes() {
  const ScopeTable& scopes = tables_.scopes;
  by_scope_.resize(scopes.size());
  for (const ScopeId id : scopes.ids()) {
    if (!overlaps(scopes, id, graph_.range)) continue;
    Mask mask = mask_of_name(scopes.name[id]) |
                (scopes.parent[id] != ScopeId::none ? by_scope_[scopes.parent[id]] : 0);
    if (scopes.kind[id] == ScopeKind::data)
      mask |= mask_of(Change::Of::input) | by_part_[index_of(Part::data)];
    if (scopes.kind[id] == ScopeKind::compile) mask |= mask_of(Change::Of::compile);
    for (Mask left = mask_of(Change::Of::product); left != 0; left &= left - 1) {
      const Change& change = *changes_[std::countr_zero(left)];
      if (tables_.strings[scopes.name[id]] == change.pattern &&
          tables_.strings[scopes.shape[id]] == change.shape)
        mask |= left & -left;
    }
    by_scope_[id] = mask;
  }
  launches_.resize(scopes.size());
  for (ScopeId id : tables_.tasks.launch) {
    for (; id != ScopeId::none && launches_[id] == 0 &&
           (scopes.kind[id] == ScopeKind::op || scopes.kind[id] == ScopeKind::runtime);
         id = scopes.parent[id])
      launches_[id] = scopes.flags[id].synchronizes ? 0 : 1;
  }
}

void Scaler::mark_nodes() {
  std::map<uint32_t, Mask> blamed;
  std::vector<Mask> by_place(tree_.places.size());
  for (size_t bit = 0; bit < changes_.size(); ++bit) {
    const Change& change = *changes_[bit];
    if (change.of == Change::Of::stacks) {
      const std::vector<uint32_t> own = tree_.absorb(change.tree);
      for (const uint32_t node : change.nodes) blamed[own[node]] |= Mask{1} << bit;
    }
    for (size_t place = 1; place < by_place.size() && change.of == Change::Of::name; ++place)
      by_place[place] |= names_place(change.pattern, tree_.places[place].source) ? Mask{1} << bit : 0;
  }
  by_place.resize(tree_.places.size());
  by_node_.resize(tree_.nodes.size());
  for (size_t node = 1; node < by_node_.size(); ++node)
    by_node_[node] = by_node_[tree_.nodes[node].caller] | by_place[tree_.nodes[node].place];
  for (const auto& [node, mask] : blamed) by_node_[node] |= mask;

  const Column<FrameId, uint8_t> fetches = frames_that_fetch(tables_);
  double all_ns = 0;
  for (const Sighting& seen : stacks_.sightings()) {
    if (seen.role != ThreadRole::helper || fetches[seen.sample.frame] == 0) continue;
    const Mask mask = by_node_[seen.node] | (seen.scope != ScopeId::none ? by_scope_[seen.scope] : 0);
    of_workers_[mask & mask_of(Change::Of::name)] += static_cast<double>(seen.sample.duration_ns);
    all_ns += static_cast<double>(seen.sample.duration_ns);
  }
  for (auto& [mask, share] : of_workers_) share /= all_ns;
  if (of_workers_.empty()) of_workers_[0] = 1;
}

void Scaler::add(Mask mask, double time_ns) {
  met_ |= mask;
  for (size_t scenario = 0; scenario < sums_ns_.size(); ++scenario) {
    double changed_ns = time_ns;
    for (Mask left = mask & of_scenarios_[scenario]; left != 0; left &= left - 1)
      changed_ns *= changes_[std::countr_zero(left)]->factor;
    sums_ns_[scenario] += changed_ns;
  }
}

void Scaler::add_shared(Mask mask, const NodeTimes* stacks, Mask heeded, double time_ns) {
  if (stacks == nullptr) return add(mask, time_ns);
  double all = 0;
  for (const auto& entry : *stacks) all += static_cast<double>(entry.second);
  for (const auto& [node, weight] : *stacks)
    add(mask | (by_node_[node] & heeded), time_ns * static_cast<double>(weight) / all);
}

void Scaler::add_thread(const Link& link, const Tell& tell) {
  const ScopeTable& scopes = tables_.scopes;
  const auto thread = static_cast<ThreadId>(link.subject);
  const Slices& slices = graph_.slices[thread];
  const bool only_dispatches = is_launch_[link.to] != 0 && link.length_ns < kLongestDispatchNs;
  const Mask by_stacks = stacks_.empty() ? 0 : mask_of(Change::Of::name) | mask_of(Change::Of::stacks);
  RunningCall call;
  slices.for_each({graph_.times_ns[link.from], graph_.times_ns[link.to]}, [&](size_t place, Interval part) {
    ScopeId id = slices.scope(place);
    const auto time_ns = static_cast<double>(part.length_ns());
    if (has_calls_ && id != ScopeId::none && scopes.kind[id] == ScopeKind::op) {
      const std::string_view name = tables_.strings[scopes.name[id]];
      const bool is_beside = !waits_unseen_ && name.ends_with(kBesidePython);
      const bool is_awaited = call.scope != ScopeId::none && name.ends_with(kWaitedFor) &&
                              part.start_ns - call.seen_ns < kLongestPauseInCallNs;
      // A device's own tasks say better how long its work takes.
      if ((is_beside && !tables_.has_device()) || is_awaited) extend(call, id, time_ns);
      if (!is_beside) await(call, tell);
      call.seen_ns = part.end_ns;
      if (is_awaited) return;
      if (is_beside) id = scopes.parent[id];
    }
    const bool has_scope = id != ScopeId::none;
    Mask mask = has_scope ? by_scope_[id] & ~mask_of(Change::Of::product) : 0;
    mask |= by_part_[index_of(has_scope ? part_of(scopes.kind[id], tables_.has_device()) : Part::other)];
    if (only_dispatches || (has_scope && launches_[id] != 0)) mask |= mask_of(Change::Of::launch);
    const double before_ns = sums_ns_[0];
    add_shared(mask, by_stacks != 0 ? stacks_.of_slice(thread, place) : nullptr, by_stacks, time_ns);
    tell_of(id, sums_ns_[0] - before_ns, tell);
  });
  await(call, tell);
}

void Scaler::tell_of(ScopeId id, double time_ns, const Tell& tell) const {
  if (!tell) return;
  const bool has_scope = id != ScopeId::none;
  tell(has_scope ? tables_.strings[tables_.scopes.name[id]] : kOutsideScopes,
       has_scope ? tables_.kinds[tables_.scopes.kind[id]] : "other",
       std::llround(std::min(time_ns, kLongestLinkNs)));
}

void Scaler::extend(RunningCall& call, ScopeId id, double time_ns) {
  if (call.scope == ScopeId::none) call = {id, sums_ns_};
  std::swap(sums_ns_, call.ends_ns);
  add(mask_of_name(tables_.scopes.name[id]) |
          by_part_[index_of(part_of(ScopeKind::op, tables_.has_device()))],
      time_ns);
  std::swap(sums_ns_, call.ends_ns);
}

void Scaler::await(RunningCall& call, const Tell& tell) {
  if (call.scope == ScopeId::none) return;
  if (call.ends_ns[0] > sums_ns_[0]) tell_of(call.scope, call.ends_ns[0] - sums_ns_[0], tell);
  for (size_t at = 0; at < sums_ns_.size(); ++at) sums_ns_[at] = std::max(sums_ns_[at], call.ends_ns[at]);
  call.scope = ScopeId::none;
}

void Scaler::add_task(TaskId task, int64_t time_ns) {
  const TaskTable& tasks = tables_.tasks;
  const ScopeId launch = tasks.launch[task];
  const Mask by_names = mask_of(Change::Of::name);
  Mask mask = mask_of_name(tasks.name[task]) | by_part_[index_of(tasks.task_class[task])];
  if (tasks.task_class[task] == TaskClass::communication) mask |= mask_of(Change::Of::communication);
  if (launch != ScopeId::none) mask |= by_scope_[launch] & (by_names | mask_of(Change::Of::product));
  for (OriginId at = origins_.empty() ? OriginId::none : origins_[task]; at != OriginId::none;
       at = tables_.origins[at].parent)
    mask |= mask_of_name(tables_.origins[at].name);
  add_shared(mask, launch != ScopeId::none && by_names != 0 ? stacks_.of_launch(launch) : nullptr, by_names,
             static_cast<double>(time_ns));
  for (size_t scenario = 0; scenario < sums_ns_.size() && !fused_.empty(); ++scenario) {
    if ((of_scenarios_[scenario] & mask_of(Change::Of::fusing)) != 0) sums_ns_[scenario] *= fused_[task];
  }
}

void Scaler::add_supply(int64_t time_ns) {
  Mask of_waits = by_part_[index_of(Part::data)];
  for (const StringId name : by_name_.ids()) {
    if (by_name_[name].value_or(0) != 0 && is_wait_for_workers(tables_.strings[name]))
      of_waits |= mask_of_name(name);
  }
  for (const auto& [mask, share] : of_workers_) add(mask | of_waits, share * static_cast<double>(time_ns));
}

std::span<const int64_t> Scaler::lengths_ns(const Link& link, const Tell& tell) {
  const ScopeTable& scopes = tables_.scopes;
  std::ranges::fill(sums_ns_, 0);
  std::pair<std::string_view, std::string_view> owner{gap_name(link.type),
                                                      link.type == LinkType::supply ? "data" : "gap"};
  Mask drops = 0;
  if (link.type == LinkType::thread) {
    add_thread(link, tell);
  } else if (link.type == LinkType::task) {
    const auto task = static_cast<TaskId>(link.subject);
    add_task(task, link.length_ns);
    owner = {tables_.strings[tables_.tasks.name[task]], class_name(tables_.tasks.task_class[task])};
  } else if (link.type == LinkType::collective) {
    const auto id = static_cast<ScopeId>(link.subject);
    add(by_scope_[id] | by_part_[index_of(Part::communication)] | mask_of(Change::Of::communication),
        static_cast<double>(link.length_ns));
    owner = {tables_.strings[scopes.name[id]], tables_.kinds[scopes.kind[id]]};
  } else if (link.type == LinkType::supply) {
    add_supply(link.length_ns);
  } else {
    add(0, static_cast<double>(link.length_ns));
    drops = link.type == LinkType::sync    ? mask_of(Change::Of::sync)
            : link.type == LinkType::input ? mask_of(Change::Of::input)
                                           : 0;
    met_ |= drops;
  }
  for (size_t scenario = 0; scenario < sums_ns_.size(); ++scenario) {
    lengths_ns_[scenario] =
        (drops & of_scenarios_[scenario]) != 0
            ? kDropped
            : std::llround(std::clamp(sums_ns_[scenario], -kLongestLinkNs, kLongestLinkNs));
  }
  if (tell && link.type != LinkType::thread && lengths_ns_[0] > 0)
    tell(owner.first, owner.second, lengths_ns_[0]);
  return lengths_ns_;
}

std::optional<std::vector<std::string>> Scaler::near_names(size_t change) const {
  if ((met_ >> change & 1) != 0) return std::nullopt;
  if (changes_[change]->of != Change::Of::name) return std::vector<std::string>();
  std::set<std::string> names;
  for (const StringId name : by_name_.ids()) {
    if (by_name_[name]) names.emplace(tables_.strings[name]);
  }
  for (const StackTree::Place& place : tree_.places) names.emplace(outer_function(place.source.function));
  names.erase("");
  return nearest_to_pattern(changes_[change]->pattern, {names.begin(), names.end()});
}

}  // namespace opscope
