// The tolerant scanner and the decoding of values. On valid JSON they must agree with simdjson.
#include <simdjson.h>

#include <cstdlib>

#include "import/chrome/json_value.hpp"

namespace {

using opscope::chrome::JsonValue;

constexpr int kMaxDepth = 16;

void require(bool holds) {
  if (!holds) std::abort();
}

std::vector<JsonValue> children_of(JsonValue value) {
  std::vector<JsonValue> children;
  value.for_each_element([&](JsonValue child) { children.push_back(child); });
  value.for_each_member([&](std::string_view, JsonValue child) { children.push_back(child); });
  return children;
}

void decode(JsonValue value, int depth) {
  value.text();
  value.integer();
  value.real();
  value.microseconds_as_ns();
  if (depth == kMaxDepth) return;
  for (const JsonValue child : children_of(value)) decode(child, depth + 1);
}

void compare(JsonValue value, simdjson::dom::element strict, int depth) {
  if (strict.is_string()) require(value.text() == strict.get_string().value());
  if (strict.is_int64()) require(value.integer() == strict.get_int64().value());
  std::vector<simdjson::dom::element> expected;
  if (strict.is_array()) {
    for (const auto child : simdjson::dom::array(strict)) expected.push_back(child);
  } else if (strict.is_object()) {
    for (const auto member : simdjson::dom::object(strict)) expected.push_back(member.value);
  }
  const std::vector<JsonValue> children = children_of(value);
  require(children.size() == expected.size());
  for (size_t at = 0; depth < kMaxDepth && at < children.size(); ++at)
    compare(children[at], expected[at], depth + 1);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const std::string text = "[" + std::string(data, size) + "]";
  decode(JsonValue({data, size}), 0);
  decode(JsonValue(text), 0);
  static simdjson::dom::parser parser;
  simdjson::dom::element strict;
  if (parser.parse(text).get(strict) == simdjson::SUCCESS) compare(JsonValue(text), strict, 0);
  return 0;
}
