#pragma once

#include <map>
#include <optional>

#include "import/native/decode/site_names.hpp"
#include "import/native/decode/step_spans.hpp"
#include "import/native/decode/tick_converter.hpp"

namespace opscope {

// Collects the begins and ends of asynchronous scopes and steps, which may be on different threads and so
// come in either order, and makes their rows at the end.
class SpanTables {
 public:
  struct Events : StepSpan {
    std::optional<SiteNames::Site> site;
    std::string arguments;
    uint32_t end_segment = 0;
  };

  // What is known once all events have been read.
  struct Ending {
    const std::vector<format::Span>& open_spans;
    bool ends_lost;  // then only `open_spans` tells which spans are still open
    bool by_choice;
    uint64_t last_ticks;
  };

  SpanTables(TablesBuilder& builder, SiteNames& sites, TickConverter& clock, int64_t pid)
      : builder_(builder), sites_(sites), clock_(clock), pid_(pid) {}

  void add(format::Extra type, format::ByteReader in, uint64_t ticks);
  // A row that flight mode kept.
  void add(const format::StepEnd& step);
  // Where events have been rotated away, call it for each stretch that is whole. A step outside them is bare.
  void add_whole_stretch(uint64_t from_ticks, uint64_t until_ticks) {
    stretches_.emplace(from_ticks, until_ticks);
  }
  void finish(const Ending& ending);
  // After that: whether the recorder turned light by itself. All its other steps are detailed then.
  bool has_light_steps() const { return steps_.has_light_steps(); }

  // Takes out the asynchronous scopes that began and ended since the last call, and gives each to `take`.
  void end_segment(const std::function<void(const Events&)>& take);
  // A piece has its steps from the outline.
  void leave_steps_out() { keeps_steps_ = false; }
  // Makes the rows of those, and forgets all else, which the survey has.
  void end_segment_of_piece();
  bool has_open_scope(uint64_t from_ticks, uint64_t until_ticks) const;
  // Before any event.
  void watch(NumberRange steps) { watched_ = steps; }
  // From the first tick of those steps to the last, as far as they are known.
  std::pair<uint64_t, uint64_t> watched_ticks() const { return watched_ticks_; }

 private:
  void follow(const format::Span& span, uint64_t ticks);
  bool is_whole(const StepSpan& step) const;
  Interval time_of(const StepSpan& events);
  void add_step_row(const StepSpan& step);
  void add_row(const Events& events);

  TablesBuilder& builder_;
  SiteNames& sites_;
  TickConverter& clock_;
  int64_t pid_;
  std::map<uint64_t, Events> spans_;  // steps only until their ends
  StepSpans steps_;
  std::map<uint64_t, uint64_t> stretches_;
  std::vector<uint64_t> begun_;  // in this segment
  uint32_t segment_ = 1;
  bool keeps_steps_ = true;
  NumberRange watched_{0, 0};
  std::pair<uint64_t, uint64_t> watched_ticks_{UINT64_MAX, 0};
};

}  // namespace opscope
