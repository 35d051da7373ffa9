#include "recorder/devices/devices.hpp"

#include <map>

#include "recorder/devices/device_poller.hpp"
#include "recorder/failure.hpp"
#include "recorder/write/this_thread.hpp"

namespace opscope::recorder {

constinit std::atomic<uint64_t> device_states[kDeviceLimit];

namespace {

using format::RecordType;

struct Backend {
  std::string name;
  Retirable<opscope_backend> functions;
  bool retired = false;
};

struct Device {
  format::DeviceRecord record;
  void* handle;
  std::optional<format::ClockReading> last_clock;
  bool rests = false;
};

// Only the holder of the turn adds or removes entries.
struct Devices {
  std::map<uint32_t, Backend> backends;
  std::map<int32_t, Device> open;
  std::array<DeviceSet, 2> wanted;
  uint32_t backends_added = 0;
  format::DeviceOpening openings = 0;
  bool may_rest = false;
};

Devices& devices() {
  static auto* const only = new Devices;
  return *only;
}

Backend& backend_numbered(uint32_t backend) {
  const auto found = devices().backends.find(backend);
  if (found == devices().backends.end()) {
    throw Failure(OPSCOPE_ERROR_NOT_FOUND, "no back end has this id; it comes from opscope_add_backend");
  }
  return found->second;
}

Device& device_numbered(int32_t device) {
  const auto found = devices().open.find(device);
  if (found == devices().open.end()) refuse_unknown_device(device);
  return found->second;
}

Backend& backend_behind(int32_t device) { return backend_numbered(device_numbered(device).record.backend); }

bool is_among(const Backend& backend, Retiring which) {
  return which == Retiring::all || (backend.functions->flags & OPSCOPE_BACKEND_PERMANENT) == 0;
}

void set_flags(int32_t device, uint32_t flags) {
  device_states[device] = uint64_t{device_numbered(device).record.opening} << 32 | flags;
}

uint32_t wanted_flags(StateLock& lock, int32_t device) {
  const auto wants = [&](Audience audience) {
    return devices().wanted[static_cast<size_t>(audience)][device];
  };
  const bool to_file = wants(Audience::file) && session_is_open(lock);
  const bool tasks = to_file && session_settings(lock)->is_on("tasks");
  return (to_file ? DeviceState::kToFile : 0) | (tasks ? DeviceState::kTasksToFile : 0) |
         (wants(Audience::subscribers) ? DeviceState::kToSubscribers : 0);
}

// Calls the back end's start or stop, and gives why it failed, or nothing.
std::string ask(Turn& turn, int32_t device, const char* verb, decltype(&opscope_backend::start) member) {
  const Backend& backend = backend_behind(device);
  const std::shared_ptr<const opscope_backend> functions = backend.functions.share();
  if (backend.retired || (*functions).*member == nullptr) return {};
  return turn.call_out([&] {
    const char* const why = ((*functions).*member)(functions->user, device);
    return why == nullptr ? std::string()
                          : concat("the back end '", backend.name, "' cannot ", verb, " device ",
                                   std::to_string(device), ": ", why);
  });
}

void follow_rest(Turn& turn, int32_t device) {
  const uint32_t flags = device_state(device).flags;
  const bool rests = devices().may_rest && flags != 0 && (flags & DeviceState::kToSubscribers) == 0;
  const Backend& backend = backend_behind(device);
  const std::shared_ptr<const opscope_backend> functions = backend.functions.share();
  if (std::exchange(device_numbered(device).rests, rests) == rests || backend.retired ||
      functions->rest == nullptr)
    return;
  turn.call_out([&] { functions->rest(functions->user, device, rests ? 1 : 0); });
}

std::string stop_device(Turn& turn, int32_t device) {
  read_device_clock(turn, device);
  std::string fault = ask(turn, device, "stop", &opscope_backend::stop);
  set_flags(device, 0);
  follow_rest(turn, device);
  return fault;
}

void forget_device(StateLock& lock, int32_t device) {
  const format::DeviceOpening opening = device_numbered(device).record.opening;
  device_states[device] = 0;
  devices().open.erase(device);
  withdraw(lock, {RecordType::device, opening});
  withdraw(lock, {RecordType::device_clock, opening});
}

std::string start_device(Turn& turn, int32_t device) {
  set_flags(device, wanted_flags(turn, device));
  follow_rest(turn, device);
  // Before the start too, so that no task reaches a subscriber ahead of the first reading.
  read_device_clock(turn, device);
  std::string fault = ask(turn, device, "start", &opscope_backend::start);
  if (!fault.empty()) set_flags(device, 0);
  return fault;
}

}  // namespace

void refuse_unknown_device(int32_t device) {
  throw Failure(OPSCOPE_ERROR_NOT_FOUND, concat("device ", std::to_string(device), " is not open"));
}

uint32_t add_backend(Turn& /*turn*/, const opscope_backend& backend) {
  const std::string name(text_or_empty(backend.name));
  if (name.empty()) refuse_argument("the back end has no name");
  for (const auto& [id, known] : devices().backends) {
    if (known.name == name && !known.retired) {
      throw Failure(OPSCOPE_ERROR_ALREADY_EXISTS, "there is a back end named '" + name + "' already");
    }
  }
  devices().backends.emplace(++devices().backends_added, Backend{name, Retirable(backend)});
  return devices().backends_added;
}

Retirable<opscope_backend> remove_backend(Turn& /*turn*/, uint32_t backend) {
  Retirable<opscope_backend> functions = std::move(backend_numbered(backend).functions);
  devices().backends.erase(backend);
  return functions;
}

std::vector<int32_t> open_devices(StateLock& /*lock*/, std::optional<uint32_t> of_backend) {
  std::vector<int32_t> numbers;
  for (const auto& [number, device] : devices().open) {
    if (!of_backend || device.record.backend == of_backend) numbers.push_back(number);
  }
  return numbers;
}

const opscope_backend& backend_functions(StateLock& /*lock*/, uint32_t backend) {
  return *backend_numbered(backend).functions.share();
}

int32_t open_device(Turn& turn, const opscope_device& device) {
  const std::string name = backend_numbered(device.backend.id).name;
  if (backend_numbered(device.backend.id).retired) {
    throw Failure(OPSCOPE_ERROR_NOT_FOUND,
                  "the back end '" + name + "' is a parent process's, or the process is exiting");
  }
  int32_t number = device.number;
  if (number == OPSCOPE_NEXT_DEVICE) {
    for (number = 0; devices().open.contains(number);) ++number;
    if (number == OPSCOPE_DEVICE_LIMIT) throw Failure(OPSCOPE_ERROR_LIMIT, "256 devices are open already");
  }
  if (number < 0 || number >= OPSCOPE_DEVICE_LIMIT) {
    refuse_argument(
        concat("device ", std::to_string(number), " is not from 0 to 255, or OPSCOPE_NEXT_DEVICE"));
  }
  if (devices().open.contains(number)) {
    throw Failure(OPSCOPE_ERROR_ALREADY_EXISTS,
                  concat("device ", std::to_string(number), " is open already"));
  }
  const format::DeviceRecord record{++devices().openings, number, device.backend.id, device.ticks_per_second,
                                    device.name != nullptr ? std::string(device.name).substr(0, 1024) : name};
  devices().open.emplace(number, Device{record, device.handle});
  std::string payload;
  append_record(payload, record);
  stand(turn, {RecordType::device, record.opening}, std::move(payload));
  set_flags(number, 0);
  return number;
}

std::string close_device(Turn& turn, int32_t device) {
  std::string fault = device_state(device).flags != 0 ? stop_device(turn, device) : "";
  forget_device(turn, device);
  return fault;
}

int32_t find_device(StateLock& /*lock*/, void* handle) {
  for (const auto& [number, device] : devices().open) {
    if (handle != nullptr && device.handle == handle) return number;
  }
  throw Failure(OPSCOPE_ERROR_NOT_FOUND, "no open device has this handle");
}

const format::DeviceRecord& device_record(StateLock& /*lock*/, int32_t device) {
  return device_numbered(device).record;
}

std::shared_ptr<const opscope_backend> backend_of(StateLock& /*lock*/, int32_t device) {
  return backend_behind(device).functions.share();
}

std::string want_devices(Turn& turn, Audience audience, const DeviceSet& wanted, const DeviceSet& asked) {
  DeviceSet& current = devices().wanted[static_cast<size_t>(audience)];
  const DeviceSet before = std::exchange(current, wanted);
  const auto runs = [](int32_t device) { return device_state(device).flags != 0; };
  std::string failure;
  for (const int32_t device : open_devices(turn)) {
    if (!asked[device] || runs(device) || wanted_flags(turn, device) == 0 || backend_behind(device).retired)
      continue;
    failure = start_device(turn, device);
    if (failure.empty()) continue;
    current = before;
    break;
  }
  std::string fault;
  for (const int32_t device : open_devices(turn)) {
    const uint32_t flags = wanted_flags(turn, device);
    if (!runs(device) || flags == device_state(device).flags) continue;
    if (flags == 0) {
      const std::string why = stop_device(turn, device);
      if (fault.empty()) fault = why;
      continue;
    }
    // What has run so far belongs to the audience so far.
    flush_device(turn, device);
    if (runs(device)) set_flags(device, flags);
    follow_rest(turn, device);
    read_device_clock(turn, device);
  }
  if (!failure.empty()) throw Failure(OPSCOPE_ERROR_BACKEND, failure);
  poll_devices_while_they_run(turn);
  return fault;
}

void start_if_wanted(Turn& turn, int32_t device) {
  if (wanted_flags(turn, device) == 0 || device_state(device).flags != 0 || backend_behind(device).retired)
    return;
  if (const std::string fault = start_device(turn, device); !fault.empty()) warn(fault);
  poll_devices_while_they_run(turn);
}

bool devices_want_rest(Turn& turn) {
  bool wants = false;
  for (const int32_t device : open_devices(turn)) {
    if (device_state(device).flags == 0) continue;
    const Backend& backend = backend_behind(device);
    const std::shared_ptr<const opscope_backend> functions = backend.functions.share();
    if (backend.retired || functions->wants_rest == nullptr) return false;
    turn.call_out([&] { wants = functions->wants_rest(functions->user, device) != 0; });
    if (!wants) break;
  }
  return wants;
}

void rest_devices(Turn& turn, bool resting) {
  devices().may_rest = resting;
  for (const int32_t device : open_devices(turn)) follow_rest(turn, device);
}

void flush_device(Turn& turn, int32_t device) {
  const std::shared_ptr<const opscope_backend> functions = backend_of(turn, device);
  if (functions->flush == nullptr || device_state(device).flags == 0) return;
  turn.call_out([&] { functions->flush(functions->user, device); });
}

// The wait is outside the turn, so that devices go on being flushed during it.
void synchronize_devices() {
  std::vector<std::pair<int32_t, std::shared_ptr<const opscope_backend>>> waits;
  {
    Turn turn;
    for (const int32_t device : open_devices(turn)) {
      if (!backend_behind(device).retired) waits.emplace_back(device, backend_of(turn, device));
    }
  }
  std::string failure;
  for (const auto& [device, functions] : std::exchange(waits, {})) {
    const FlagGuard in_callback(own_writer().caller().in_free_callback);
    const char* const why =
        functions->synchronize != nullptr ? functions->synchronize(functions->user, device) : nullptr;
    if (why != nullptr && failure.empty())
      failure = concat("cannot synchronize device ", std::to_string(device), ": ", why);
  }
  Turn turn;
  for (const int32_t device : open_devices(turn)) flush_device(turn, device);
  if (!failure.empty()) throw Failure(OPSCOPE_ERROR_BACKEND, failure);
}

void note_clock(StateLock& lock, const format::ClockReading& reading, int32_t device) {
  device_numbered(device).last_clock = reading;
  std::string payload;
  append_filled(payload, RecordType::device_clock, [&](auto& out) { write(out, reading); });
  stand(lock, {RecordType::device_clock, reading.opening}, std::move(payload));
}

std::optional<format::ClockReading> last_clock(StateLock& /*lock*/, int32_t device) {
  return device_numbered(device).last_clock;
}

void stop_for_exit(Turn& turn, Retiring which) {
  for (const int32_t device : open_devices(turn)) {
    if (device_state(device).flags != 0 && is_among(backend_behind(device), which)) stop_device(turn, device);
  }
}

void retire_backends(StateLock& lock, Retiring which) {
  for (const int32_t device : open_devices(lock)) {
    if (is_among(backend_behind(device), which)) set_flags(device, 0);
  }
  for (auto& [id, backend] : devices().backends) backend.retired |= is_among(backend, which);
}

void forget_backends(StateLock& lock) {
  for (const int32_t device : open_devices(lock)) forget_device(lock, device);
  devices().wanted[static_cast<size_t>(Audience::subscribers)].reset();
  // Threads of the parent may have been using the old functions, and would be waited for in vain.
  for (auto& [id, backend] : devices().backends) {
    backend.functions = Retirable(*backend.functions.share());
    backend.retired = true;
  }
}

}  // namespace opscope::recorder
