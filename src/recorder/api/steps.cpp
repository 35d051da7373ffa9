// The steps of opscope/c/events.h.

#include "recorder/steps/steps.hpp"

#include "recorder/steps/stream_steps.hpp"
#include "recorder/write/nvtx.hpp"
#include "recorder/write/this_thread.hpp"

using namespace opscope;
using namespace opscope::recorder;

namespace {

void end_step_at(opscope_step step, uint64_t (ThreadWriter::*ticks)() const) {
  if (step.id == 0) return;
  if (nvtx::has_begun_any()) attempt([&] { nvtx::end(step.id); });
  with_writer([&](ThreadWriter& writer) { end_step(writer, step.id, (writer.*ticks)()); }, MayOpen::no);
}

}  // namespace

opscope_step opscope_step_begin(int64_t index, const char* label, size_t length, uint32_t flags) {
  if (opscope_is_recording() == 0) return {0};
  return {with_writer([&](ThreadWriter& writer) {
    const uint64_t id = begin_step(writer, index, text_of(label, length), flags);
    if (id != 0 && writer.recording().mirrors_to_nvtx()) nvtx::begin(id, "step " + std::to_string(index));
    return id;
  })};
}

void opscope_step_end(opscope_step step) { end_step_at(step, &ThreadWriter::now); }

void opscope_step_end_at_last_event(opscope_step step) { end_step_at(step, &ThreadWriter::last_ticks); }

void opscope_step_reach(opscope_step step, opscope_step_point point) {
  if (step.id == 0 || !keeps_events()) return;
  record_extra(format::Extra::step_point,
               [&](ThreadWriter&, auto& out) { out.number(step.id).number(point); });
}

// Marks are counted through a pause too, so that all ranks number their steps alike.
void opscope_step_mark() {
  if (!is_in_session()) return;
  with_writer([](ThreadWriter& writer) {
    mark_step(writer);
    if (keeps_events() && writer.recording().mirrors_to_nvtx()) nvtx::mark("end of a step");
  });
}

void opscope_step_extend() {
  if (is_in_session()) with_writer(extend_step);
}

void opscope_step_restart() {
  if (is_in_session()) with_writer(restart_step);
}

opscope_status opscope_stream_step(int32_t device, void* stream, int64_t index, opscope_step_point point) {
  return attempt([&] { queue_step_point(device, stream, index, point); });
}

void opscope_keep(const char* reason, size_t length) {
  if (!keeps_events()) return;
  opscope_instant(reason, length);
  with_writer(keep_this_moment);
}
