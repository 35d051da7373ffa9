#include "recorder/control/remote_control.hpp"

#include "format/control_file.hpp"
#include "recorder/control/clients.hpp"
#include "recorder/control/session.hpp"
#include "recorder/devices/devices.hpp"
#include "recorder/store/file_thread.hpp"

namespace opscope::recorder {
namespace {

constinit std::atomic<uint64_t> obeyed_bytes = 0;
constinit std::atomic<uint64_t> looked_at_bytes = 0;
constinit std::atomic<bool> is_obeying = false;

void obey(const std::string& directory, int32_t rank, uint64_t generation) {
  uint64_t offset = obeyed_bytes;
  std::vector<format::ControlRequest> requests;
  run_apart([&] { requests = format::read_requests(directory, offset); });
  {
    Turn turn;
    if (generation != current_generation) return;
    for (const format::ControlRequest& request : requests) {
      if (!request.is_for(rank)) continue;
      if (request.verb != "snapshot") {
        overrule_clients(turn, request.verb == "start", request.kinds, request.devices);
        continue;
      }
      for (const int32_t device : open_devices(turn)) flush_device(turn, device);
    }
    // More may follow than was read at once.
    if (obeyed_bytes.exchange(offset) != offset) looked_at_bytes = offset;
  }
  tell_kind_watchers();
}

}  // namespace

void look_for_requests(const std::string& directory, uint64_t control_bytes, int32_t rank) {
  if (control_bytes == looked_at_bytes || is_obeying.exchange(true)) return;
  looked_at_bytes = control_bytes;
  try {
    start_thread("opscope-ctl", [directory, rank, generation = current_generation.load()] {
      try {
        obey(directory, rank, generation);
      } catch (const std::exception& error) {
        warn(error.what());
      }
      is_obeying = false;
    }).detach();
  } catch (const std::exception&) {
    looked_at_bytes = obeyed_bytes.load();
    is_obeying = false;
  }
}

uint64_t obeyed_control_bytes() { return obeyed_bytes; }

void forget_requests(StateLock& /*lock*/) { obeyed_bytes = looked_at_bytes = 0; }

void forget_control_thread() {
  is_obeying = false;
  looked_at_bytes = obeyed_bytes.load();
}

}  // namespace opscope::recorder
