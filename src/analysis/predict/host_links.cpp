#include <map>
#include <set>

#include "analysis/median.hpp"
#include "analysis/predict/linker.hpp"
#include "analysis/predict/thread_links.hpp"
#include "analysis/predict/workers.hpp"
#include "analysis/ranks/collective_match.hpp"
#include "analysis/steps/heard_waits.hpp"
#include "analysis/steps/step_bounds.hpp"
#include "model/scans.hpp"

namespace opscope {
namespace {

constexpr int64_t kLateStampNs = 2'000'000;  // from the end of a wait for a collective until that is recorded
constexpr int64_t kLongestHandOutNs = 500'000;  // of a batch that a worker has ready

std::string_view name_of(const Tables& tables, ScopeId id) {
  return id != ScopeId::none ? tables.strings[tables.scopes.name[id]] : "";
}

class CollectiveLinker {
 public:
  CollectiveLinker(Linker& linker, ThreadId lead, const std::set<ThreadId>& with_steps)
      : linker_(linker),
        tables_(linker.tables()),
        lead_(lead),
        with_steps_(with_steps),
        finder_(tables_),
        heard_(tables_) {}

  void link() {
    const ScopeTable& scopes = tables_.scopes;
    for (const Argument& row : tables_.arguments) {
      if (row.type == Argument::Type::integer && tables_.strings[row.key] == "posted_before_ns")
        posted_before_ns_[row.scope] = std::clamp<int64_t>(row.integer, 0, kTimeLimitNs / 2);
    }
    std::set<ScopeId> on_devices, on_host;
    for (const Collective& row : tables_.collectives) {
      (row.is_queued || row.task != TaskId::none ? on_devices : on_host).insert(row.scope);
    }
    for (const ScopeId id : scopes_of_kind(scopes, ScopeKind::communication)) {
      const ScopeId parent = scopes.parent[id];
      const bool is_inner = parent != ScopeId::none && scopes.kind[parent] == ScopeKind::communication;
      // A library may mark its own part of a collective too.
      if (!on_host.empty() && !on_host.contains(id) && scopes.flags[id].asynchronous &&
          direction_of(name_of(tables_, id)) == Direction::none)
        continue;
      const bool only_launches = tables_.has_device() && !scopes.flags[id].asynchronous;
      if (scopes.start_ns[id] >= linker_.range().start_ns && scopes.start_ns[id] <= linker_.range().end_ns &&
          !is_inner && !only_launches && !on_devices.contains(id) && linker_.is_main(scopes.thread[id]))
        link_one(id);
    }
  }

 private:
  void link_one(ScopeId id) {
    const ScopeTable& scopes = tables_.scopes;
    const ThreadId own = scopes.thread[id];
    const ThreadId thread = with_steps_.contains(own) ? own : lead_;
    Interval time{scopes.start_ns[id], scopes.end_ns[id]};
    const bool blocks = thread == own && !scopes.flags[id].asynchronous;
    if (!blocks && thread == own && direction_of(name_of(tables_, id)) != Direction::none)
      return link_transfer(id);
    const std::optional<Interval> wait = blocks ? time : wait_for(thread, time, heard_.has_all_for(id));
    if (wait) time.end_ns = wait->end_ns;
    const PointId end = linker_.add_work(time, LinkType::collective, static_cast<uint32_t>(id));
    linker_.link(linker_.on_thread(thread, time.start_ns), start_of_work(end), LinkType::hand_over,
                 thread != own);
    if (const auto last = lasts_.find(own);
        last != lasts_.end() && linker_.time_ns(last->second) <= time.start_ns)
      linker_.link(last->second, start_of_work(end), LinkType::hand_over);
    if (thread != own) lasts_[own] = end;
    const std::array causes{Linker::Cause{end, LinkType::hand_back, !blocks}};
    if (wait) {
      linker_.join(thread, *wait, causes);
    } else if (const std::optional<size_t> row = finder_.find(thread, time.start_ns)) {
      // It was hidden, and would hold up its step if it were not.
      const int64_t end_ns = tables_.steps[*row].end_ns;
      if (time.end_ns < end_ns) linker_.join(thread, {end_ns - 1, end_ns - 1}, causes);
    }
  }

  // gloo's send or receive ends when its thread has waited for it, however long before that it was done. So
  // only the wait takes time. Its partner waits for the moment at which it was posted.
  void link_transfer(ScopeId id) {
    const ScopeRow scope = tables_.scopes.row(id);
    const Slices& slices = linker_.slices(scope.thread);
    const size_t last = slices.at(scope.end_ns - 1);
    Interval wait{std::clamp(slices.time(last).start_ns, scope.start_ns, scope.end_ns), scope.end_ns};
    if (!follows_a_call(slices, last) && !was_blocked(scope.thread, wait).value_or(true))
      wait.start_ns = wait.end_ns;
    wait.start_ns = std::min(wait.start_ns, wait.end_ns - 1);
    const PointId end = linker_.add_work(wait, LinkType::collective, static_cast<uint32_t>(id));
    for (const int64_t time_ns : {posted_ns(id), wait.start_ns})
      linker_.link(linker_.on_thread(scope.thread, time_ns), start_of_work(end), LinkType::hand_over);
    linker_.join(scope.thread, wait, {{{end, LinkType::hand_back, true}}});
  }

  // gloo's scope begins only when the transfer is under way.
  int64_t posted_ns(ScopeId id) const {
    const ScopeRow scope = tables_.scopes.row(id);
    const Slices& slices = linker_.slices(scope.thread);
    const ScopeId call = slices.scope(slices.at(scope.start_ns));
    int64_t time_ns =
        name_of(tables_, call).starts_with("c10d::") ? tables_.scopes.start_ns[call] : scope.start_ns;
    if (const auto told = posted_before_ns_.find(id); told != posted_before_ns_.end())
      time_ns = scope.start_ns - told->second;
    return std::max(time_ns, linker_.range().start_ns);
  }

  // The thread may wake a little before the collective's end is recorded.
  std::optional<Interval> wait_for(ThreadId thread, Interval time, bool is_heard) {
    constexpr size_t kMostSlices = 1024;
    const Slices& slices = linker_.slices(thread);
    const Window during{time.start_ns, time.end_ns};
    std::optional<Interval> longest;
    const size_t last = slices.at(time.end_ns);
    int64_t& waited_until_ns = waited_until_ns_.try_emplace(thread, INT64_MIN).first->second;
    for (size_t place = last; place > 0 && last - place < kMostSlices; --place) {
      const Interval slice = slices.time(place);
      const Interval part = during.clip(slice);
      // The thread waited there for an earlier one, and then again for this.
      if (longest && slice.start_ns < waited_until_ns && waited_until_ns <= slice.end_ns) break;
      const int64_t early_ns = time.end_ns - slice.end_ns;
      if (early_ns > std::max(time.length_ns() / 8, kLateStampNs)) break;
      if (early_ns > std::max(part.length_ns() / 8, std::min(part.length_ns(), kLateStampNs)) ||
          !may_wait_in(tables_, slices.scope(place)))
        continue;
      if (is_heard && !heard_.is_wait(slices.scope(place))) continue;
      // One that is hidden may end between two operators.
      const bool fills_it = part.length_ns() == time.length_ns() && slice.length_ns() < 2 * part.length_ns();
      if (part.length_ns() < 2 * kLongestPauseNs && !fills_it && !follows_a_call(slices, place)) continue;
      const bool goes_on = slice.end_ns - time.end_ns > std::max(kHandBackNs, part.length_ns() / 8);
      if (goes_on && !was_blocked(thread, part).value_or(follows_a_call(slices, place))) continue;
      if (!longest || part.length_ns() > longest->length_ns()) longest = part;
    }
    if (longest) waited_until_ns = longest->end_ns;
    return longest;
  }

  bool follows_a_call(const Slices& slices, size_t place) const {
    return place > 0 && name_of(tables_, slices.scope(place - 1)).find("c10d") != std::string_view::npos;
  }

  // As samples tell, if there are any.
  std::optional<bool> was_blocked(ThreadId thread, Interval time) {
    const auto [own, added] = samples_.try_emplace(thread);
    const Thread& row = tables_.threads[thread];
    for (size_t at = 0; added && at < tables_.samples.size(); ++at) {
      const StackSample& sample = tables_.samples[at];
      if (sample.tid == row.tid && sample.process == row.process && sample.count > 0)
        own->second.push_back(&sample);
    }
    const auto seen = std::ranges::lower_bound(own->second, time.start_ns, {}, &StackSample::time_ns);
    if (seen == own->second.end()) return std::nullopt;
    const int64_t first_look_ns =
        (*seen)->time_ns - (*seen)->duration_ns + (*seen)->duration_ns / (*seen)->count;
    if (first_look_ns > time.end_ns) return std::nullopt;
    return is_waiting((*seen)->state) && (*seen)->state != ThreadState::sleep &&
           (*seen)->state != ThreadState::file;
  }

  Linker& linker_;
  const Tables& tables_;
  ThreadId lead_;
  const std::set<ThreadId>& with_steps_;
  StepFinder finder_;
  HeardWaits heard_;
  std::map<ScopeId, int64_t> posted_before_ns_;
  std::map<ThreadId, int64_t> waited_until_ns_;
  std::map<ThreadId, PointId> lasts_;  // of a library's own threads
  std::map<ThreadId, std::vector<const StackSample*>> samples_;
};

// Workers that are never idle set the pace, whatever the loop does. Others would, if it got fast enough.
void link_input(Linker& linker, ThreadId lead) {
  const Tables& tables = linker.tables();
  const ScopeTable& scopes = tables.scopes;
  std::vector<Interval> waits;
  std::vector<int64_t> durations_ns;
  for (const ScopeId id : scopes_of_kind(scopes, ScopeKind::data)) {
    if (scopes.thread[id] != lead || scopes.start_ns[id] < linker.range().start_ns ||
        scopes.end_ns[id] > linker.range().end_ns || !is_wait_for_workers(name_of(tables, id)))
      continue;
    waits.push_back({scopes.start_ns[id], scopes.end_ns[id]});
    durations_ns.push_back(scopes.duration_ns(id));
  }
  if (waits.size() < 2) return;
  const int64_t own_ns = std::min(quantile(std::move(durations_ns), 0.1), kLongestHandOutNs);
  const auto is_real = [&](Interval wait) { return wait.length_ns() > own_ns + 2 * kLongestHandOutNs; };
  const int64_t real_waits = std::ranges::count_if(waits, is_real);
  const std::optional<double> busy = busy_share_of_workers(tables, linker.range());
  const bool are_full = real_waits >= std::max<int64_t>(2, std::ssize(waits) / 16) && busy.value_or(1) > 0.8;
  if (!are_full && !busy) return;
  const int64_t first_ns = waits.front().start_ns;
  PointId batch = linker.add_point(first_ns);
  for (const Interval wait : waits) {
    const int64_t due_ns = wait.end_ns - std::min(own_ns, wait.length_ns());
    const int64_t ready_ns = !are_full
                                 ? first_ns + std::llround(*busy * static_cast<double>(due_ns - first_ns))
                             : is_real(wait) ? due_ns
                                             : linker.time_ns(batch);
    const PointId before = std::exchange(batch, linker.add_point(ready_ns));
    linker.link(before, batch, LinkType::supply, true);
    linker.join(lead, {are_full ? wait.start_ns : due_ns, due_ns}, {{{batch, LinkType::input, true}}});
  }
}

}  // namespace

void link_host(Linker& linker, ThreadId lead, std::span<const Turn> turns) {
  std::set<ThreadId> with_steps{lead};
  for (const Turn& turn : turns) with_steps.insert(turn.step.thread);
  CollectiveLinker(linker, lead, with_steps).link();
  std::vector<ThreadId> others;
  for (const ThreadId thread : linker.tables().threads.ids()) {
    if (!with_steps.contains(thread) && linker.is_main(thread)) others.push_back(thread);
  }
  link_threads(linker, lead, others, turns.size());
  link_input(linker, lead);
}

}  // namespace opscope
