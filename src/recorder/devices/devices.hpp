#pragma once

#include <opscope/backend.h>

#include <array>
#include <atomic>
#include <bitset>
#include <vector>

#include "base/settings.hpp"
#include "format/device_records.hpp"
#include "recorder/locks.hpp"

// Back ends and their devices, and which of those run. Whatever here can fail throws Failure.
namespace opscope::recorder {

using DeviceSet = std::bitset<kDeviceLimit>;
static_assert(kDeviceLimit == OPSCOPE_DEVICE_LIMIT);

// All that a report needs to know of its device, in one word that it reads without a lock.
struct DeviceState {
  static constexpr uint32_t kToFile = 1;
  static constexpr uint32_t kToSubscribers = 2;
  static constexpr uint32_t kTasksToFile = 4;

  format::DeviceOpening opening;  // 0 while it is closed
  uint32_t flags;                 // 0 unless it runs
};
extern std::atomic<uint64_t> device_states[kDeviceLimit];

inline DeviceState device_state(int32_t device) {
  const uint64_t word = static_cast<uint32_t>(device) < kDeviceLimit ? device_states[device].load() : 0;
  return {static_cast<uint32_t>(word >> 32), static_cast<uint32_t>(word)};
}

[[noreturn]] void refuse_unknown_device(int32_t device);

uint32_t add_backend(Turn& turn, const opscope_backend& backend);
// Its devices must be closed. Gives its functions, which the caller waits for.
Retirable<opscope_backend> remove_backend(Turn& turn, uint32_t backend);
std::vector<int32_t> open_devices(StateLock& lock, std::optional<uint32_t> of_backend = {});
const opscope_backend& backend_functions(StateLock& lock, uint32_t backend);

// The device does not run yet.
int32_t open_device(Turn& turn, const opscope_device& device);
// Stops it if it runs. Gives what went wrong in that, or nothing.
std::string close_device(Turn& turn, int32_t device);
int32_t find_device(StateLock& lock, void* handle);
const format::DeviceRecord& device_record(StateLock& lock, int32_t device);
std::shared_ptr<const opscope_backend> backend_of(StateLock& lock, int32_t device);

// Who wants tasks.
enum class Audience : uint8_t { file, subscribers };

// Makes `wanted` the audience's devices. Of those that do not run, it starts the ones in `asked`; if one
// fails, all is put back as it was. Gives what went wrong in stopping devices, or nothing.
std::string want_devices(Turn& turn, Audience audience, const DeviceSet& wanted, const DeviceSet& asked);
// For a device that has just been opened.
void start_if_wanted(Turn& turn, int32_t device);

// Between the steps whose tasks are wanted. A device that has a subscriber never rests.
void rest_devices(Turn& turn, bool resting);
// Whether there are started devices, and all their back ends say so.
bool devices_want_rest(Turn& turn);

void flush_device(Turn& turn, int32_t device);
// It takes the turn itself.
void synchronize_devices();

// Keeps the reading for later recordings and subscribers. The caller records it.
void note_clock(StateLock& lock, const format::ClockReading& reading, int32_t device);
std::optional<format::ClockReading> last_clock(StateLock& lock, int32_t device);

// At exit. A back end that has retired is never called again.
enum class Retiring : bool { all_but_permanent, all };
void stop_for_exit(Turn& turn, Retiring which);
void retire_backends(StateLock& lock, Retiring which);
// In a forked child.
void forget_backends(StateLock& lock);

}  // namespace opscope::recorder
