#include "import/native/decode/span_tables.hpp"

#include <algorithm>
#include <utility>

namespace opscope {

using format::Extra;
using format::Span;

void SpanTables::add(Extra type, format::ByteReader in, uint64_t ticks) {
  if (type == Extra::step_point) {
    Events& events = spans_[in.number()];
    const uint64_t point = in.number();
    if (point == 1 || point == 2)
      (point == 1 ? events.forward_start_ns : events.backward_end_ns) = clock_(ticks);
    return;
  }
  const Span span = format::read_span(in);
  if (type == Extra::span_end) return add({span, ticks});
  Events& events = spans_[span.id];
  const format::Label label = format::read_label(in);
  events.site = sites_.resolve(label);
  events.arguments = label.arguments;
  if ((span.flags & Span::kStep) == 0) begun_.push_back(span.id);
  if (!std::exchange(events.has_begin, true)) events.span = span;
}

void SpanTables::add(const format::StepEnd& step) {
  Events& events = spans_[step.span.id];
  events.end_ticks = step.end_ticks;
  events.end_segment = segment_;
  if ((step.span.flags & Span::kIdOnly) != 0) return;
  events.span = step.span;
  events.has_begin = true;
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

std::pair<uint64_t, uint64_t> SpanTables::ticks_of(int64_t first_step, int64_t end_step) const {
  std::pair<uint64_t, uint64_t> ticks{UINT64_MAX, 0};
  for (const auto& [id, events] : spans_) {
    const Span& span = events.span;
    if ((span.flags & Span::kStep) != 0 && span.index >= first_step && span.index < end_step)
      ticks = {std::min(ticks.first, span.begin_ticks),
               std::max(ticks.second, events.end_ticks.value_or(span.begin_ticks))};
  }
  return ticks;
}

// Joins the steps that were extended, and leaves those of the best source.
void SpanTables::settle_steps() {
  const auto source = [](const Span& span) {
    return (span.flags & Span::kImplied) != 0 ? 0 : (span.flags & Span::kMarked) != 0 ? 1 : 2;
  };
  int best = 0;
  Events* last_marked = nullptr;
  for (auto& [id, events] : spans_) {
    Span& span = events.span;
    if ((span.flags & Span::kStep) == 0) continue;
    best = std::max(best, source(span));
    if ((span.flags & Span::kExtends) != 0) {
      if (last_marked != nullptr && last_marked->span.index == span.index)
        last_marked->end_ticks = events.end_ticks;
    } else if ((span.flags & Span::kMarked) != 0) {
      last_marked = &events;
    }
  }
  std::erase_if(spans_, [&](const auto& entry) {
    const Span& span = entry.second.span;
    return (span.flags & Span::kStep) != 0 &&
           (source(span) < best || (span.flags & (Span::kVoid | Span::kExtends)) != 0);
  });
  has_light_steps_ = std::ranges::any_of(spans_, [](const auto& entry) {
    return entry.second.end_ticks && (entry.second.span.flags & Span::kLight) != 0;
  });
}

bool SpanTables::is_whole(const Events& events) const {
  const auto after = stretches_.upper_bound(events.span.begin_ticks);
  return stretches_.empty() ||
         (after != stretches_.begin() && events.end_ticks.value_or(0) <= std::prev(after)->second);
}

void SpanTables::add_row(const Events& events) {
  const Span& span = events.span;
  const SiteNames::Site site = events.site.value_or(sites_[span.site]);
  const int64_t start_ns = clock_(span.begin_ticks);
  const int64_t end_ns = std::max(start_ns, clock_(events.end_ticks.value_or(span.begin_ticks)));
  const ThreadId thread = builder_.thread(pid_, span.tid);
  if ((span.flags & Span::kStep) != 0) {
    builder_.add_step({.start_ns = start_ns,
                       .end_ns = end_ns,
                       .index = span.index,
                       .thread = thread,
                       .label = site.known ? site.name : StringId::empty,
                       .warmup = (span.flags & Span::kWarmup) != 0,
                       .unfinished = !events.end_ticks,
                       .forward_start_ns = events.forward_start_ns,
                       .backward_end_ns = events.backward_end_ns,
                       .detailed = has_light_steps_ ? (span.flags & Span::kLight) == 0
                                                    : (span.flags & Span::kDetailed) != 0,
                       .slow = (span.flags & Span::kSlow) != 0,
                       .bare = !is_whole(events)});
  } else {
    const ScopeId row = builder_.add_scope({start_ns,
                                            end_ns,
                                            site.name,
                                            site.kind,
                                            thread,
                                            site.shape,
                                            ScopeId::none,
                                            {.asynchronous = true, .unfinished = !events.end_ticks}});
    sites_.add_arguments(row, events.arguments);
  }
}

void SpanTables::finish(const Ending& ending) {
  if (ending.ends_lost) {
    std::erase_if(spans_, [&](const auto& entry) {
      return !entry.second.end_ticks &&
             std::ranges::find(ending.open_spans, entry.first, &Span::id) == ending.open_spans.end();
    });
  }
  for (const Span& span : ending.open_spans) {
    Events& events = spans_[span.id];
    if (!std::exchange(events.has_begin, true)) events.span = span;
  }
  settle_steps();
  for (const auto& [id, events] : spans_) {
    if (!events.has_begin) {
      builder_.quality().skip("begin-lost", events.end_ticks ? 1 : 0);
      continue;
    }
    // What follows the last mark is a step only if the process was cut off in it.
    const bool follows_last_mark = !events.end_ticks && (events.span.flags & Span::kMarked) != 0;
    if (!follows_last_mark || (!ending.by_choice && ending.last_ticks > events.span.begin_ticks))
      add_row(events);
  }
}

}  // namespace opscope
