#include "recorder/control/lifetime.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <filesystem>
#include <set>

#include "recorder/control/clients.hpp"
#include "recorder/control/options.hpp"
#include "recorder/control/remote_control.hpp"
#include "recorder/devices/device_poller.hpp"
#include "recorder/devices/devices.hpp"
#include "recorder/devices/graphs.hpp"
#include "recorder/devices/reporters.hpp"
#include "recorder/live/live_feed.hpp"
#include "recorder/live/subscriptions.hpp"
#include "recorder/steps/stream_steps.hpp"
#include "recorder/write/this_thread.hpp"

namespace opscope::recorder {
namespace {

constexpr int kMostExitHandlers = 4096;

std::atomic<bool> has_callbacks = false;
std::atomic<bool> has_backends = false;
std::atomic<bool> exit_found_turn_taken = false;

// Under the state lock.
std::set<void*>& loaded_libraries() {
  static auto* const loaded = new std::set<void*>;
  return *loaded;
}

// Only its holder touches it. It is never destroyed, as threads may fork while the process exits.
std::optional<StateLock>& fork_lock() {
  static auto* const held = new std::optional<StateLock>;
  return *held;
}

void before_fork() {
  StateLock lock;
  lock_session_for_fork();
  fork_lock().emplace(std::move(lock));
}

StateLock take_fork_lock() {
  unlock_session_after_fork();
  StateLock lock = std::move(*fork_lock());
  fork_lock().reset();
  return lock;
}

void after_fork_in_parent() { take_fork_lock(); }

void after_fork_in_child() {
  const HostGuard guard;
  StateLock lock = take_fork_lock();
  Turn::forget_owner();
  leave_session_to_parent();
  forget_subscriptions(lock);
  for (const int32_t device : open_devices(lock)) {
    unload_graphs_of(lock, device);
    forget_stream_steps(lock, device);
  }
  forget_backends(lock);
  loaded_libraries().clear();
  forget_poller(lock);
  forget_control_thread();
  forget_captures(lock);
  silence_listeners(lock, Whose::backends);
  silence_reporters(lock);
}

// A command on another thread may be stuck in a back end. It is waited for once, and after that the back ends
// retire without being stopped.
template <typename Then>
void retire(Retiring which, Then then) {
  if (!exit_found_turn_taken) {
    Turn turn(Turn::Entry::briefly);
    if (turn.held()) {
      stop_for_exit(turn, which);
      retire_backends(turn, which);
      return then(turn);
    }
  }
  exit_found_turn_taken = true;
  if (StateLock lock(std::try_to_lock); lock.held()) {
    retire_backends(lock, which);
    then(lock);
  }
}

void silence_callbacks() {
  if (!has_callbacks.exchange(false)) return;
  silence_kind_watchers();
  attempt([] {
    retire(Retiring::all_but_permanent, [](StateLock& lock) {
      silence_listeners(lock, Whose::everyones);
      silence_reporters(lock);
      for (const auto& subscriber : end_subscriptions(lock)) {
        if (!subscriber->is_calling_thread())
          lock.call_out([&] { subscriber->close(Subscriber::Patience::brief); });
      }
    });
  });
}

std::string shipped_backend(const std::string& name) {
  Dl_info own{};
  if (name != "cuda" || dladdr(&has_backends, &own) == 0) return name;
  return std::filesystem::path(own.dli_fname).parent_path() / "opscope/libopscope_cuda.so";
}

opscope_notice device_notice(uint32_t type, int32_t device) {
  opscope_notice notice = make_notice(type);
  notice.device = device;
  return notice;
}

std::string close_and_tell(Turn& turn, int32_t device) {
  std::string fault = close_device(turn, device);
  unload_graphs_of(turn, device);
  forget_stream_steps(turn, device);
  tell_all(turn, device_notice(OPSCOPE_NOTICE_DEVICE_RESET, device));
  return fault;
}

}  // namespace

void on_load() {
  prepare_thread_writers();
  // It is the one part that is first reached without the state lock, so a fork could catch it half made.
  live_feed();
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
  std::string backends;
  {
    Turn turn;
    start_environment_client(turn);
    if (session_is_open(turn)) backends = option_in_force(turn, "backends");
  }
  load_listed_backends(backends);
}

void on_exit() {
  silence_callbacks();
  if (has_backends) retire(Retiring::all, [](StateLock&) {});
  // exit() may have been called by a signal handler that interrupted the recorder. Then the pool stays, as
  // after a kill.
  for (int round = 0; round < 1000; ++round, usleep(1000)) {
    StateLock lock(std::try_to_lock);
    if (!lock.held() || !session_can_close()) continue;
    close_session(lock);
    return;
  }
}

void guard_callbacks_at_exit(StateLock& /*lock*/) {
  has_callbacks = true;
  static int handlers = 0;
  if (handlers < kMostExitHandlers && std::atexit(silence_callbacks) == 0) ++handlers;
  // A handler that is registered before main() begins runs too late, after shared objects' destructors. The
  // destructors of the exiting thread come before all of those.
  struct AtExit {
    ~AtExit() { silence_callbacks(); }
  };
  if (gettid() == getpid()) {
    static thread_local const AtExit on_main_thread;
  }
}

void welcome_listener(Turn& turn, const Listener& listener) {
  add_listener(turn, listener);
  guard_callbacks_at_exit(turn);
  for (const int32_t device : open_devices(turn))
    tell(turn, listener, device_notice(OPSCOPE_NOTICE_DEVICE_OPEN, device));
  replay_clients(turn, listener);
  replay_subscriptions(turn, listener);
}

void attach_backend(const opscope_backend& backend, opscope_backend_id& id) {
  refuse_in_free_callback();
  Turn turn(Turn::Entry::nested);
  id = {add_backend(turn, backend)};
  has_backends = true;
  guard_callbacks_at_exit(turn);
  if (backend.notify != nullptr) welcome_listener(turn, {backend.notify, backend.user, id.id});
}

void detach_backend(uint32_t backend) {
  refuse_in_free_callback();
  Turn turn;
  const opscope_backend functions = backend_functions(turn, backend);
  std::string fault;
  // A listener may open another on hearing of a reset.
  for (std::vector<int32_t> open; !(open = open_devices(turn, backend)).empty();) {
    const std::string why = close_and_tell(turn, open.front());
    if (fault.empty()) fault = why;
  }
  if (functions.notify != nullptr) remove_listener(turn, {functions.notify, functions.user, backend});
  Retirable<opscope_backend> removed = remove_backend(turn, backend);
  turn.call_out([&] { std::move(removed).wait_until_unused(); });
  if (!fault.empty()) throw Failure(OPSCOPE_ERROR_BACKEND, fault);
}

void load_backend(const std::string& path) {
  void* const library = dlopen(shipped_backend(path).c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr)
    throw Failure(OPSCOPE_ERROR_NOT_FOUND, concat("cannot load a back end: ", dlerror()));
  const auto start =
      reinterpret_cast<decltype(&opscope_backend_main)>(dlsym(library, "opscope_backend_main"));
  if (start == nullptr)
    throw Failure(OPSCOPE_ERROR_NOT_FOUND, path + ": it does not export opscope_backend_main");
  refuse_in_free_callback();
  Turn turn(Turn::Entry::nested);
  if (!loaded_libraries().insert(library).second) return;
  std::string& last_error = own_writer().caller().last_error;
  last_error.clear();
  if (turn.call_out(start) == OPSCOPE_OK) return;
  loaded_libraries().erase(library);
  throw Failure(OPSCOPE_ERROR_BACKEND, concat(path, ": its opscope_backend_main failed",
                                              last_error.empty() ? "" : ": ", last_error));
}

void load_listed_backends(std::string_view paths) {
  for (const std::string_view path : split(paths, ':')) {
    if (!path.empty()) load_backend(std::string(path));
  }
}

void attach_device(const opscope_device& device, int32_t* number) {
  refuse_in_free_callback();
  Turn turn(Turn::Entry::nested);
  const int32_t opened = open_device(turn, device);
  if (number != nullptr) *number = opened;
  live_feed().open(device_record(turn, opened));
  tell_all(turn, device_notice(OPSCOPE_NOTICE_DEVICE_OPEN, opened));
  start_if_wanted(turn, opened);
}

void reset_device(int32_t device) {
  refuse_in_free_callback();
  Turn turn;
  if (const std::string fault = close_and_tell(turn, device); !fault.empty())
    throw Failure(OPSCOPE_ERROR_BACKEND, fault);
}

}  // namespace opscope::recorder
