#include "analysis/predict/thread_links.hpp"

#include <map>

#include "analysis/scopes/passes.hpp"

namespace opscope {
namespace {

constexpr int64_t kLeastJobNs = 1'000'000;  // of a scope that is a burst by itself
// A thread that was handed the interpreter's lock, or slept long, wakes later.
constexpr int64_t kLongestHandBackNs = 2'000'000;
constexpr size_t kLeastPacedSteps = 4;

struct Burst {
  ThreadId thread;
  Interval time;
  StringId name;  // of its first scope
  bool is_backward = false;
  bool is_paced = false;           // it is one of a series with one burst for each step
  std::optional<int64_t> next_ns;  // the start of the next of that series
};

// A thread's work, without the pauses in which it waits for more.
void add_bursts(const Linker& linker, ThreadId thread, ThreadId lead, std::vector<Burst>& bursts) {
  const Tables& tables = linker.tables();
  const ScopeTable& scopes = tables.scopes;
  const Slices& slices = linker.slices(thread);
  int64_t quiet_until_ns = -kTimeLimitNs;
  Burst* last = nullptr;
  slices.for_each(linker.range(), [&](size_t place, Interval part) {
    const ScopeId id = slices.scope(place);
    if (id == ScopeId::none || (last != nullptr && part.end_ns <= last->time.end_ns)) return;
    if (scopes.kind[id] == ScopeKind::python || scopes.kind[id] == ScopeKind::communication) return;
    const Interval time{part.start_ns, std::min(scopes.end_ns[id], linker.range().end_ns)};
    const bool is_backward = is_engine_range(tables.strings[scopes.name[id]]);
    // A producer that cannot keep up goes from one job straight to the next.
    const bool is_next_job = last != nullptr && !last->is_backward && scopes.name[id] == last->name &&
                             scopes.kind[id] != ScopeKind::op && time.length_ns() >= kLeastJobNs;
    const bool goes_on = last != nullptr && !is_next_job &&
                         (time.start_ns - last->time.end_ns < kLongestPauseNs ||
                          (last->is_backward && time.start_ns < quiet_until_ns));
    if (!goes_on) last = &bursts.emplace_back(Burst{thread, time, scopes.name[id]});
    last->time.end_ns = time.end_ns;
    last->is_backward = last->is_backward || is_backward;
    if (time.start_ns >= quiet_until_ns)
      quiet_until_ns = linker.slices(lead).time(linker.slices(lead).at(time.start_ns)).end_ns;
  });
}

// Work that is done once for each step belongs to the steps, whether it feeds them, is joined by them or
// takes their results. Each step may start a new thread for it, so a series goes by its name.
void mark_paced(std::span<Burst> bursts, size_t steps) {
  if (steps < kLeastPacedSteps) return;
  std::map<StringId, std::vector<Burst*>> by_name;
  for (Burst& burst : bursts) {
    if (!burst.is_backward) by_name[burst.name].push_back(&burst);
  }
  for (auto& [name, series] : by_name) {
    if (series.size() + 1 < steps || series.size() > steps + 1) continue;
    std::ranges::stable_sort(series, {}, [](const Burst* burst) { return burst->time.start_ns; });
    for (size_t at = 0; at < series.size(); ++at) {
      series[at]->is_paced = true;
      if (at + 1 < series.size()) series[at]->next_ns = series[at + 1]->time.start_ns;
    }
  }
}

// The lead waits for a burst if it does nothing else until the burst's end.
std::optional<Interval> wait_for_burst(const Linker& linker, ThreadId lead, const Burst& burst) {
  const Slices& slices = linker.slices(lead);
  const size_t place = slices.at(burst.time.end_ns - 1);
  if (!may_wait_in(linker.tables(), slices.scope(place))) return std::nullopt;
  const Interval quiet = slices.time(place);
  const Interval wait{std::max(quiet.start_ns, burst.time.start_ns), burst.time.end_ns};
  const int64_t most_ns =
      burst.is_paced ? std::clamp(wait.length_ns() / 16, kHandBackNs, kLongestHandBackNs) : kHandBackNs;
  const bool goes_on_at_once = wait.length_ns() > 2 * kLongestPauseNs &&
                               quiet.end_ns - wait.end_ns < std::min(most_ns, wait.length_ns() / 4);
  return burst.is_backward || goes_on_at_once ? std::optional(wait) : std::nullopt;
}

}  // namespace

bool may_wait_in(const Tables& tables, ScopeId id) {
  return id == ScopeId::none || (tables.scopes.kind[id] != ScopeKind::runtime &&
                                 !tables.strings[tables.scopes.name[id]].starts_with("aten::"));
}

void link_threads(Linker& linker, ThreadId lead, std::span<const ThreadId> others, size_t steps) {
  std::vector<Burst> bursts;
  for (const ThreadId thread : others) add_bursts(linker, thread, lead, bursts);
  mark_paced(bursts, steps);
  std::map<ThreadId, int64_t> rests_ns;
  for (const Burst& burst : bursts) {
    const auto& [start_ns, end_ns] = burst.time;
    const std::optional<Interval> wait = wait_for_burst(linker, lead, burst);
    if (!wait && !burst.is_paced && !linker.is_used(burst.thread)) continue;
    int64_t& rested_ns = rests_ns.try_emplace(burst.thread, start_ns).first->second;
    const PointId start = linker.add_wait(burst.thread, {std::exchange(rested_ns, end_ns), start_ns});
    linker.link(linker.on_thread(lead, start_ns), start, LinkType::hand_over, true);
    const bool is_hidden = !wait && burst.next_ns && end_ns < *burst.next_ns;
    if (!wait && !is_hidden) continue;
    // One that was hidden would hold up the next hand-over if it were not.
    const int64_t due_ns = burst.next_ns.value_or(end_ns) - 1;
    linker.join(lead, wait.value_or(Interval{due_ns, due_ns}),
                {{{linker.on_thread(burst.thread, end_ns), LinkType::hand_back, true}}});
  }
}

}  // namespace opscope
