#include "import/chrome/parser.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include "import/chrome/event_decoder.hpp"
#include "import/chrome/pieces_ahead.hpp"

namespace opscope::chrome {
namespace {

constexpr size_t kProbeBytes = 1 << 10;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view kEventListKey = "\"traceEvents\"";
constexpr size_t kNotFound = std::string_view::npos;

// The part of the input that has been read and not yet used. One byte before it and the decoder's padding
// after it are valid memory.
class Window {
 public:
  explicit Window(const ReadBytes& read) : read_(read) {}

  std::string_view text() const { return {bytes_.data() + begin_, end_ - begin_}; }
  bool is_whole() const { return is_whole_; }
  uint64_t offset() const { return offset_; }
  std::span<char> with_margins(size_t bytes) { return {bytes_.data() + begin_ - 1, bytes + 2}; }

  void drop(size_t bytes) {
    begin_ += bytes;
    offset_ += bytes;
  }

  // The reader has passed over whatever it does not hold before that place.
  void move_to(uint64_t offset) {
    begin_ += std::min<uint64_t>(offset - offset_, end_ - begin_);
    offset_ = offset;
  }

  // Afterwards it holds at least `bytes`, or all that is left.
  void fill(size_t bytes) {
    const size_t held = end_ - begin_;
    if (held >= bytes || is_whole_) return;
    const size_t wanted = bytes + kPieceBytes;
    std::memmove(bytes_.data() + 1, bytes_.data() + begin_, held);
    bytes_.resize(std::max(bytes_.size(), wanted + 2 + EventDecoder::kPaddingBytes));
    begin_ = 1;
    end_ = 1 + held + read_({bytes_.data() + 1 + held, wanted - held});
    is_whole_ = end_ - begin_ < wanted;
  }

 private:
  const ReadBytes& read_;
  std::vector<char> bytes_ = std::vector<char>(1);
  size_t begin_ = 1;
  size_t end_ = 1;
  uint64_t offset_ = 0;
  bool is_whole_ = false;
};

// Whether `text` starts with an event, as far as its first bytes can tell.
bool starts_event(std::string_view text) {
  static constexpr std::string_view kKeys[] = {"ph", "name", "cat", "ts", "dur", "pid", "tid", "args", "id"};
  if (!text.starts_with('{')) return false;
  JsonScanner scanner(text.substr(1, kProbeBytes), false);
  std::string_view key, value;
  bool has_event_key = false;
  while (scanner.key(key) == Scan::ok && key != "traceEvents") {
    if (key == "ph") return true;
    has_event_key |= std::ranges::find(kKeys, key) != std::end(kKeys);
    const Scan scan = scanner.value(Within::object, value);
    if (scan != Scan::ok) return scan == Scan::cut_short && has_event_key && text.size() > kProbeBytes;
  }
  return false;
}

// Whether `text`, which starts with a closing bracket, goes on with a member that only the document has.
bool ends_event_list(std::string_view text) {
  static constexpr std::string_view kKeys[] = {"traceName",
                                               "displayTimeUnit",
                                               "baseTimeNanoseconds",
                                               "distributedInfo",
                                               "deviceProperties",
                                               "schemaVersion",
                                               "INFO",
                                               "ERROR"};
  std::string_view key;
  return JsonScanner(text.substr(1, 64)).key(key) == Scan::ok &&
         std::ranges::find(kKeys, key) != std::end(kKeys);
}

// The length of a byte-order mark, and of any lines of other text before the JSON, such as a program's log.
size_t preamble_bytes(std::string_view head) {
  const size_t mark = head.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
  head = head.substr(0, 4 * kProbeBytes);
  for (size_t line = mark; line < head.size(); line = std::min(head.find('\n', line), head.size()) + 1) {
    JsonScanner scanner(head.substr(line));
    const int first = scanner.peek();
    if (first == '{') return line;
    if (first != '[') continue;
    scanner.advance();
    if (scanner.peek() == '{') return line;
  }
  return mark;
}

class Parser {
 public:
  Parser(const ReadBytes& read, PiecesAhead* ahead, EventHandler& handler, Quality& quality)
      : window_(read), ahead_(ahead), handler_(handler), quality_(quality), decoder_(handler, quality) {}

  ParseResult run() {
    window_.fill(kPieceBytes);
    window_.drop(preamble_bytes(window_.text()));
    // Files that were appended to hold several documents.
    for (int next = peek(); next != JsonScanner::kEnd; next = peek()) {
      if (next == '[') {
        window_.drop(1);
        read_events(true);
      } else if (starts_event(window_.text())) {
        read_events(true);
      } else if (next == '{') {
        window_.drop(1);
        read_members();
      } else if (result_.has_event_list && seek_event()) {
        quality_.skip("malformed-event");
        read_events(true);
      } else {
        break;
      }
    }
    result_.events = decoder_.events() + (ahead_ != nullptr ? ahead_->events() : 0);
    return result_;
  }

 private:
  int peek() {
    while (true) {
      window_.fill(kPieceBytes / 16);
      JsonScanner scanner(window_.text());
      const int next = scanner.peek();
      window_.drop(scanner.position());
      if (next != JsonScanner::kEnd || window_.is_whole()) {
        window_.fill(kPieceBytes / 16);
        return next;
      }
    }
  }

  // Runs `scan` from the front of the window, which grows until it is enough. Drops what a good scan took,
  // and otherwise sets `stopped_at_`.
  template <typename ScanFront>
  Scan scan_front(ScanFront scan) {
    while (true) {
      const std::string_view text = window_.text();
      JsonScanner scanner(text, window_.is_whole());
      const Scan result = scan(scanner);
      if (result == Scan::ok) window_.drop(scanner.position());
      stopped_at_ = scanner.position();
      if (result != Scan::cut_short || window_.is_whole() || text.size() >= kMaxEventBytes) return result;
      window_.fill(std::min(2 * text.size() + 1, kMaxEventBytes));
    }
  }

  // Drops bytes up to where `find` first finds something, and gives whether it did.
  template <typename Find>
  bool seek(Find find) {
    constexpr size_t kOverlapBytes = 2 * kProbeBytes;
    while (true) {
      window_.fill(2 * kOverlapBytes);
      const std::string_view text = window_.text();
      const size_t at = find(text);
      if (at != kNotFound || window_.is_whole()) {
        window_.drop(std::min(at, text.size()));
        return at != kNotFound;
      }
      window_.drop(text.size() - kOverlapBytes);
    }
  }

  // Stops at the next event, or at the end of their list.
  bool seek_event() {
    return seek([](std::string_view text) {
      for (size_t at = 0; at < text.size(); ++at) {
        if (text[at] != '{' && text[at] != ']') continue;
        const std::string_view before = text.substr(0, before_space(text, at));
        if (text[at] == ']' ? before.ends_with('}') && ends_event_list(text.substr(at))
                            : !before.ends_with("\"args\":") && starts_event(text.substr(at))) {
          return at;
        }
      }
      return kNotFound;
    });
  }

  void read_members() {
    while (peek() != '}') {
      std::string_view key, value;
      const Scan scan = scan_front([&](JsonScanner& scanner) {
        const Scan found = scanner.key(key);
        return found != Scan::ok || key == "traceEvents" ? found : scanner.value(Within::object, value);
      });
      if (scan == Scan::ok && key != "traceEvents") {
        handler_.on_metadata(key, JsonValue(value));
      } else if (scan == Scan::ok) {
        if (peek() != '[') continue;
        window_.drop(1);
        read_events(false);
      } else if (!recover_members(scan)) {
        return;
      }
    }
    window_.drop(1);
  }

  // After a top-level member that cannot be read, only the events are worth a search.
  bool recover_members(Scan scan) {
    result_.cut_short |= scan == Scan::cut_short && window_.is_whole();
    if (window_.text().empty()) return false;
    window_.drop(std::max<size_t>(stopped_at_, 1));
    if (scan == Scan::malformed && result_.has_event_list) {
      // A stray bracket ended the list early.
      if (!seek_event()) return false;
      quality_.skip("malformed-event");
      read_events(false);
      return true;
    }
    return seek([](std::string_view text) { return text.find(kEventListKey); });
  }

  // The format lets a bare array go without its closing bracket.
  void read_events(bool may_be_open) {
    result_.has_event_list = true;
    for (int next = peek(); next != ']'; next = peek()) {
      if (next == JsonScanner::kEnd) {
        result_.cut_short |= !may_be_open;
        return;
      }
      if (next == '[' && opens_list_again()) {
        window_.drop(1);
      } else if (next != '{' || window_.offset() < dirty_until_ || !read_clean_piece()) {
        read_one_event(next);
      }
    }
    window_.drop(1);
  }

  // A writer that was restarted does so.
  bool opens_list_again() const { return JsonScanner(window_.text().substr(1, 256)).peek() == '{'; }

  bool read_clean_piece() {
    window_.fill(kPieceBytes);
    const uint64_t start = window_.offset(), cut = ahead_ != nullptr ? ahead_->next_cut(start) : UINT64_MAX;
    if (cut == start) {
      window_.move_to(ahead_->give_events(handler_, quality_));
      return window_.offset() > start;
    }
    const std::string_view text = window_.text().substr(0, std::min(cut - start, 2 * kPieceBytes) + 1);
    const size_t bytes = last_event_end(text);
    const size_t done = bytes == 0 ? 0 : decoder_.decode_clean(window_.with_margins(bytes)) - 1;
    // simdjson indexes a whole piece at once, so starting anew after each dirty event could be quadratic.
    if (done < bytes / 2 || bytes == 0) dirty_until_ = window_.offset() + (bytes == 0 ? text.size() : bytes);
    window_.drop(done);
    return done > 0;
  }

  void read_one_event(int first) {
    if (first != '{') return skip_stray_text();
    const Scan scan = scan_front([&](JsonScanner& scanner) { return decoder_.decode_dirty(scanner); });
    if (scan == Scan::ok) return;
    const bool met_end = scan == Scan::cut_short && window_.is_whole();
    // An event that broke off takes those after it for its own arguments, so the search for the next one goes
    // over the same bytes. The budget keeps that linear.
    const size_t scanned_bytes = scan == Scan::cut_short ? window_.text().size() : stopped_at_;
    rescanned_bytes_ += scanned_bytes;
    const bool may_rescan = rescanned_bytes_ < 8 * (kMaxEventBytes + window_.offset());
    window_.drop(may_rescan ? 1 : std::max<size_t>(scanned_bytes, 1));
    const uint64_t start = window_.offset();
    const bool is_last = !seek_event();
    result_.cut_short |= met_end && is_last;
    quality_.skip(met_end && is_last                           ? "cut-short"
                  : scan == Scan::too_deep                     ? "too-deep"
                  : window_.offset() - start >= kMaxEventBytes ? "event-too-large"
                                                               : "malformed-event");
  }

  void skip_stray_text() {
    quality_.skip("malformed-event");
    // A null or a number takes no more with it than itself, not even the end of the list.
    std::string_view value;
    JsonScanner scanner(window_.text().substr(0, 64), false);
    if (scanner.value(Within::array, value) == Scan::ok && (scanner.peek() == '{' || scanner.peek() == ']')) {
      return window_.drop(scanner.position());
    }
    seek_event();
  }

  Window window_;
  PiecesAhead* ahead_;
  EventHandler& handler_;
  Quality& quality_;
  EventDecoder decoder_;
  ParseResult result_;
  uint64_t dirty_until_ = 0;
  uint64_t rescanned_bytes_ = 0;
  size_t stopped_at_ = 0;
};

}  // namespace

ParseResult parse_trace(const ReadBytes& read, EventHandler& handler, Quality& quality, size_t helpers) {
  if (helpers == 0) return Parser(read, nullptr, handler, quality).run();
  // More would only wait for the one that unpacks, or for the handler.
  constexpr size_t kMostHelpers = 3;
  PiecesAhead ahead(read, std::min(helpers, kMostHelpers));
  const ReadBytes from_pieces = std::bind_front(&PiecesAhead::read, &ahead);
  return Parser(from_pieces, &ahead, handler, quality).run();
}

bool may_be_trace(std::string_view head) {
  head.remove_prefix(preamble_bytes(head));
  return JsonScanner(head).peek() == '{' || looks_like_trace(head);
}

bool looks_like_trace(std::string_view head) {
  if (head.starts_with(kByteOrderMark)) head.remove_prefix(kByteOrderMark.size());
  const int first = JsonScanner(head).peek();
  if (first != '{' && first != '[') return false;
  // The events may lie beyond the head, after a long description of the job.
  for (const std::string_view key : {kEventListKey, {"\"deviceProperties\""}, {"\"displayTimeUnit\""}}) {
    if (first == '{' && head.find(key) != kNotFound) return true;
  }
  const auto has = [&](std::string_view key) { return head.find(key) != kNotFound; };
  return has("\"ph\"") && (has("\"ts\"") || has("\"pid\""));
}

}  // namespace opscope::chrome
