#include "analysis/steps/heard_waits.hpp"

#include "analysis/scope_time.hpp"
#include "model/scans.hpp"

namespace opscope {
namespace {

std::vector<Argument> arguments_named(const Tables& tables, std::string_view key) {
  std::vector<Argument> found;
  std::ranges::copy_if(tables.arguments, std::back_inserter(found),
                       [&](const Argument& argument) { return tables.strings[argument.key] == key; });
  std::ranges::sort(found, {}, &Argument::scope);
  return found;
}

}  // namespace

std::vector<ScopeId> heard_collectives(const Tables& tables) {
  std::vector<ScopeId> heard;
  for (const Argument& argument : arguments_named(tables, "waits_recorded")) heard.push_back(argument.scope);
  return heard;
}

std::vector<RecordedWait> recorded_waits(const Tables& tables) {
  const ScopeTable& scopes = tables.scopes;
  std::vector<RecordedWait> waits;
  for (const ScopeId id : scopes_of_kind(scopes, ScopeKind::user)) {
    if (tables.strings[scopes.name[id]] == kRecordedWait)
      waits.push_back({id, {scopes.start_ns[id], scopes.end_ns[id]}});
  }
  if (waits.empty()) return waits;
  for (const Argument& polled : arguments_named(tables, "polled_ns")) {
    const auto own = std::ranges::lower_bound(waits, polled.scope, {}, &RecordedWait::scope);
    if (own != waits.end() && own->scope == polled.scope)
      own->time.start_ns =
          own->time.end_ns - std::clamp(polled.integer, own->time.length_ns(),
                                        own->time.end_ns - std::min(tables.start_ns, own->time.start_ns));
  }
  return waits;
}

HeardWaits::HeardWaits(const Tables& tables) : tables_(tables) {
  if (tables.has_device() || tables.collectives.empty()) return;
  heard_ = heard_collectives(tables);
  bool has_waits = false;
  for (const StringId id : tables.strings.ids()) {
    const std::string_view name = tables.strings[id];
    has_waits = has_waits || name == kRecordedWait;
    by_name_.add(name == kRecordedWait || name.starts_with("c10d::") ? 1 : 0);
  }
  std::vector<ScopeId> others;
  for (const Collective& row : tables.collectives) {
    if (row.scope != ScopeId::none && row.sequence != kUnknown &&
        !std::ranges::binary_search(heard_, row.scope))
      others.push_back(row.scope);
  }
  unheard_ = time_of(tables.scopes, others);
  if (heard_.empty() && !has_waits) by_name_ = {};
}

bool HeardWaits::has_all_for(ScopeId talk) const {
  const ScopeTable& scopes = tables_.scopes;
  if (by_name_.empty()) return false;
  // gloo's own scope does not say which collective it is of.
  return tables_.strings[scopes.name[talk]].starts_with("gloo:")
             ? unheard_.within_ns({scopes.start_ns[talk], scopes.end_ns[talk]}) == 0
             : std::ranges::binary_search(heard_, talk);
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
  std::vector<Interval> waits;
  for (const RecordedWait& wait : recorded_waits(tables_)) waits.push_back(wait.time);
  time.remove(Coverage(std::move(waits)));
  return time;
}

}  // namespace opscope
