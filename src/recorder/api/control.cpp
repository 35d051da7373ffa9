// opscope/c/common.h and control.h, and the library's loading and unloading.

#include "recorder/control/clients.hpp"
#include "recorder/control/lifetime.hpp"
#include "recorder/control/options.hpp"
#include "recorder/control/session.hpp"
#include "recorder/devices/devices.hpp"
#include "recorder/write/this_thread.hpp"

using namespace opscope;
using namespace opscope::recorder;

namespace {

__attribute__((constructor)) void load_library() {
  const HostGuard guard;
  note_standard_error();
  if (attempt(on_load) != OPSCOPE_OK) warn(opscope_last_error());
}

__attribute__((destructor)) void unload_library() {
  if (attempt([] { recorder::on_exit(); }) != OPSCOPE_OK) warn(opscope_last_error());
}

template <typename Work>
opscope_status command(Work work) noexcept {
  const opscope_status status = attempt([&] {
    refuse_in_free_callback();
    Turn turn;
    work(turn);
  });
  attempt(tell_kind_watchers);
  return status;
}

}  // namespace

const char* opscope_status_name(opscope_status status) {
  static constexpr const char* kNames[] = {"OPSCOPE_OK",
                                           "OPSCOPE_ERROR_INVALID_ARGUMENT",
                                           "OPSCOPE_ERROR_ALREADY_INITIALIZED",
                                           "OPSCOPE_ERROR_NOT_INITIALIZED",
                                           "OPSCOPE_ERROR_NOT_STARTED",
                                           "OPSCOPE_ERROR_OUTPUT",
                                           "OPSCOPE_ERROR_NOT_FOUND",
                                           "OPSCOPE_ERROR_ALREADY_EXISTS",
                                           "OPSCOPE_ERROR_MISMATCH",
                                           "OPSCOPE_ERROR_BACKEND",
                                           "OPSCOPE_ERROR_IN_CALLBACK",
                                           "OPSCOPE_ERROR_LIMIT",
                                           "OPSCOPE_ERROR_INTERNAL"};
  static_assert(std::size(kNames) == OPSCOPE_ERROR_INTERNAL + 1);
  return static_cast<size_t>(status) < std::size(kNames) ? kNames[status] : "an unknown status";
}

const char* opscope_last_error() {
  return this_thread_writer != nullptr ? this_thread_writer->caller().last_error.c_str() : "";
}

const char* opscope_version() { return OPSCOPE_VERSION; }

int64_t opscope_now_ns() { return clock_ns(CLOCK_MONOTONIC); }

opscope_status opscope_register_kind(const char* name, opscope_kind* kind) {
  return attempt([&] {
    opscope_kind& into = required(kind, "kind");
    StateLock lock;
    into = register_kind(lock, text_or_empty(name));
  });
}

int opscope_is_recording_device(int32_t device) { return device_state(device).flags != 0 ? 1 : 0; }

opscope_status opscope_init(const opscope_options* options, opscope_client* client) {
  // Back ends come first, so that one that does not load leaves no client behind.
  const opscope_status status = attempt([&] {
    required(client, "client");
    if (!is_in_session()) note_standard_error();
    load_listed_backends(settings_from(options).get("backends"));
  });
  return status != OPSCOPE_OK ? status : command([&](Turn& turn) { init_client(turn, options, *client); });
}

opscope_status opscope_start(opscope_client client, const opscope_selection* selection) {
  return command([&](Turn& turn) { start_client(turn, client, selection); });
}

opscope_status opscope_stop(opscope_client client, const opscope_selection* selection) {
  return command([&](Turn& turn) { stop_client(turn, client, selection); });
}

opscope_status opscope_finalize(opscope_client* client) {
  return command([&](Turn& turn) { finalize_client(turn, required(client, "client")); });
}

opscope_status opscope_synchronize() {
  return attempt([] {
    refuse_in_free_callback();
    synchronize_devices();
  });
}

opscope_status opscope_get_option(const char* key, char* buffer, size_t size, size_t* length) {
  return attempt([&] {
    required(key, "key");
    if (size > 0) required(buffer, "buffer");
    StateLock lock;
    const std::string value = option_in_force(lock, key);
    if (size > 0) buffer[value.copy(buffer, size - 1)] = '\0';
    if (length != nullptr) *length = value.size();
  });
}

void opscope_set_rank(int32_t rank) {
  if (rank < 0) return;
  attempt([&] { set_rank(rank); });
  // A rank must show in the trace, and hear `opscope ctl`, even if it has had no event.
  if (is_in_session()) with_writer([](ThreadWriter&) {});
}

int opscope_is_light() { return is_light(current_gate()) ? 1 : 0; }

opscope_status opscope_watch_kinds(void (*changed)()) {
  return attempt([&] {
    if (changed == nullptr) refuse_argument("`changed` is null");
    StateLock lock;
    add_kind_watcher(lock, changed);
    guard_callbacks_at_exit(lock);
  });
}

opscope_status opscope_add_listener(opscope_listener listener, void* user) {
  return command([&](Turn& turn) { welcome_listener(turn, {listener, user}); });
}

opscope_status opscope_remove_listener(opscope_listener listener, void* user) {
  return command([&](Turn& turn) { remove_listener(turn, {listener, user}); });
}
