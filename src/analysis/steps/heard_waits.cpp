#include "analysis/steps/heard_waits.hpp"

#include "analysis/scope_time.hpp"
#include "model/scans.hpp"

namespace opscope {
namespace {

// As a monitored barrier does, whose call a light step lacks.
bool blocks_in_its_call(std::string_view name) { return name.ends_with("barrier"); }

Coverage unheard_time(const Tables& tables, std::vector<ScopeId> collectives) {
  const ScopeTable& scopes = tables.scopes;
  std::erase_if(collectives, [&](ScopeId id) { return blocks_in_its_call(tables.strings[scopes.name[id]]); });
  std::ranges::sort(collectives, {}, [&](ScopeId id) { return scopes.start_ns[id]; });
  std::vector<int64_t> waits_ns;
  for (const ScopeId id : scopes_of_kind(scopes, ScopeKind::user)) {
    if (tables.strings[scopes.name[id]] == kRecordedWait) waits_ns.push_back(scopes.start_ns[id]);
  }
  std::ranges::sort(waits_ns);
  WaitCounts counts{.wait_starts_ns = waits_ns};
  for (const ScopeId id : collectives) counts.collective_starts_ns.push_back(scopes.start_ns[id]);
  for (const StepRow& step : tables.steps) counts.step_ends_ns.push_back(step.end_ns);
  std::ranges::sort(counts.step_ends_ns);
  const std::vector<bool> heard = counts.heard();
  std::vector<ScopeId> unheard;
  for (size_t at = 0; at < heard.size(); ++at) {
    if (!heard[at]) unheard.push_back(collectives[at]);
  }
  return time_of(scopes, unheard);
}

}  // namespace

bool is_ddps(std::string_view name) {
  return name == "DistributedDataParallel.forward" || name.find("reducer::") != std::string_view::npos;
}

std::vector<bool> WaitCounts::heard() const {
  const size_t count = collective_starts_ns.size();
  std::vector<bool> result(count);
  if (wait_starts_ns.empty()) return result;
  size_t next = 0, carried = 0;
  std::vector<size_t> left_pending;
  auto wait_ns = wait_starts_ns.begin();
  const auto walk_until = [&](int64_t end_ns) {
    const size_t first = next;
    size_t unheard = next, pending = 0;
    const auto enter_until = [&](int64_t time_ns) {
      for (; next < count && collective_starts_ns[next] <= time_ns; ++next, ++carried) ++pending;
    };
    for (; wait_ns != wait_starts_ns.end() && *wait_ns <= end_ns; ++wait_ns) {
      enter_until(*wait_ns);
      carried -= carried > 0 ? 1 : 0;
      if (pending > 0 && --pending == 0) unheard = next;
    }
    enter_until(end_ns);
    // Where DDP's own seem to be heard, some waits were for something else.
    for (size_t at = first; at < unheard; ++at) result[at] = transfers == 0 && (!has_ddp || unheard != next);
    return pending;
  };
  for (const int64_t end_ns : step_ends_ns) left_pending.push_back(walk_until(end_ns));
  walk_until(INT64_MAX);
  // The last step's may be awaited later, and a job's first calls are not its loop's.
  const size_t spare = left_pending.empty()
                           ? 0
                           : std::min(left_pending.size() / 4, left_pending.front() + left_pending.back());
  if (!has_ddp && carried <= spare && count + transfers <= wait_starts_ns.size() + spare)
    result.assign(count, true);
  return result;
}

HeardWaits::HeardWaits(const Tables& tables) : tables_(tables) {
  if (tables.has_device() || tables.collectives.empty()) return;
  Column<StringId, uint8_t> by_name;
  bool has_waits = false;
  for (const StringId id : tables.strings.ids()) {
    const std::string_view name = tables.strings[id];
    if (is_ddps(name)) return;
    has_waits = has_waits || name == kRecordedWait;
    by_name.add(name == kRecordedWait || name.starts_with("c10d::") ? 1 : 0);
  }
  if (!has_waits) return;
  by_name_ = std::move(by_name);
  for (const Collective& row : tables.collectives) {
    if (row.scope != ScopeId::none && row.sequence != kUnknown) numbered_.push_back(row.scope);
  }
  std::ranges::sort(numbered_);
  unheard_ = unheard_time(tables, numbered_);
}

bool HeardWaits::has_all_for(ScopeId talk) const {
  const std::string_view name = tables_.strings[tables_.scopes.name[talk]];
  if (by_name_.empty() || blocks_in_its_call(name)) return false;
  if (unheard_.within_ns({tables_.scopes.start_ns[talk], tables_.scopes.end_ns[talk]}) > 0) return false;
  return name.starts_with("gloo:") ||
         (tables_.scopes.flags[talk].asynchronous && std::ranges::binary_search(numbered_, talk));
}

Coverage HeardWaits::unawaited_time() const {
  if (by_name_.empty()) return {};
  const ScopeTable& scopes = tables_.scopes;
  std::vector<ScopeId> heard, blocking;
  for (const ScopeId id : scopes_of_kind(scopes, ScopeKind::communication))
    (has_all_for(id) ? heard : blocking).push_back(id);
  for (const ScopeId id : scopes.ids()) {
    if (by_name_[scopes.name[id]] != 0) blocking.push_back(id);
  }
  Coverage time = time_of(scopes, heard);
  time.remove(time_of(scopes, blocking));
  return time;
}

}  // namespace opscope
