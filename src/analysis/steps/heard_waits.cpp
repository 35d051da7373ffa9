#include "analysis/steps/heard_waits.hpp"

#include "analysis/scope_time.hpp"
#include "model/scans.hpp"

namespace opscope {

HeardWaits::HeardWaits(const Tables& tables) : tables_(tables) {
  if (tables.has_device() || tables.collectives.empty()) return;
  Column<StringId, uint8_t> by_name;
  bool has_waits = false;
  for (const StringId id : tables.strings.ids()) {
    const std::string_view name = tables.strings[id];
    if (name == "DistributedDataParallel.forward" || name.find("reducer::") != std::string_view::npos) return;
    has_waits = has_waits || name == kRecordedWait;
    by_name.add(name == kRecordedWait || name.starts_with("c10d::") ? 1 : 0);
  }
  if (!has_waits) return;
  by_name_ = std::move(by_name);
  for (const Collective& row : tables.collectives) {
    if (row.scope != ScopeId::none && row.sequence != kUnknown) numbered_.push_back(row.scope);
  }
  std::ranges::sort(numbered_);
}

bool HeardWaits::has_all_for(ScopeId talk) const {
  const std::string_view name = tables_.strings[tables_.scopes.name[talk]];
  // A monitored barrier blocks in its call, which a light step lacks.
  if (by_name_.empty() || name.ends_with("barrier")) return false;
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
