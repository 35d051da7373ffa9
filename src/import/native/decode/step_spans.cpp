#include "import/native/decode/step_spans.hpp"

#include "model/packed/row_packing.hpp"

namespace opscope {

template struct RowPage<StepSpan>;

namespace {

bool has_flag(const StepSpan& step, uint32_t flags) { return (step.span.flags & flags) != 0; }

// The higher is the better.
size_t source_of(const StepSpan& step) {
  return has_flag(step, format::Span::kImplied) ? 0 : has_flag(step, format::Span::kMarked) ? 1 : 2;
}

void join_part(StepSpan& step, const StepSpan& later) {
  if (later.has_begin && (later.end_ticks || !step.has_begin)) step.span = later.span;
  step.has_begin = step.has_begin || later.has_begin;
  if (later.label) step.label = later.label;
  if (later.end_ticks) step.end_ticks = later.end_ticks;
  if (later.forward_start_ns) step.forward_start_ns = later.forward_start_ns;
  if (later.backward_end_ns) step.backward_end_ns = later.backward_end_ns;
}

}  // namespace

void StepSpans::for_each_joined(const std::function<void(const StepSpan&)>& visit) const {
  std::optional<StepSpan> step;
  for (const StepSpan& part : parts_) {
    if (step && step->span.id == part.span.id) {
      join_part(*step, part);
      continue;
    }
    if (step) visit(*step);
    step = part;
  }
  if (step) visit(*step);
}

void StepSpans::finish(const std::function<bool(const StepSpan&)>& is_real,
                       const std::function<void(const StepSpan&)>& take) {
  using format::Span;
  parts_.sort([](const StepSpan& part) { return part.span.id; });
  size_t best = 0;
  std::array<bool, 3> has_light{};
  for_each_joined([&](const StepSpan& step) {
    if (!is_real(step) || !step.has_begin) return;
    best = std::max(best, source_of(step));
    if (step.end_ticks && has_flag(step, Span::kLight) && !has_flag(step, Span::kVoid | Span::kExtends))
      has_light[source_of(step)] = true;
  });
  has_light_steps_ = has_light[best];
  const auto give = [&](const StepSpan& step) {
    if (!step.has_begin || (source_of(step) == best && !has_flag(step, Span::kVoid))) take(step);
  };
  std::optional<StepSpan> marked;
  for_each_joined([&](const StepSpan& step) {
    if (!is_real(step)) return;
    if (has_flag(step, Span::kExtends)) {
      if (marked && marked->span.index == step.span.index) marked->end_ticks = step.end_ticks;
    } else if (!has_flag(step, Span::kMarked)) {
      give(step);
    } else if (const std::optional<StepSpan> before = std::exchange(marked, step)) {
      give(*before);
    }
  });
  if (marked) give(*marked);
  parts_ = {};
}

}  // namespace opscope
