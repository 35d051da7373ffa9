#include "recorder/devices/device_poller.hpp"

#include "base/clock.hpp"
#include "base/text.hpp"
#include "recorder/devices/devices.hpp"
#include "recorder/devices/reports.hpp"
#include "recorder/host.hpp"

namespace opscope::recorder {
namespace {

constexpr unsigned kFlushEveryUs = 20'000;
constexpr int kFlushesToAReading = 5;

bool poller_runs = false;  // under the state lock

std::vector<int32_t> devices_to_poll(StateLock& lock) {
  std::vector<int32_t> numbers = open_devices(lock);
  std::erase_if(numbers, [&](int32_t device) {
    const std::shared_ptr<const opscope_backend> functions = backend_of(lock, device);
    return device_state(device).flags == 0 ||
           (functions->flush == nullptr && functions->read_clock == nullptr);
  });
  return numbers;
}

void poll_devices() {
  for (int round = 1;; round = (round + 1) % kFlushesToAReading) {
    usleep(kFlushEveryUs);
    try {
      Turn turn;
      const std::vector<int32_t> numbers = devices_to_poll(turn);
      poller_runs = !numbers.empty();
      if (!poller_runs) return;
      for (const int32_t device : numbers) {
        if (round == 0) read_device_clock(turn, device);
        flush_device(turn, device);
      }
    } catch (const std::exception&) {
      // Out of memory, or a back end that throws. The next round tries again.
    }
  }
}

}  // namespace

void poll_devices_while_they_run(Turn& turn) {
  if (poller_runs || devices_to_poll(turn).empty()) return;
  try {
    start_thread("opscope-devices", poll_devices).detach();
    poller_runs = true;
  } catch (const std::exception&) {
    warn("cannot start a thread; devices will be flushed only when they stop");
  }
}

void forget_poller(StateLock& /*lock*/) { poller_runs = false; }

void read_device_clock(Turn& turn, int32_t device) {
  const std::shared_ptr<const opscope_backend> functions = backend_of(turn, device);
  if (functions->read_clock == nullptr || device_state(device).flags == 0) return;
  turn.call_out([&] {
    // The thread may be interrupted in the middle, so the tightest of a few tries is kept.
    std::optional<format::ClockReading> best;
    for (int attempt = 0; attempt < 3; ++attempt) {
      format::ClockReading reading{.before_ns = clock_ns(CLOCK_MONOTONIC)};
      if (const char* const why = functions->read_clock(functions->user, device, &reading.ticks)) {
        static std::atomic<bool> warned = false;
        if (!warned.exchange(true))
          warn(concat("cannot read the clock of device ", std::to_string(device), ": ", why));
        break;
      }
      reading.after_ns = clock_ns(CLOCK_MONOTONIC);
      if (!best || reading.after_ns - reading.before_ns < best->after_ns - best->before_ns) best = reading;
    }
    if (best) report_clock(device, *best);
  });
}

}  // namespace opscope::recorder
