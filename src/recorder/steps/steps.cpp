#include "recorder/steps/steps.hpp"

#include "recorder/control/clients.hpp"
#include "recorder/control/session.hpp"
#include "recorder/write/spans.hpp"

namespace opscope::recorder {
namespace {

using format::Span;
using Source = StepPolicy::Source;

// Holds the recording's lock of steps. A change of gate needs the turn, and a listener that has the turn may
// record a step, so the change is made once the lock has been let go.
class StepLock {
 public:
  explicit StepLock(ThreadWriter& writer)
      : writer_(writer), steps_(writer.recording().steps()), lock_(steps_.mutex), gate_before_(steps_.gate) {}

  Recording::Steps* operator->() const { return &steps_; }

  void finish() && {
    const bool has_changed = steps_.gate != gate_before_;
    lock_.unlock();
    if (!has_changed) return;
    {
      Turn turn(Turn::Entry::nested);
      if (writer_.generation() == current_generation) set_gate(turn, steps_.gate);
    }
    tell_kind_watchers();
  }

 private:
  HostGuard guard_;
  ThreadWriter& writer_;
  Recording::Steps& steps_;
  std::unique_lock<std::mutex> lock_;
  Gate gate_before_;
};

void emit_step_end(ThreadWriter& writer, StepPolicy& policy, Span step, uint64_t ticks) {
  Recording& recording = writer.recording();
  if ((step.flags & (Span::kIdOnly | Span::kVoid)) == 0) {
    if (const auto stretch = policy.end(step, ticks, recording.ns_per_tick())) recording.keep(*stretch);
  }
  emit_span_end(writer, step, ticks);
}

// A step that a pause cut into is no step. The thread that ends a marked step is the one that ran it.
std::optional<Span> take_marked_step(ThreadWriter& writer, const StepLock& steps) {
  std::optional<Span> step =
      steps->marked_span != 0 ? take_span(writer, std::exchange(steps->marked_span, 0)) : std::nullopt;
  if (!step) return step;
  step->tid = writer.tid();
  if (steps->pauses_at_mark != pauses()) step->flags |= Span::kVoid;
  return step;
}

void begin_marked_step(ThreadWriter& writer, const StepLock& steps, uint64_t ticks) {
  steps->pauses_at_mark = pauses();
  if (opscope_is_recording() == 0 || steps->gate == Gate::closed) return;
  steps->marked_span =
      begin_span(writer, {}, Span::kStep | Span::kMarked | steps->marked_flags, steps->next_mark, ticks);
}

}  // namespace

uint64_t begin_step(ThreadWriter& writer, int64_t index, std::string_view label, uint32_t flags) {
  StepLock steps(writer);
  const bool is_implied = (flags & OPSCOPE_STEP_IMPLIED) != 0;
  if (!steps->policy.accepts(is_implied ? Source::implied : Source::stated)) return 0;
  if (std::optional<Span> marked = take_marked_step(writer, steps)) {
    marked->flags |= Span::kVoid;
    emit_span_end(writer, *marked, writer.now());
  }
  const bool runtime_chose = (flags & OPSCOPE_STEP_DETAILED) != 0;
  const Gate gate = steps->gate = steps->policy.begin(index, runtime_chose);
  const uint32_t span_flags = Span::kStep | (is_implied ? Span::kImplied : 0) |
                              ((flags & OPSCOPE_STEP_WARMUP) != 0 ? Span::kWarmup : 0) |
                              (runtime_chose ? Span::kDetailed : steps->policy.flags_of(gate));
  std::move(steps).finish();
  if (gate == Gate::closed) return 0;
  return begin_span(writer, writer.label(site_table(), OPSCOPE_KIND_USER, label), span_flags, index,
                    writer.now());
}

void end_step(ThreadWriter& writer, uint64_t id, uint64_t ticks) {
  const std::optional<Span> step = take_span(writer, id);
  if (!step) return;
  ticks = std::max(ticks, step->begin_ticks);
  StepLock steps(writer);
  emit_step_end(writer, steps->policy, *step, ticks);
  if (steps->policy.accepts((step->flags & Span::kImplied) != 0 ? Source::implied : Source::stated))
    steps->gate = steps->policy.between();
  std::move(steps).finish();
}

void mark_step(ThreadWriter& writer) {
  StepLock steps(writer);
  if (!steps->policy.accepts(Source::marked)) return;
  const uint64_t ticks = writer.now();
  std::optional<Span> step = take_marked_step(writer, steps);
  if (steps->next_mark == 0) {
    // It began with the recording, before anyone knew that it would be a step.
    const bool is_kept = steps->policy.begin(0) != Gate::closed && steps->pauses_at_mark == pauses() &&
                         opscope_is_recording() != 0;
    if (is_kept) {
      step = Span{new_span_id(),
                  Span::kStep | Span::kMarked | Span::kWarmup,
                  0,
                  writer.tid(),
                  0,
                  writer.recording().start_ticks()};
    }
  }
  if (step) emit_step_end(writer, steps->policy, *step, ticks);
  steps->last_mark_was_kept = step && (step->flags & Span::kVoid) == 0;
  steps->gate = steps->policy.begin(++steps->next_mark);
  steps->marked_flags = steps->policy.flags_of(steps->gate);
  begin_marked_step(writer, steps, ticks);
  std::move(steps).finish();
}

void extend_step(ThreadWriter& writer) {
  const StepLock steps(writer);
  if (steps->next_mark == 0 || !steps->policy.accepts(Source::marked)) return;
  const uint64_t ticks = writer.now();
  if (std::optional<Span> step = take_marked_step(writer, steps)) {
    step->flags |= steps->last_mark_was_kept ? Span::kExtends : Span::kVoid;
    --step->index;
    emit_span_end(writer, *step, ticks);
  }
  begin_marked_step(writer, steps, ticks);
}

void restart_step(ThreadWriter& writer) {
  StepLock steps(writer);
  if (steps->next_mark == 0 || !steps->policy.accepts(Source::marked)) return;
  const uint64_t ticks = writer.now();
  if (std::optional<Span> step = take_marked_step(writer, steps)) {
    step->flags |= Span::kVoid;
    emit_span_end(writer, *step, ticks);
  }
  steps->last_mark_was_kept = false;
  if (const std::optional<Gate> gate = steps->policy.begin_again(steps->marked_flags)) steps->gate = *gate;
  begin_marked_step(writer, steps, ticks);
  std::move(steps).finish();
}

void keep_this_moment(ThreadWriter& writer) {
  const HostGuard guard;
  Recording& recording = writer.recording();
  StepPolicy& policy = recording.steps().policy;
  const uint64_t ticks = writer.now();
  const uint64_t second = std::min(static_cast<uint64_t>(1e9 / recording.ns_per_tick()), ticks);
  const uint64_t step_ticks = policy.last_start_ticks();
  policy.trigger();
  recording.keep({step_ticks != 0 ? std::min(step_ticks, ticks - second) : ticks - second, ticks + second});
}

}  // namespace opscope::recorder
