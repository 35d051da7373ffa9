#pragma once

#include <string_view>

#include "import/chrome/event.hpp"
#include "import/read_bytes.hpp"
#include "model/quality.hpp"

namespace opscope::chrome {

// The most that is held at once: one event, or one top-level member beside the events.
inline constexpr size_t kMaxEventBytes = 32 << 20;

struct ParseResult {
  bool has_event_list = false;
  bool cut_short = false;
  uint64_t events = 0;  // given to the handler
};

// Reads a Chrome trace piece by piece: an object with "traceEvents", a bare array, or one event a line.
// Events that cannot be read are counted in `quality`. Up to `helpers` other threads unpack and decode
// meanwhile.
ParseResult parse_trace(const ReadBytes& read, EventHandler& handler, Quality& quality, size_t helpers = 0);

// Whether a file that begins with `head` is a Chrome trace.
bool looks_like_trace(std::string_view head);
// Whether it is worth trying, because the user says so: its events may lie beyond the head or behind text.
bool may_be_trace(std::string_view head);

}  // namespace opscope::chrome
