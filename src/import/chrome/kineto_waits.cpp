#include "import/chrome/kineto_waits.hpp"

#include "import/text_match.hpp"
#include "model/wait_keys.hpp"

namespace opscope::chrome {

void KinetoWaits::add_call(std::string_view name, uint64_t correlation, ScopeId scope) {
  if (contains(name, "Event") || contains(name, "StreamSynchronize")) calls_[correlation] = scope;
}

void KinetoWaits::add_sync(const Event& event) {
  const auto number = [&](std::string_view key) { return event.arg(key).integer().value_or(-1); };
  const auto call = static_cast<uint64_t>(number("correlation"));
  if (event.name == "Stream Sync" && number("stream") >= 0)
    syncs_.push_back({call, 0, std::nullopt, number("stream")});
  const int64_t record = number("wait_on_cuda_event_record_corr_id");
  if (record <= 0 || number("wait_on_stream") < 0) return;
  syncs_.push_back({call, static_cast<uint64_t>(record),
                    event.name == "Stream Wait Event" ? std::optional(number("stream")) : std::nullopt,
                    number("wait_on_stream")});
}

void KinetoWaits::state_in(TablesBuilder& builder) const {
  Tables& tables = builder.tables();
  for (const Sync& sync : syncs_) {
    const auto call = calls_.find(sync.call), record = calls_.find(sync.record);
    if (call == calls_.end() || (sync.record != 0 && record == calls_.end())) continue;
    const auto put = [&](const char* key, int64_t value) {
      tables.arguments.push_back({.scope = call->second, .key = builder.intern(key), .integer = value});
    };
    if (sync.waiting_stream) put(kWaitingStreamKey, *sync.waiting_stream);
    put(kAwaitedStreamKey, sync.awaited_stream);
    if (sync.record != 0)
      put(kEventAgeKey, tables.scopes.start_ns[call->second] - tables.scopes.start_ns[record->second]);
  }
}

}  // namespace opscope::chrome
