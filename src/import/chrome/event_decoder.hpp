#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "import/chrome/event.hpp"
#include "model/quality.hpp"

namespace opscope::chrome {

inline constexpr size_t kMaxNameBytes = 1 << 20;
// A piece and simdjson's index of it stay in the second-level cache.
inline constexpr size_t kPieceBytes = 64 << 10;

// Turns the text of events into calls of a handler.
class EventDecoder {
 public:
  // decode_clean may read this far past its piece.
  static constexpr size_t kPaddingBytes = 64;

  EventDecoder(EventHandler& handler, Quality& quality);
  ~EventDecoder();

  // The fast path, through simdjson. `piece` is events with commas between them, and one byte on each side
  // that is overwritten meanwhile. It stops before the first event that is not clean, and gives the offset
  // in `piece` at which it stopped.
  size_t decode_clean(std::span<char> piece);

  // The tolerant path, for the one event that `scanner` is at.
  Scan decode_dirty(JsonScanner& scanner);

  uint64_t events() const { return events_; }

 private:
  struct Simd;

  void begin_event();
  void set(std::string_view key, JsonValue value);
  void end_event(std::string_view json);

  EventHandler& handler_;
  Quality& quality_;
  std::unique_ptr<Simd> simd_;
  uint64_t events_ = 0;

  Event event_;
  JsonValue phase_, name_, category_, start_, duration_;
  std::vector<JsonMember> args_, others_;
  std::string name_text_, category_text_;
};

}  // namespace opscope::chrome
