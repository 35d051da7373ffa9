#include "import/native/decode/span_tables.hpp"

#include <algorithm>
#include <utility>

namespace opscope {

using format::Extra;
using format::Span;

void SpanTables::add(Extra type, format::ByteReader in, uint64_t ticks) {
  if (type == Extra::step_point) {
    if (!keeps_steps_) return;
    const uint64_t id = in.number(), point = in.number();
    StepSpan late{{id}};
    const auto open = spans_.find(id);
    StepSpan& step = open != spans_.end() ? open->second : late;
    if (point == 1 || point == 2) (point == 1 ? step.forward_start_ns : step.backward_end_ns) = clock_(ticks);
    if (open == spans_.end()) steps_.add(late);
    return;
  }
  const Span span = format::read_span(in);
  const bool is_step = (span.flags & Span::kStep) != 0;
  if (is_step && !keeps_steps_) return;
  if (is_step && type == Extra::span_end) return add({span, ticks});
  Events& events = spans_[span.id];
  if (type == Extra::span_end) {
    events.end_ticks = ticks;
    events.end_segment = segment_;
    events.span.id = span.id;
    if ((span.flags & Span::kIdOnly) != 0) return;
    events.span = span;
    events.has_begin = true;
    return;
  }
  const format::Label label = format::read_label(in);
  events.site = sites_.resolve(label);
  if (is_step) {
    events.label = events.site->known ? events.site->name : StringId::empty;
    follow(span, span.begin_ticks);
  } else {
    events.arguments = label.arguments;
    begun_.push_back(span.id);
  }
  if (!std::exchange(events.has_begin, true)) events.span = span;
}

void SpanTables::add(const format::StepEnd& step) {
  const auto begun = spans_.extract(step.span.id);
  StepSpan whole = begun ? StepSpan(begun.mapped()) : StepSpan();
  whole.span = step.span;
  whole.has_begin = true;
  whole.end_ticks = step.end_ticks;
  follow(step.span, step.end_ticks);
  steps_.add(whole);
}

void SpanTables::follow(const Span& span, uint64_t ticks) {
  if (watched_.holds(span.index))
    watched_ticks_ = {std::min(watched_ticks_.first, span.begin_ticks),
                      std::max(watched_ticks_.second, ticks)};
}

void SpanTables::end_segment(const std::function<void(const Events&)>& take) {
  for (const uint64_t id : std::exchange(begun_, {})) {
    const auto found = spans_.find(id);
    if (found == spans_.end() || found->second.end_segment != segment_) continue;
    take(found->second);
    spans_.erase(found);
  }
  ++segment_;
}

void SpanTables::end_segment_of_piece() {
  end_segment([&](const Events& events) { add_row(events); });
  spans_.clear();
}

bool SpanTables::has_open_scope(uint64_t from_ticks, uint64_t until_ticks) const {
  return std::ranges::any_of(spans_, [&](const auto& entry) {
    const Events& events = entry.second;
    return events.has_begin && !events.end_ticks && events.span.begin_ticks >= from_ticks &&
           events.span.begin_ticks <= until_ticks;
  });
}

bool SpanTables::is_whole(const StepSpan& step) const {
  const auto after = stretches_.upper_bound(step.span.begin_ticks);
  return stretches_.empty() ||
         (after != stretches_.begin() && step.end_ticks.value_or(0) <= std::prev(after)->second);
}

Interval SpanTables::time_of(const StepSpan& events) {
  const int64_t start_ns = clock_(events.span.begin_ticks);
  return {start_ns, std::max(start_ns, clock_(events.end_ticks.value_or(events.span.begin_ticks)))};
}

void SpanTables::add_step_row(const StepSpan& step) {
  const Span& span = step.span;
  const SiteNames::Site& site = sites_[span.site];
  const Interval time = time_of(step);
  builder_.add_step(
      {.start_ns = time.start_ns,
       .end_ns = time.end_ns,
       .index = span.index,
       .thread = builder_.thread(pid_, span.tid),
       .label = step.label.value_or(site.known ? site.name : StringId::empty),
       .warmup = (span.flags & Span::kWarmup) != 0,
       .unfinished = !step.end_ticks,
       .forward_start_ns = step.forward_start_ns,
       .backward_end_ns = step.backward_end_ns,
       .detailed = has_light_steps() ? (span.flags & Span::kLight) == 0 : (span.flags & Span::kDetailed) != 0,
       .slow = (span.flags & Span::kSlow) != 0,
       .bare = !is_whole(step)});
}

void SpanTables::add_row(const Events& events) {
  const SiteNames::Site site = events.site.value_or(sites_[events.span.site]);
  const Interval time = time_of(events);
  const ScopeId row = builder_.add_scope({time.start_ns,
                                          time.end_ns,
                                          site.name,
                                          site.kind,
                                          builder_.thread(pid_, events.span.tid),
                                          site.shape,
                                          ScopeId::none,
                                          {.asynchronous = true, .unfinished = !events.end_ticks}});
  sites_.add_arguments(row, events.arguments);
}

void SpanTables::finish(const Ending& ending) {
  const auto is_real = [&](const StepSpan& events) {
    return events.end_ticks || !ending.ends_lost ||
           std::ranges::find(ending.open_spans, events.span.id, &Span::id) != ending.open_spans.end();
  };
  for (const Span& span : ending.open_spans) {
    Events& events = spans_[span.id];
    if (!std::exchange(events.has_begin, true)) events.span = span;
  }
  for (const auto& [id, events] : spans_) {
    if (!events.has_begin || (events.span.flags & Span::kStep) != 0) {
      steps_.add(events);
    } else if (is_real(events)) {
      add_row(events);
    }
  }
  spans_.clear();
  steps_.finish(is_real, [&](const StepSpan& step) {
    if (!step.has_begin) return builder_.quality().skip("begin-lost", step.end_ticks ? 1 : 0);
    // What follows the last mark is a step only if the process was cut off in it.
    const bool follows_last_mark = !step.end_ticks && (step.span.flags & Span::kMarked) != 0;
    if (!follows_last_mark || (!ending.by_choice && ending.last_ticks > step.span.begin_ticks))
      add_step_row(step);
  });
}

}  // namespace opscope
