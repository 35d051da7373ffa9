#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "import/chrome/json_value.hpp"

namespace opscope::chrome {

// Stands for a time that is missing or impossible. TablesBuilder counts a row that has it as skipped.
inline constexpr int64_t kNoTime = INT64_MAX;

// One event of a Chrome trace. Its views last until the handler returns.
struct Event {
  char phase = 0;
  std::string_view name;
  std::string_view category;
  int64_t start_ns = kNoTime;  // "ts"
  int64_t end_ns = kNoTime;    // "ts" plus "dur"
  JsonValue pid, tid, id;
  std::span<const JsonMember> args;
  std::span<const JsonMember> others;  // members that have no field here, such as "bp"
  std::string_view json;               // all of it, in which its other views lie unless they had escapes

  // Set on the ranges that Timeline makes from begin and end events.
  bool asynchronous = false;
  bool unfinished = false;

  [[gnu::always_inline]] JsonValue arg(std::string_view key) const { return find(args, key); }
  JsonValue other(std::string_view key) const { return find(others, key); }

 private:
  [[gnu::always_inline]] static JsonValue find(std::span<const JsonMember> members, std::string_view key) {
    for (const JsonMember& member : members) {
      if (equals(member.key, key)) return member.value;
    }
    return {};
  }
};

// Is given the contents of a Chrome trace, in the file's order.
class EventHandler {
 public:
  virtual ~EventHandler() = default;
  virtual void on_event(const Event& event) = 0;
  // A top-level member other than "traceEvents". It may come before or after the events.
  virtual void on_metadata(std::string_view key, JsonValue value) = 0;
};

}  // namespace opscope::chrome
