#include "import/nsight/event_waits.hpp"

#include "model/wait_keys.hpp"

namespace opscope::nsight {

void EventWaits::add_wait(int64_t call, const database::Row& row) {
  // Of ENUM_CUPTI_SYNC_TYPE.
  constexpr int64_t kHostWaits = 1, kStreamWaits = 2;
  const int64_t type = row.integer(2);
  if (type != kHostWaits && type != kStreamWaits) return;
  waits_.push_back(
      {call, row.integer(1), type == kStreamWaits ? std::optional(row.integer(0)) : std::nullopt});
  scopes_.emplace(call, ScopeId::none);
}

void EventWaits::add_record(int64_t call, const database::Row& row) {
  streams_[{row.integer(1), call}] = row.integer(0);
  scopes_.emplace(call, ScopeId::none);
}

void EventWaits::add_call(int64_t call, ScopeId scope) {
  if (streams_.empty()) return;
  if (const auto found = scopes_.find(call); found != scopes_.end()) found->second = scope;
}

void EventWaits::add_arguments(TablesBuilder& builder) const {
  for (const Wait& wait : waits_) {
    // An event may be recorded again and again. A wait is for the last time before it.
    auto record = streams_.lower_bound({wait.event, wait.call});
    if (record == streams_.begin() || (--record)->first.first != wait.event) continue;
    const ScopeId scope = scopes_.at(wait.call), recorder = scopes_.at(record->first.second);
    if (scope == ScopeId::none || recorder == ScopeId::none) continue;
    const auto put = [&](std::string_view key, int64_t value) {
      builder.tables().arguments.push_back({.scope = scope, .key = builder.intern(key), .integer = value});
    };
    const ScopeTable& scopes = builder.tables().scopes;
    if (wait.stream) put(kWaitingStreamKey, *wait.stream);
    put(kAwaitedStreamKey, record->second);
    put(kEventAgeKey, scopes.start_ns[scope] - scopes.start_ns[recorder]);
  }
}

}  // namespace opscope::nsight
