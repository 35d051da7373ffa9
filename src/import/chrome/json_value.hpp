#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "import/chrome/json_scan.hpp"
#include "import/decimal.hpp"
#include "import/text_match.hpp"

namespace opscope::chrome {

// A view of a JSON value's text, decoded only when asked. A default one stands for a missing value.
// Producers write numbers as strings and the reverse, so each accessor takes both.
class JsonValue {
 public:
  JsonValue() = default;
  explicit JsonValue(std::string_view json) : json_(json) {}

  explicit operator bool() const { return !json_.empty() && !equals(json_, "null"); }
  bool is_string() const { return json_.size() >= 2 && json_.front() == '"'; }
  bool is_array() const { return json_.starts_with('['); }
  bool is_object() const { return json_.starts_with('{'); }

  std::string_view json() const { return json_; }
  // The text without a string's quotes. Escapes stay as they are, which is right for comparing with a word.
  std::string_view bare() const {
    return is_string() ? std::string_view(json_.data() + 1, json_.size() - 2) : json_;
  }

  // A string with its escapes undone, or another value as written; empty if missing. The first form uses
  // `scratch` only where there is an escape.
  std::string_view text(std::string& scratch) const;
  std::string text() const;

  // Takes "0x1f" too, and rounds a fraction. Values from 2^63 to 2^64 wrap, so ids and addresses keep their
  // bits.
  [[gnu::always_inline]] std::optional<int64_t> integer() const {
    int64_t value = 0;
    const bool is_read = !json_.empty() && (parse_scaled_into(bare(), 0, value) || read_bits(value));
    return is_read ? std::optional(value) : std::nullopt;
  }
  // Nothing for NaN and infinities.
  std::optional<double> real() const;
  // A number of microseconds, exactly.
  std::optional<int64_t> microseconds_as_ns() const { return parse_scaled(bare(), 3); }

  // An object's member. It scans the object, so visit the members to get many.
  JsonValue operator[](std::string_view key) const;

  // Calls visit(std::string_view key, JsonValue) for an object, and does nothing for another value.
  template <typename Visit>
  void for_each_member(Visit visit) const {
    if (!is_object()) return;
    JsonScanner scanner(json_.substr(1));
    std::string_view key, value;
    while (scanner.key(key) == Scan::ok && scanner.value(Within::object, value) == Scan::ok) {
      visit(key, JsonValue(value));
    }
  }

  // Calls visit(JsonValue) for an array, and does nothing for another value.
  template <typename Visit>
  void for_each_element(Visit visit) const {
    if (!is_array()) return;
    JsonScanner scanner(json_.substr(1));
    std::string_view value;
    while (scanner.peek() != ']' && scanner.value(Within::array, value) == Scan::ok) visit(JsonValue(value));
  }

 private:
  bool read_bits(int64_t& value) const;

  std::string_view json_;
};

struct JsonMember {
  std::string_view key;
  JsonValue value;
};

}  // namespace opscope::chrome
