#include "import/chrome/json_value.hpp"

#include <charconv>

#include "base/text.hpp"

namespace opscope::chrome {
namespace {

std::optional<uint64_t> parse_hex(std::string_view digits) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, 16);
  if (error != std::errc{} || end != digits.data() + digits.size()) return std::nullopt;
  return value;
}

// The code unit of the \uXXXX that `text` starts with.
std::optional<uint64_t> code_unit(std::string_view text) {
  return text.size() >= 6 && text.starts_with("\\u") ? parse_hex(text.substr(2, 4)) : std::nullopt;
}

// Gives the bytes that it took. A backslash that begins no escape stands for itself.
size_t append_escape(std::string_view text, std::string& to) {
  if (const auto high = code_unit(text)) {
    const uint64_t low = code_unit(text.substr(6)).value_or(0);
    const bool is_pair = (*high & 0xFC00) == 0xD800 && (low & 0xFC00) == 0xDC00;
    append_utf8(to, is_pair ? 0x10000 + ((*high & 0x3FF) << 10) + (low & 0x3FF) : *high);
    return is_pair ? 12 : 6;
  }
  const size_t which = text.size() > 1 ? std::string_view("\"\\/bfnrt").find(text[1]) : std::string::npos;
  to += which == std::string::npos ? '\\' : "\"\\/\b\f\n\r\t"[which];
  return which == std::string::npos ? 1 : 2;
}

}  // namespace

std::string_view JsonValue::text(std::string& scratch) const {
  if (!is_string()) return *this ? json_ : std::string_view();
  std::string_view rest = bare();
  size_t at = rest.find('\\');
  if (at == std::string_view::npos) return rest;
  scratch.clear();
  for (; at != std::string_view::npos; at = rest.find('\\')) {
    scratch += rest.substr(0, at);
    rest.remove_prefix(at + append_escape(rest.substr(at), scratch));
  }
  return scratch += rest;
}

std::string JsonValue::text() const {
  std::string scratch;
  return std::string(text(scratch));
}

bool JsonValue::read_bits(int64_t& value) const {
  const std::string_view digits = bare();
  const auto bits = digits.starts_with("0x") ? parse_hex(digits.substr(2)) : parse_integer<uint64_t>(digits);
  const std::optional<int64_t> read = bits ? static_cast<int64_t>(*bits) : parse_integer(digits);
  value = read.value_or(0);
  return read.has_value();
}

std::optional<double> JsonValue::real() const { return parse_real(bare()); }

JsonValue JsonValue::operator[](std::string_view key) const {
  JsonValue found;
  for_each_member([&](std::string_view name, JsonValue value) {
    if (name == key) found = value;
  });
  return found;
}

}  // namespace opscope::chrome
