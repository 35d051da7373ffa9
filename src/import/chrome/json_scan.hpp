#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

// Finds where things end in JSON that may be dirty. On valid JSON it agrees with a strict parser. It also
// takes unescaped quotes, backslashes and control bytes in strings, bare words, and stray commas.
namespace opscope::chrome {

inline constexpr size_t kMaxNesting = 1024;

enum class Scan : uint8_t { ok, cut_short, malformed, too_deep };

// What a value lies in, which tells which quote can be the end of a string.
enum class Within : uint8_t { object, array };

constexpr bool is_space(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

// Where the white space that ends at `at` begins.
size_t before_space(std::string_view text, size_t at);

// The end of the last thing in `text` that looks like an event followed by another, or 0. A wrong guess
// loses no event: the decoder stops before the one that it cuts. In a damaged file it may change how many
// count as skipped.
size_t last_event_end(std::string_view text);

class JsonScanner {
 public:
  // With `is_whole`, nothing follows `text`. Without, a scan that cannot tell yet gives cut_short.
  explicit JsonScanner(std::string_view text, bool is_whole = true) : text_(text), is_whole_(is_whole) {}

  size_t position() const { return at_; }
  std::string_view taken() const { return text_.substr(0, at_); }

  // Passes white space and commas, and gives the next byte without taking it; nothing at the end.
  int peek();
  static constexpr int kEnd = -1;
  void advance() { ++at_; }

  // Takes a key and its colon. `key` is without its quotes.
  Scan key(std::string_view& key);
  // Takes a value of any type. `value` is its text.
  Scan value(Within within, std::string_view& value);

 private:
  enum class Guess : uint8_t { no, yes, unknown };

  size_t skip_space(size_t at) const;
  Guess at_end() const { return is_whole_ ? Guess::yes : Guess::unknown; }
  Guess key_follows(size_t at) const;
  Guess can_end_string(size_t after, Within within) const;
  Guess must_end_string(size_t after) const;
  bool opens_next_object(size_t quote) const;
  Guess opens_embedded_json(size_t quote, size_t& end) const;
  Scan string(Within within);
  Scan word();

  std::string_view text_;
  bool is_whole_;
  size_t at_ = 0;
};

}  // namespace opscope::chrome
