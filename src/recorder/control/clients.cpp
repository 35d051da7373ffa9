#include "recorder/control/clients.hpp"

#include <algorithm>
#include <map>

#include "base/kind.hpp"
#include "base/process.hpp"
#include "format/device_records.hpp"
#include "format/directory.hpp"
#include "recorder/control/options.hpp"
#include "recorder/control/remote_control.hpp"
#include "recorder/control/session.hpp"
#include "recorder/devices/devices.hpp"
#include "recorder/failure.hpp"
#include "recorder/write/nvtx.hpp"

namespace opscope::recorder {

constinit std::atomic<bool> has_turned_light = false;

namespace {

static_assert(static_cast<int>(ScopeKind::python) == OPSCOPE_KIND_PYTHON);
constexpr uint64_t kEveryKind = (uint64_t{1} << OPSCOPE_KIND_LIMIT) - 1;

struct Choice {
  uint64_t kinds = 0;
  DeviceSet devices;
};

struct Client {
  Settings settings;
  std::array<int64_t, OPSCOPE_KIND_LIMIT> kind_starts{};
  std::array<int64_t, kDeviceLimit> device_starts{};
  int64_t starts_by_options = 0;

  void count(const Choice& choice, bool by_options, int64_t change) {
    for (size_t kind = 0; kind < kind_starts.size(); ++kind)
      kind_starts[kind] += choice.kinds >> kind & 1 ? change : 0;
    for (size_t device = 0; device < kDeviceLimit; ++device)
      device_starts[device] += choice.devices[device] ? change : 0;
    starts_by_options = std::max<int64_t>(starts_by_options + (by_options ? change : 0), 0);
  }

  void add_started(Choice& started) const {
    for (size_t kind = 0; kind < kind_starts.size(); ++kind)
      started.kinds |= uint64_t{kind_starts[kind] > 0} << kind;
    for (size_t device = 0; device < kDeviceLimit; ++device) {
      if (device_starts[device] > 0) started.devices.set(device);
    }
  }
};

struct Clients {
  std::map<uint64_t, Client> live;  // only the holder of the turn adds or removes one
  uint64_t made = 0;
  bool by_environment = false;
  bool cuda_profiler_is_on = false;
  std::vector<std::string> registered_kinds;
  Choice forced_on, forced_off;
  std::atomic<Gate> gate = Gate::open;
  bool has_been_light = false;
  // Of the rest that goes on, if it is this recording's.
  int64_t resting_since_ns = 0;
  uint64_t resting_generation = 0;
};

Clients& clients() {
  static auto* const only = new Clients;
  return *only;
}

std::string_view name_of_kind(size_t kind) {
  if (kind < kKindNames.size()) return kKindNames[kind];
  const size_t at = kind - kFirstRegisteredKind;
  return at < clients().registered_kinds.size() ? std::string_view(clients().registered_kinds[at]) : "";
}

Client& client_behind(opscope_client client, const char* command) {
  const auto found = clients().live.find(client.id);
  if (found != clients().live.end()) return found->second;
  throw Failure(OPSCOPE_ERROR_NOT_INITIALIZED,
                concat(command, " was called before opscope_init, or after opscope_finalize"));
}

Choice choice_of(const Settings& settings) {
  Choice choice{.devices = settings.devices()};
  for (size_t kind = 0; kind < OPSCOPE_KIND_LIMIT; ++kind) {
    choice.kinds |= uint64_t{settings.selects_kind(name_of_kind(kind))} << kind;
  }
  return choice;
}

Choice choice_of(const opscope_selection* given, bool must_be_open) {
  const opscope_selection& selection = OPSCOPE_SIZED(given, opscope_selection, device_count);
  Choice choice{selection.kinds & kEveryKind};
  if (selection.device_count == OPSCOPE_ALL_DEVICES) return {choice.kinds, ~choice.devices};
  if (selection.device_count > 0) required(selection.devices, "devices");
  for (size_t at = 0; at < selection.device_count; ++at) {
    const int32_t device = selection.devices[at];
    if (device < 0 || device >= OPSCOPE_DEVICE_LIMIT) refuse_unknown_device(device);
    if (must_be_open && device_state(device).opening == 0) refuse_unknown_device(device);
    if (choice.devices[device])
      refuse_argument(concat("the selection has device ", std::to_string(device), " twice"));
    choice.devices.set(device);
  }
  return choice;
}

Choice all_started() {
  Choice started;
  for (const auto& [id, client] : clients().live) client.add_started(started);
  const auto& [on, off] = std::tie(clients().forced_on, clients().forced_off);
  if (clients().live.empty()) return {};
  return {(started.kinds | on.kinds) & ~off.kinds, (started.devices | on.devices) & ~off.devices};
}

void enable_started_kinds(StateLock& lock) {
  if (!session_is_open(lock)) return;
  const Choice started = all_started();
  const bool is_started = started.kinds != 0 || started.devices.any();
  uint64_t kinds = started.kinds | (is_started ? kRecordingBit : 0);
  if (is_light(clients().gate)) {
    kinds &= ~uint64_t{1 << OPSCOPE_KIND_OP | 1 << OPSCOPE_KIND_MODULE};
    if (!session_settings(lock)->has_light_tasks()) kinds &= ~uint64_t{1 << OPSCOPE_KIND_RUNTIME};
  }
  set_recorded(lock, clients().gate == Gate::closed ? 0 : kinds, is_started);
}

// Calls `hear` with the notice of a start or a stop.
template <typename Hear>
void with_notice(uint32_t type, uint64_t client, const Choice& choice, Hear hear) {
  std::vector<int32_t> numbers;
  for (int32_t device = 0; device < OPSCOPE_DEVICE_LIMIT && !choice.devices.all(); ++device) {
    if (choice.devices[device]) numbers.push_back(device);
  }
  const opscope_selection selection{
      sizeof selection, choice.kinds == kEveryKind ? OPSCOPE_ALL_KINDS : choice.kinds, numbers.data(),
      choice.devices.all() ? OPSCOPE_ALL_DEVICES : numbers.size()};
  opscope_notice notice = make_notice(type);
  notice.client = {client};
  notice.selection = &selection;
  hear(notice);
}

opscope_notice notice_of(uint32_t type, uint64_t client) {
  opscope_notice notice = make_notice(type);
  notice.client = {client};
  return notice;
}

void follow_with_cuda_profiler(Turn& turn) {
  const bool on = keeps_events() && session_settings(turn)->is_on("nvtx");
  if (std::exchange(clients().cuda_profiler_is_on, on) != on)
    turn.call_out([on] { nvtx::switch_cuda_profiler(on); });
}

// Devices stop first, so that what they report as they do is kept.
std::string apply_stop(Turn& turn, uint64_t client, const Choice& choice) {
  std::string fault = want_devices(turn, Audience::file, all_started().devices, {});
  enable_started_kinds(turn);
  follow_with_cuda_profiler(turn);
  with_notice(OPSCOPE_NOTICE_STOP, client, choice,
              [&](const opscope_notice& notice) { tell_all(turn, notice); });
  return fault;
}

// These describe the runtime and not the files, so they count whichever client gives them.
void adopt_options(StateLock& lock, const Settings& given) {
  const Settings defaults;
  for (const std::string_view key : {"forward_point", "backward_point", "task_counters", "device_cpu"}) {
    const std::string in_force(session_settings(lock)->get(key));
    if (given.get(key) == defaults.get(key) || given.get(key) == in_force) continue;
    if (in_force == defaults.get(key)) {
      change_option(lock, key, given.get(key));
    } else {
      warn(concat(key, " is '", in_force, "' already, so '", given.get(key), "' is not used"));
    }
  }
}

// No step tells the reader of this time.
void mark_rest(StateLock& lock, bool rests) {
  Clients& state = clients();
  if ((state.resting_generation == current_generation) == rests) return;
  const int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
  state.resting_generation = rests ? current_generation.load() : 0;
  if (rests) state.resting_since_ns = now_ns;
  std::string payload;
  append_record(payload, format::GapRecord{state.resting_since_ns, rests ? 0 : now_ns,
                                           std::string(format::kLightCause)});
  define(lock, payload);
}

opscope_client add_client(Turn& turn, Settings settings, bool by_environment) {
  if (!session_is_open(turn)) {
    if (settings.output().empty())
      refuse_argument("no directory for the trace; set `output` or OPSCOPE_OUTPUT");
    if (settings.job_id().empty()) run_apart([&] { settings.set("job_id", default_job_id()); });
    if (settings.is_on("nvtx") && !nvtx::is_built())
      warn("nvtx: this opscope was built without the CUDA toolkit's NVTX headers");
    // Under `opscope run`, that has done it, and requests hold for as long as it lasts.
    if (environment("OPSCOPE_RUN").empty() &&
        access(concat(settings.output(), "/", format::kControlFile).c_str(), F_OK) == 0) {
      run_apart([&] {
        format::forget_requests_on_restart(settings.output(), settings.job_id(), format::Patience::none);
      });
    }
    forget_requests(turn);
    // A paused process must listen for `opscope ctl` before it has any event.
    const bool is_paused = settings.is_on("paused");
    has_turned_light = clients().has_been_light = false;
    clients().gate = StepPolicy::first_gate(settings);
    open_session(turn, settings, by_environment && !is_paused ? Opening::lazily : Opening::now);
    clients().by_environment = by_environment;
    clients().forced_on = {};
    clients().forced_off = is_paused ? Choice{kEveryKind, ~DeviceSet()} : Choice{};
    set_gate(turn, clients().gate);
  }
  const std::string output = session_settings(turn)->output();
  if (!clients().by_environment && !settings.output().empty() && settings.output() != output) {
    throw Failure(OPSCOPE_ERROR_OUTPUT,
                  "another client is recording this process into " + output + "; give that output, or none");
  }
  adopt_options(turn, settings);
  clients().live.emplace(++clients().made, Client{std::move(settings)});
  return {clients().made};
}

}  // namespace

void init_client(Turn& turn, const opscope_options* options, opscope_client& client) {
  if (clients().live.contains(client.id)) {
    throw Failure(OPSCOPE_ERROR_ALREADY_INITIALIZED,
                  "opscope_init was called twice; call opscope_finalize first");
  }
  client = add_client(turn, settings_from(options), false);
  tell_all(turn, notice_of(OPSCOPE_NOTICE_INIT, client.id));
}

void start_client(Turn& turn, opscope_client client, const opscope_selection* selection) {
  Client& starts = client_behind(client, "opscope_start");
  const bool by_options = selection == nullptr;
  const Choice choice = by_options ? choice_of(starts.settings) : choice_of(selection, true);
  starts.count(choice, by_options, 1);
  enable_started_kinds(turn);
  try {
    want_devices(turn, Audience::file, all_started().devices, choice.devices);
  } catch (...) {
    // A back end may have registered a kind meanwhile.
    starts.count(by_options ? choice_of(starts.settings) : choice, by_options, -1);
    enable_started_kinds(turn);
    throw;
  }
  follow_with_cuda_profiler(turn);
  with_notice(OPSCOPE_NOTICE_START, client.id, choice,
              [&](const opscope_notice& notice) { tell_all(turn, notice); });
}

void stop_client(Turn& turn, opscope_client client, const opscope_selection* selection) {
  Client& starts = client_behind(client, "opscope_stop");
  const Choice choice = selection == nullptr ? choice_of(starts.settings) : choice_of(selection, false);
  Choice started;
  starts.add_started(started);
  if ((choice.kinds & ~started.kinds) != 0 || (choice.devices & ~started.devices).any()) {
    throw Failure(
        OPSCOPE_ERROR_NOT_STARTED,
        concat("opscope_stop was given ", (choice.kinds & ~started.kinds) != 0 ? "a kind" : "a device",
               " that this client has not started"));
  }
  starts.count(choice, selection == nullptr, -1);
  const std::string fault = apply_stop(turn, client.id, choice);
  if (!fault.empty()) throw Failure(OPSCOPE_ERROR_BACKEND, fault);
}

void finalize_client(Turn& turn, opscope_client& client) {
  Choice started;
  client_behind(client, "opscope_finalize").add_started(started);
  const uint64_t id = std::exchange(client.id, 0);
  clients().live.erase(id);
  const std::string fault = started.kinds != 0 || started.devices.any() ? apply_stop(turn, id, started) : "";
  tell_all(turn, notice_of(OPSCOPE_NOTICE_FINALIZE, id));
  const std::string unwritten = clients().live.empty() ? close_session(turn) : "";
  if (!unwritten.empty()) throw Failure(OPSCOPE_ERROR_OUTPUT, unwritten);
  if (!fault.empty()) throw Failure(OPSCOPE_ERROR_BACKEND, fault);
}

void start_environment_client(Turn& turn) {
  Settings settings = settings_from(nullptr);
  if (!settings.output().empty()) start_client(turn, add_client(turn, std::move(settings), true), nullptr);
}

void overrule_clients(Turn& turn, bool on, std::string_view kinds, std::string_view devices) {
  Choice named{kEveryKind, ~DeviceSet()};
  const bool names_some = !kinds.empty() || !devices.empty();
  if (names_some) {
    Settings lists;
    lists.set("kinds", kinds.empty() ? "none" : kinds);
    lists.set("devices", devices.empty() ? "none" : devices);
    named = choice_of(lists);
  }
  const auto change = [&](Choice& choice, bool adds) {
    choice = adds ? Choice{choice.kinds | named.kinds, choice.devices | named.devices}
                  : Choice{choice.kinds & ~named.kinds, choice.devices & ~named.devices};
  };
  change(clients().forced_on, on && names_some);
  change(clients().forced_off, !on);
  if (on) enable_started_kinds(turn);
  const DeviceSet wanted = all_started().devices;
  const std::string fault = want_devices(turn, Audience::file, wanted, wanted);
  enable_started_kinds(turn);
  follow_with_cuda_profiler(turn);
  if (!fault.empty()) warn(fault);
}

void set_gate(Turn& turn, Gate gate) {
  if (!session_is_open(turn)) return;
  // Once for a recording, as a reader takes all its light steps to be alike.
  if (is_light(gate) && !std::exchange(clients().has_been_light, true) &&
      session_settings(turn)->get("light_tasks").empty() && devices_want_rest(turn))
    change_option(turn, "light_tasks", "off");
  if (gate == Gate::resting) mark_rest(turn, true);
  clients().gate = gate;
  enable_started_kinds(turn);
  follow_with_cuda_profiler(turn);
  rest_devices(turn, gate == Gate::closed || (is_light(gate) && !session_settings(turn)->has_light_tasks()));
  if (gate != Gate::resting) mark_rest(turn, false);
}

Gate current_gate() { return clients().gate; }

void replay_clients(Turn& turn, const Listener& listener) {
  for (const auto& [id, client] : clients().live) {
    tell(turn, listener, notice_of(OPSCOPE_NOTICE_INIT, id));
    // A start for each layer of counts, so that the stops to come balance them.
    for (Client left = client;;) {
      Choice started;
      left.add_started(started);
      if (started.kinds == 0 && started.devices.none()) break;
      with_notice(OPSCOPE_NOTICE_START, id, started,
                  [&](const opscope_notice& notice) { tell(turn, listener, notice); });
      left.count(started, false, -1);
    }
  }
}

opscope_kind register_kind(StateLock& lock, std::string_view name) {
  if (!is_kind_name(name) || name == "all" || name == "none") {
    refuse_argument(concat("'", name, "' is no name for a kind; give 1 to 63 of a-z, 0-9, _ and ."));
  }
  for (opscope_kind kind = 0; kind < OPSCOPE_KIND_LIMIT; ++kind) {
    if (name_of_kind(kind) == name) return kind;
  }
  const auto kind = static_cast<opscope_kind>(kFirstRegisteredKind + clients().registered_kinds.size());
  if (kind == OPSCOPE_KIND_LIMIT) throw Failure(OPSCOPE_ERROR_LIMIT, "46 kinds have been registered already");
  clients().registered_kinds.emplace_back(name);
  std::string payload;
  append_filled(payload, format::RecordType::kind, [&](auto& out) { out.number(kind).text(name); });
  stand(lock, {format::RecordType::kind, kind}, std::move(payload));
  // Options that name the kind could not be followed until now.
  for (auto& [id, client] : clients().live) {
    const int change = int{client.settings.selects_kind(name)} - int{client.settings.selects_kind("")};
    client.kind_starts[kind] =
        std::max<int64_t>(client.kind_starts[kind] + change * client.starts_by_options, 0);
  }
  enable_started_kinds(lock);
  return kind;
}

}  // namespace opscope::recorder
