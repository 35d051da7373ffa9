#include "import/chrome/event_decoder.hpp"

#include <simdjson.h>

#include <utility>

#include "import/text_match.hpp"
#include "model/tables.hpp"

namespace opscope::chrome {
namespace {

namespace json = simdjson::ondemand;

static_assert(EventDecoder::kPaddingBytes >= simdjson::SIMDJSON_PADDING);

// A token runs up to the next one, so it ends with any white space between them.
std::string_view trim_end(std::string_view token) {
  while (!token.empty() && is_space(token.back())) token.remove_suffix(1);
  return token;
}

// The key lies between its opening quote and the last quote before the value.
std::string_view key_before(const char* key, const char* value) {
  while (*--value != '"') {
  }
  return {key, static_cast<size_t>(value - key)};
}

bool is_scalar(std::string_view token) {
  const char first = token.empty() ? ',' : token.front();
  if (first == '"') return token.size() >= 2 && token.back() == '"';
  return first != ',' && first != ':' && first != '}' && first != ']';
}

std::string_view take_nested(json::value& value, std::string_view token) {
  std::string_view text;
  if (token.starts_with('[')) {
    json::array array;
    if (value.get(array) || array.raw_json().get(text)) return {};
  } else {
    json::object object;
    if (value.get(object) || object.raw_json().get(text)) return {};
  }
  text = trim_end(text);
  if (!text.ends_with(token.front() == '[' ? ']' : '}')) return {};
  // simdjson only counts the brackets in what it skips. One stray quote can carry it into later events, which
  // have colons, and only a long value can pass the limit on nesting.
  if (text.size() <= 2 * kMaxNesting && text.find(':') == std::string_view::npos) return text;
  std::string_view scanned;
  const bool agrees =
      JsonScanner(text).value(Within::object, scanned) == Scan::ok && scanned.size() == text.size();
  return agrees ? text : std::string_view();
}

// Gives the value's text, or nothing if it is not clean. `token` is its first token.
[[gnu::always_inline]] inline std::string_view take_value(json::value& value, std::string_view token) {
  if (token.starts_with('[') || token.starts_with('{')) return take_nested(value, token);
  const std::string_view text = trim_end(token);
  return is_scalar(text) ? text : std::string_view();
}

// Calls visit(key, value, first token) until it gives false. Gives whether the object was clean.
template <typename Visit>
bool visit_members(json::value& value, Visit visit) {
  json::object object;
  if (value.get_object().get(object)) return false;
  for (auto result : object) {
    if (result.error()) return false;
    json::field& field = result.value_unsafe();
    const std::string_view token = field.value().raw_json_token();
    if (!visit(key_before(field.key().raw(), token.data()), field.value(), token)) return false;
  }
  return true;
}

int64_t time_or_none(std::optional<int64_t> time_ns) {
  return time_ns && *time_ns > -kTimeLimitNs && *time_ns < kTimeLimitNs ? *time_ns : kNoTime;
}

}  // namespace

struct EventDecoder::Simd {
  json::parser parser;
};

EventDecoder::EventDecoder(EventHandler& handler, Quality& quality)
    : handler_(handler), quality_(quality), simd_(std::make_unique<Simd>()) {}

EventDecoder::~EventDecoder() = default;

void EventDecoder::begin_event() {
  event_.pid = event_.tid = event_.id = phase_ = name_ = category_ = start_ = duration_ = {};
  args_.clear();
  others_.clear();
}

[[gnu::always_inline]] inline void EventDecoder::set(std::string_view key, JsonValue value) {
  JsonValue* const field = equals(key, "ph")     ? &phase_
                           : equals(key, "ts")   ? &start_
                           : equals(key, "id")   ? &event_.id
                           : equals(key, "pid")  ? &event_.pid
                           : equals(key, "tid")  ? &event_.tid
                           : equals(key, "cat")  ? &category_
                           : equals(key, "dur")  ? &duration_
                           : equals(key, "name") ? &name_
                                                 : nullptr;
  if (field != nullptr) {
    *field = value;
  } else {
    others_.push_back({key, value});
  }
}

void EventDecoder::end_event(std::string_view json) {
  const std::string_view phase = phase_.is_string() ? phase_.bare() : std::string_view();
  // Writers that put a comma after each event end the array with {}.
  if (!phase_ && !name_ && !start_ && others_.empty() && args_.empty()) return;
  if (phase.size() != 1 && !(start_ && duration_)) return quality_.skip("no-phase");
  if (name_.json().size() > kMaxNameBytes) return quality_.skip("name-too-long");
  event_.phase = phase.size() == 1 ? phase.front() : 'X';
  event_.name = name_.text(name_text_);
  event_.category = category_.text(category_text_);
  event_.start_ns = time_or_none(start_.microseconds_as_ns());
  const int64_t duration_ns = duration_ ? time_or_none(duration_.microseconds_as_ns()) : kNoTime;
  const bool has_end = event_.start_ns != kNoTime && duration_ns != kNoTime;
  event_.end_ns = has_end ? event_.start_ns + duration_ns : kNoTime;
  event_.json = json;
  event_.args = args_;
  event_.others = others_;
  ++events_;
  handler_.on_event(event_);
}

size_t EventDecoder::decode_clean(std::span<char> piece) {
  const auto add_arg = [&](std::string_view key, json::value& value, std::string_view token) {
    const std::string_view text = take_value(value, token);
    args_.push_back({key, JsonValue(text)});
    return !text.empty();
  };
  const auto add_member = [&](std::string_view key, json::value& value, std::string_view token) {
    if (equals(key, "args") && token.starts_with('{')) return visit_members(value, add_arg);
    const std::string_view text = take_value(value, token);
    set(key, JsonValue(text));
    return !text.empty();
  };

  const char first = std::exchange(piece.front(), '[');
  const char last = std::exchange(piece.back(), ']');
  size_t done = 1;
  json::document document;
  json::array events;
  if (!simd_->parser.iterate(piece.data(), piece.size(), piece.size() + kPaddingBytes).get(document) &&
      !document.get_array().get(events)) {
    for (auto result : events) {
      begin_event();
      const char* next = nullptr;
      if (result.error() || !visit_members(result.value_unsafe(), add_member) ||
          document.current_location().get(next)) {
        break;
      }
      // A brace in a name with unescaped quotes can pass for the end of the event.
      if (*next != ',' && *next != ']') break;
      const size_t start = std::exchange(done, static_cast<size_t>(next - piece.data()));
      end_event({piece.data() + start, next});
    }
  }
  piece.front() = first;
  piece.back() = last;
  return done;
}

Scan EventDecoder::decode_dirty(JsonScanner& scanner) {
  begin_event();
  const size_t start = scanner.position();
  scanner.advance();
  while (scanner.peek() != '}') {
    std::string_view key, text;
    Scan scan = scanner.key(key);
    if (scan == Scan::ok) scan = scanner.value(Within::object, text);
    if (scan != Scan::ok) return scan;
    const JsonValue value(text);
    if (key == "args" && value.is_object()) {
      value.for_each_member([&](std::string_view name, JsonValue arg) { args_.push_back({name, arg}); });
    } else {
      set(key, value);
    }
  }
  scanner.advance();
  end_event(scanner.taken().substr(start));
  return Scan::ok;
}

}  // namespace opscope::chrome
