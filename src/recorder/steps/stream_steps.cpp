#include "recorder/steps/stream_steps.hpp"

#include <map>

#include "recorder/devices/devices.hpp"
#include "recorder/write/this_thread.hpp"

namespace opscope::recorder {
namespace {

struct OpenStep {
  int64_t index;
  uint64_t serial;
};

struct DeviceSteps {
  std::map<void*, OpenStep> open;  // by stream
  uint64_t begun = 0;
};

std::map<int32_t, DeviceSteps>& stream_steps() {
  static auto* const all = new std::map<int32_t, DeviceSteps>;
  return *all;
}

uint64_t markers_queued = 0;  // under the state lock

std::string step_text(int64_t index) { return "step " + std::to_string(index); }

// Gives the step's serial. A begin that finds another step open replaces it, so that one missing end costs
// one step; that is told in `mismatch`.
uint64_t advance(DeviceSteps& steps, void* stream, int64_t index, opscope_step_point point,
                 std::string& mismatch) {
  const auto on_stream = steps.open.find(stream);
  const bool is_open = on_stream != steps.open.end();
  if (point == OPSCOPE_STEP_BEGIN) {
    if (is_open) {
      mismatch = concat(step_text(index), " began on a stream on which ", step_text(on_stream->second.index),
                        " had not ended; that one stays unfinished");
    }
    return (steps.open[stream] = {index, steps.begun++}).serial;
  }
  if (is_open && on_stream->second.index == index) {
    const uint64_t serial = on_stream->second.serial;
    if (point == OPSCOPE_STEP_END) steps.open.erase(on_stream);
    return serial;
  }
  for (const auto& [other, step] : steps.open) {
    if (step.index == index && point != OPSCOPE_STEP_END) return step.serial;
  }
  throw Failure(OPSCOPE_ERROR_MISMATCH, concat(step_text(index), " is not open on this stream; ",
                                               is_open ? step_text(on_stream->second.index) : "none", " is"));
}

}  // namespace

void queue_step_point(int32_t device, void* stream, int64_t index, opscope_step_point point) {
  if (point > OPSCOPE_STEP_END)
    refuse_argument("the point is none of OPSCOPE_STEP_BEGIN to OPSCOPE_STEP_END");
  std::string mismatch;
  format::StreamStepRecord record{.index = index, .point = point};
  std::shared_ptr<const opscope_backend> backend;
  {
    StateLock lock;
    record.opening = device_record(lock, device).opening;
    record.serial = advance(stream_steps()[device], stream, index, point, mismatch);
    record.marker = ++markers_queued;
    if ((device_state(device).flags & DeviceState::kToFile) != 0 &&
        session_settings(lock)->is_on("stream_steps")) {
      backend = backend_of(lock, device);
    }
  }
  if (backend) {
    const FlagGuard in_callback(own_writer().caller().in_free_callback);
    const char* const why = backend->queue_marker == nullptr
                                ? "it has no queue_marker"
                                : backend->queue_marker(backend->user, device, stream, record.marker);
    if (why != nullptr) {
      const std::string cause = why;
      const StateLock lock;
      if (point == OPSCOPE_STEP_BEGIN) stream_steps()[device].open.erase(stream);
      throw Failure(OPSCOPE_ERROR_BACKEND, concat("the back end cannot queue a marker on device ",
                                                  std::to_string(device), ": ", cause));
    }
    record_extra(format::Extra::stream_step, [&](auto&, auto& out) { write(out, record); });
  }
  if (!mismatch.empty()) throw Failure(OPSCOPE_ERROR_MISMATCH, mismatch);
}

void forget_stream_steps(StateLock& /*lock*/, int32_t device) { stream_steps().erase(device); }

}  // namespace opscope::recorder
