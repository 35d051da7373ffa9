#include "import/chrome/json_scan.hpp"

#include <bitset>

namespace opscope::chrome {
namespace {

// How far past a quote the scanner looks. The bound keeps a text full of quotes from taking quadratic time.
constexpr size_t kLookAheadBytes = 256;
constexpr size_t kEmbeddedBytes = 2048;

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

bool ends_word(char c) {
  return is_space(c) || c == ',' || c == '}' || c == ']' || c == '{' || c == '[' || c == '"' || c == ':';
}

}  // namespace

size_t JsonScanner::skip_space(size_t at) const {
  while (at < text_.size() && is_space(text_[at])) ++at;
  return at;
}

int JsonScanner::peek() {
  while (at_ < text_.size() && (is_space(text_[at_]) || text_[at_] == ',')) ++at_;
  return at_ < text_.size() ? static_cast<unsigned char>(text_[at_]) : kEnd;
}

JsonScanner::Guess JsonScanner::key_follows(size_t at) const {
  if (text_[at] != '"') return Guess::no;
  const size_t limit = at + kLookAheadBytes;
  for (++at; at < text_.size() && text_[at] != '"'; at += text_[at] == '\\' ? 2 : 1) {
    if (at > limit) return Guess::yes;
  }
  at = skip_space(at + 1);
  if (at >= text_.size()) return at_end();
  return text_[at] == ':' ? Guess::yes : Guess::no;
}

// Whether valid JSON could go on as it does after this quote.
JsonScanner::Guess JsonScanner::can_end_string(size_t after, Within within) const {
  size_t at = skip_space(after);
  if (at == text_.size()) return at_end();
  const char next = text_[at];
  const char closer = within == Within::object ? '}' : ']';
  if (next != ',' && next != closer) return Guess::no;
  at = skip_space(at + 1);
  if (at == text_.size()) return at_end();
  const char second = text_[at];
  if (next == closer) {
    // A document may be followed by other text.
    if (text_.substr(after, at - after).find('\n') != std::string_view::npos) return Guess::yes;
    return second == ',' || second == '}' || second == ']' || second == '{' ? Guess::yes : Guess::no;
  }
  if (within == Within::array) {
    // The letters that begin true, false, null, NaN and infinity.
    const bool is_prose =
        is_letter(second) && std::string_view("tfnNiI").find(second) == std::string_view::npos;
    return is_prose ? Guess::no : Guess::yes;
  }
  if (second == '}' || second == ',') return Guess::yes;
  return key_follows(at);
}

// Whether a quote after a backslash is the end all the same, as in "C:\dir\", "pid": 1. It is if the next
// quote opens a word, which valid JSON never has after the end of a string.
JsonScanner::Guess JsonScanner::must_end_string(size_t after) const {
  bool has_comma = false;
  for (size_t at = after; at < after + kLookAheadBytes; ++at) {
    if (at + 1 >= text_.size()) return is_whole_ ? Guess::no : Guess::unknown;
    const char c = text_[at];
    if (c == '"') return has_comma && is_letter(text_[at + 1]) ? Guess::yes : Guess::no;
    has_comma |= c == ',';
    if (!is_space(c) && c != ',' && c != '{' && c != '}' && c != ']') break;
  }
  return Guess::no;
}

// Whether a quote that cannot end its string is that of the first key of the next object in a list. Then the
// string broke off, and reading on would make one event of two.
bool JsonScanner::opens_next_object(size_t quote) const {
  size_t at = quote - 1;
  while (is_space(text_[at])) --at;
  if (text_[at] != '{') return false;
  for (--at; text_[at] == ' ' || text_[at] == '\t';) --at;
  return (text_[at] == ',' || text_[at] == '\n') && key_follows(quote) == Guess::yes;
}

// Whether a quote after a brace opens the first key of JSON inside the string, as in
// record_function(json.dumps(tags)). If so, `end` is its closing bracket.
JsonScanner::Guess JsonScanner::opens_embedded_json(size_t quote, size_t& end) const {
  size_t depth = text_[quote - 2] == '[' ? 2 : 1;
  bool quoted = false;
  for (end = quote;; ++end) {
    if (end >= text_.size()) return is_whole_ ? Guess::no : Guess::unknown;
    const char c = text_[end];
    if (c == '\n' || end > quote + kEmbeddedBytes) return Guess::no;
    if (c == '"') quoted = !quoted;
    if (quoted && c == '\\') ++end;
    if (!quoted && (c == '{' || c == '[')) ++depth;
    if (!quoted && (c == '}' || c == ']') && --depth == 0) break;
  }
  // A brace that the string leaves open is matched by that of the object around it.
  size_t at = skip_space(end + 1);
  const bool has_comma = at < text_.size() && text_[at] == ',';
  if (has_comma) at = skip_space(at + 1);
  if (at == text_.size()) return is_whole_ ? Guess::no : Guess::unknown;
  const char next = text_[at];
  return next == '{' || next == '}' || next == ']' || (has_comma && next == '"') ? Guess::no : Guess::yes;
}

Scan JsonScanner::string(Within within) {
  bool escaped = false;
  bool may_embed = true;
  for (size_t at = at_ + 1; at < text_.size(); ++at) {
    if (text_[at] == '"') {
      const Guess ends = escaped ? must_end_string(at + 1) : can_end_string(at + 1, within);
      if (ends == Guess::unknown) break;
      if (ends == Guess::yes) {
        at_ = at + 1;
        return Scan::ok;
      }
      if (!escaped && opens_next_object(at)) return Scan::malformed;
      if (may_embed && text_[at - 1] == '{') {
        size_t end = 0;
        const Guess embeds = opens_embedded_json(at, end);
        if (embeds == Guess::unknown) break;
        may_embed = embeds == Guess::yes;
        if (may_embed) at = end;
      }
    }
    escaped = !escaped && text_[at] == '\\';
  }
  return Scan::cut_short;
}

Scan JsonScanner::word() {
  const size_t start = at_;
  while (at_ < text_.size() && !ends_word(text_[at_])) ++at_;
  if (at_ == text_.size() && !is_whole_) return Scan::cut_short;
  return at_ > start ? Scan::ok : Scan::malformed;
}

Scan JsonScanner::key(std::string_view& key) {
  const int first = peek();
  if (first != '"') return first == kEnd ? Scan::cut_short : Scan::malformed;
  size_t end = at_ + 1;
  while (end < text_.size() && text_[end] != '"') end += text_[end] == '\\' ? 2 : 1;
  const size_t colon = skip_space(end + 1);
  if (colon >= text_.size()) return Scan::cut_short;
  if (text_[colon] != ':') return Scan::malformed;
  key = text_.substr(at_ + 1, end - at_ - 1);
  at_ = colon + 1;
  return Scan::ok;
}

Scan JsonScanner::value(Within within, std::string_view& value) {
  std::bitset<kMaxNesting> is_object;
  size_t depth = 0;
  const size_t start = at_ = skip_space(at_);
  do {
    Within around = within;
    if (depth > 0) {
      around = is_object[depth - 1] ? Within::object : Within::array;
      if (peek() == (around == Within::object ? '}' : ']')) {
        ++at_;
        --depth;
        continue;
      }
      std::string_view ignored;
      const Scan scan = around == Within::object ? key(ignored) : Scan::ok;
      if (scan != Scan::ok) return scan;
      at_ = skip_space(at_);
    }
    if (at_ == text_.size()) return Scan::cut_short;
    const char first = text_[at_];
    if (first == '{' || first == '[') {
      if (depth == kMaxNesting) return Scan::too_deep;
      is_object[depth++] = first == '{';
      ++at_;
    } else if (around == Within::object && (first == ',' || first == '}')) {
      // Kineto writes a key with no value where a vendor's field is empty.
    } else if (const Scan scan = first == '"' ? string(around) : word(); scan != Scan::ok) {
      return scan;
    }
  } while (depth > 0);
  value = text_.substr(start, at_ - start);
  return Scan::ok;
}

size_t before_space(std::string_view text, size_t at) {
  while (at > 0 && is_space(text[at - 1])) --at;
  return at;
}

size_t last_event_end(std::string_view text) {
  for (size_t at = text.rfind('{'); at != std::string_view::npos && at > 0; at = text.rfind('{', at - 1)) {
    const size_t comma = before_space(text, at);
    if (comma == 0 || text[comma - 1] != ',') continue;
    const size_t end = before_space(text, comma - 1);
    if (end > 0 && text[end - 1] == '}') return end;
  }
  return 0;
}

}  // namespace opscope::chrome
