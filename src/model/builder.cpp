#include "model/builder.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <tuple>

#include "base/error.hpp"
#include "base/launch_rule.hpp"
#include "base/search.hpp"
#include "model/nesting.hpp"
#include "model/rank_steps.hpp"
#include "model/scans.hpp"

namespace opscope {
namespace {

bool is_time(int64_t time_ns) { return time_ns > -kTimeLimitNs && time_ns < kTimeLimitNs; }

bool is_range(int64_t start_ns, int64_t end_ns) {
  return is_time(start_ns) && is_time(end_ns) && start_ns <= end_ns;
}

void remove_bad_rows(Tables& tables) {
  const auto untimed = [](const auto& row) { return !is_time(row.time_ns); };
  tables.quality.skip(
      "bad-time",
      std::erase_if(tables.instants, untimed) + std::erase_if(tables.counters, untimed) +
          std::erase_if(tables.allocations, untimed) + std::erase_if(tables.request_events, untimed) +
          std::erase_if(tables.samples, [](const StackSample& row) { return !row.is_possible(); }));
  std::erase_if(tables.arguments, [](const Argument& row) { return row.scope == ScopeId::none; });
  std::erase_if(tables.backward_layers, [](const BackwardLayer& row) { return row.scope == ScopeId::none; });
  std::erase_if(tables.node_scopes, [](const ScopeNode& row) { return row.scope == ScopeId::none; });
  std::erase_if(tables.task_counters,
                [](const TaskCounter& row) { return row.task == TaskId::none || !std::isfinite(row.value); });
  std::erase_if(tables.collectives,
                [](const Collective& row) { return row.scope == ScopeId::none && row.task == TaskId::none; });
  std::erase_if(tables.backward_links, [](const BackwardLink& row) {
    return row.forward == ScopeId::none || row.backward == ScopeId::none;
  });
}

}  // namespace

void check_room(size_t rows) {
  if (rows >= index_of(ScopeId::none)) throw Error("more than 4 billion events in one rank");
}

TablesBuilder::TablesBuilder(std::string producer, Nesting nesting) : nesting_(nesting) {
  tables_.producer = std::move(producer);
}

ProcessId TablesBuilder::process(int64_t pid) {
  const auto [entry, added] = processes_.try_emplace(pid);
  if (added) entry->second = tables_.processes.add({.pid = pid});
  return entry->second;
}

ThreadId TablesBuilder::thread(int64_t pid, int64_t tid) {
  const auto [entry, added] = threads_.try_emplace({pid, tid});
  if (added) entry->second = tables_.threads.add({.process = process(pid), .tid = tid});
  return entry->second;
}

ScopeId TablesBuilder::add_scope(ScopeRow row) {
  if (row.flags.unfinished) row.end_ns = row.start_ns;
  if (!is_range(row.start_ns, row.end_ns)) {
    quality().skip("bad-time");
    return ScopeId::none;
  }
  check_room(tables_.scopes.size());
  return tables_.scopes.add(row);
}

TaskId TablesBuilder::add_task(const TaskRow& row) {
  if (!is_range(row.start_ns, row.end_ns) || (row.start_ns == 0 && row.end_ns == 0)) {
    quality().skip("untimed-task");
    return TaskId::none;
  }
  check_room(tables_.tasks.size());
  const TaskId id = tables_.tasks.add(row);
  if (row.submission.thread != ThreadId::none && is_time(row.submission.time_ns)) {
    tables_.submissions.push_back({row.submission.time_ns, row.submission.thread, id});
  }
  return id;
}

void TablesBuilder::add_step(StepRow row) {
  if (row.unfinished) row.end_ns = row.start_ns;
  if (is_range(row.start_ns, row.end_ns)) {
    packs_steps_ ? tables_.packed_steps.push_back(row) : tables_.steps.push_back(row);
  } else {
    quality().skip("bad-time");
  }
}

void TablesBuilder::replace_steps(PackedRows<StepRow> steps) {
  if (packs_steps_) {
    tables_.packed_steps = std::move(steps);
  } else {
    tables_.steps = steps.view().to_vector();
  }
}

GeometryId TablesBuilder::geometry_row(const Geometry& geometry) {
  const auto [entry, added] = geometries_.try_emplace(std::bit_cast<std::array<uint32_t, 8>>(geometry));
  if (added) entry->second = tables_.geometries.add(geometry);
  return entry->second;
}

void TablesBuilder::offer_launch(LaunchKey key, ScopeId scope) {
  if (scope != ScopeId::none) offers_.push_back({key.id, scope, key.space});
}

void TablesBuilder::seek_launch(LaunchKey key, TaskId task) {
  if (task != TaskId::none) requests_.push_back({key.id, task, key.space});
}

void TablesBuilder::link_launches() {
  const ScopeTable& scopes = tables_.scopes;
  TaskTable& tasks = tables_.tasks;
  const auto place = [&](const Offer& offer) {
    return std::tuple(offer.space, offer.id, scopes.start_ns[offer.row], offer.row);
  };
  std::vector<Offer> offers = std::exchange(offers_, {});
  // Each thread's are in order, which a merge gains from.
  if (!std::ranges::is_sorted(offers, {}, place)) std::ranges::stable_sort(offers, {}, place);
  const SearchHint hint;
  for (const Request& request : std::exchange(requests_, {})) {
    const TaskId task = request.row;
    if (tasks.launch[task] != ScopeId::none) continue;
    const auto key_of = [](const auto& keyed) { return std::pair(keyed.space, keyed.id); };
    const auto is_earlier = [&](const Offer& offer) { return key_of(offer) < key_of(request); };
    const auto first = offers.begin() + static_cast<ptrdiff_t>(hint.partition(offers, is_earlier));
    const auto last =
        offers.begin() + static_cast<ptrdiff_t>(partition_near(
                             offers, static_cast<size_t>(first - offers.begin()),
                             [&](const Offer& offer) { return key_of(offer) <= key_of(request); }));
    const auto own = launch_of_task(first, last, tasks.start_ns[task], kAnyLaunchSkewNs,
                                    [&](const Offer& offer) { return scopes.start_ns[offer.row]; });
    if (own != last) tasks.launch[task] = own->row;
  }
  for (const TaskId task : tasks.ids()) {
    if (tasks.launch[task] == ScopeId::none) continue;
    const int64_t early_ns = scopes.start_ns[tasks.launch[task]] - tasks.start_ns[task];
    quality().clock_skew_ns = std::max(quality().clock_skew_ns, early_ns);
  }
}

void TablesBuilder::measure_extent() {
  int64_t first_ns = kTimeLimitNs;
  int64_t last_ns = known_until_ns_;
  const auto cover = [&](int64_t start_ns, int64_t end_ns) {
    first_ns = std::min(first_ns, start_ns);
    last_ns = std::max(last_ns, end_ns);
  };
  if (covered_) cover(covered_->start_ns, covered_->end_ns);
  ScopeTable& scopes = tables_.scopes;
  for (const ScopeId id : scopes.ids()) cover(scopes.start_ns[id], scopes.end_ns[id]);
  for (const TaskId id : tables_.tasks.ids()) cover(tables_.tasks.start_ns[id], tables_.tasks.end_ns[id]);
  bool has_open_step = false;
  for (const StepRow& row : all_steps(tables_)) {
    has_open_step = has_open_step || row.unfinished;
    cover(row.start_ns, row.end_ns);
    if (row.device_times) cover(row.device_times->start_ns, row.device_times->end_ns);
  }
  for (const StageRow& row : tables_.stages) cover(row.time_ns, row.time_ns);
  for (const TaggedData& row : tables_.data) cover(row.time_ns, row.time_ns);
  for (const Instant& row : tables_.instants) cover(row.time_ns, row.time_ns);
  for (const CounterSample& row : tables_.counters) cover(row.time_ns, row.time_ns);
  for (const Allocation& row : tables_.allocations) cover(row.time_ns, row.time_ns);
  for (const RequestEvent& row : tables_.request_events) cover(row.time_ns, row.time_ns);
  for (const StackSample& row : tables_.samples) cover(row.time_ns, row.time_ns);
  if (first_ns > last_ns) return tables_.usage.clear();
  tables_.start_ns = first_ns;
  tables_.end_ns = last_ns;
  for (const ScopeId id : flagged_scopes(scopes, {.unfinished = true})) scopes.end_ns[id] = last_ns;
  if (has_open_step)
    change_steps(tables_, [&](StepRow& row) { row.end_ns = row.unfinished ? last_ns : row.end_ns; });
}

// A reading is no event, and does not lengthen the trace. The recorder's and a sampler's come mixed.
void TablesBuilder::settle_usage() {
  std::ranges::stable_sort(tables_.usage, {}, &Usage::time_ns);
  for (Usage& row : tables_.usage)
    row.time_ns = std::max(std::min(row.time_ns, tables_.end_ns), tables_.start_ns);
}

void TablesBuilder::add_time_base() {
  if (!is_time(time_base_ns_) ||
      !is_range(tables_.start_ns + time_base_ns_, tables_.end_ns + time_base_ns_)) {
    return;
  }
  const auto shift = [&](int64_t& time_ns) { time_ns += time_base_ns_; };
  for (auto* column : {&tables_.scopes.start_ns, &tables_.scopes.end_ns})
    std::ranges::for_each(*column, shift);
  for (auto* column : {&tables_.tasks.start_ns, &tables_.tasks.end_ns}) std::ranges::for_each(*column, shift);
  for (StepRow& row : tables_.steps) {
    shift(row.start_ns);
    shift(row.end_ns);
    if (row.forward_start_ns) shift(*row.forward_start_ns);
    if (row.backward_end_ns) shift(*row.backward_end_ns);
  }
  for (Submission& row : tables_.submissions) shift(row.time_ns);
  for (Instant& row : tables_.instants) shift(row.time_ns);
  for (CounterSample& row : tables_.counters) shift(row.time_ns);
  for (Allocation& row : tables_.allocations) shift(row.time_ns);
  shift(tables_.start_ns);
  shift(tables_.end_ns);
}

Tables TablesBuilder::finish() && {
  link_launches();
  if (!discarded_.empty()) remove_scopes(tables_, discarded_);
  remove_bad_rows(tables_);
  measure_extent();
  settle_usage();
  if (nesting_ == Nesting::by_time) nest_by_time(tables_);
  sort_steps(tables_);
  quality().events = tables_.scopes.size() + tables_.tasks.size() + all_steps(tables_).size() +
                     tables_.instants.size() + tables_.counters.size() + tables_.allocations.size() +
                     tables_.stages.size() + tables_.data.size() + tables_.samples.size() +
                     tables_.request_events.size();
  if (time_base_ns_ != 0 && quality().events > 0) add_time_base();
  return std::move(tables_);
}

Tables TablesBuilder::finish_piece(Interval extent) && {
  if (!discarded_.empty()) remove_scopes(tables_, discarded_);
  remove_bad_rows(tables_);
  tables_.start_ns = extent.start_ns;
  tables_.end_ns = extent.end_ns;
  settle_usage();
  ScopeTable& scopes = tables_.scopes;
  for (const ScopeId id : flagged_scopes(scopes, {.unfinished = true}))
    scopes.end_ns[id] = std::max(extent.end_ns, scopes.start_ns[id]);
  return std::move(tables_);
}

}  // namespace opscope
