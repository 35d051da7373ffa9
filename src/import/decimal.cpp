#include "import/decimal.hpp"

#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

#include "base/text.hpp"

namespace opscope {
namespace {

std::string_view take_digits(std::string_view& text) {
  size_t count = 0;
  while (count < text.size() && text[count] >= '0' && text[count] <= '9') ++count;
  const std::string_view digits = text.substr(0, count);
  text.remove_prefix(count);
  return digits;
}

bool take(std::string_view& text, char wanted) {
  const bool found = text.starts_with(wanted);
  if (found) text.remove_prefix(1);
  return found;
}

// In one word: neighbouring digits are joined in pairs, then in fours, and then all.
bool add_eight_digits(const char* text, uint64_t& value) {
  constexpr uint64_t kEachByte = 0x0101010101010101;
  static_assert(std::endian::native == std::endian::little);
  uint64_t word = 0;
  std::memcpy(&word, text, sizeof word);
  word ^= '0' * kEachByte;
  if (((word | (word + (0x80 - 10) * kEachByte)) & 0x80 * kEachByte) != 0) return false;
  word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
  word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
  value = value * 100'000'000 + ((word * 10'000 + (word >> 32)) & 0xFFFFFFFF);
  return true;
}

// Nearly every time in a trace is digits with a point at most, which need no rounding and cannot overflow.
bool parse_plainly(std::string_view text, int decimals, int64_t& result) {
  constexpr ptrdiff_t kMostDigits = 19;
  const char *at = text.data(), *const end = at + text.size();
  uint64_t value = 0;
  const auto add_digits = [&] {
    const char* const first = at;
    for (; end - at >= 8 && add_eight_digits(at, value); at += 8) {
    }
    for (unsigned digit = 0; at != end && (digit = static_cast<unsigned>(*at - '0')) < 10; ++at)
      value = value * 10 + digit;
    return at - first;
  };
  const ptrdiff_t whole = add_digits();
  ptrdiff_t missing = decimals;
  if (at != end && *at == '.') {
    ++at;
    missing -= add_digits();
  }
  if (at != end || whole == 0 || missing < 0 || whole + decimals > kMostDigits) return false;
  for (; missing > 0; --missing) value *= 10;
  result = static_cast<int64_t>(value);
  return value <= INT64_MAX;
}

[[gnu::noinline]] std::optional<int64_t> parse_any_decimal(std::string_view text, int decimals) {
  const bool negative = take(text, '-');
  if (!negative) take(text, '+');
  const std::string_view whole = take_digits(text);
  const std::string_view fraction = take(text, '.') ? take_digits(text) : std::string_view();
  if (whole.empty() && fraction.empty()) return std::nullopt;
  int64_t shift = decimals;
  if (!text.empty()) {
    if (!take(text, 'e') && !take(text, 'E')) return std::nullopt;
    take(text, '+');
    const std::optional<int16_t> exponent = parse_integer<int16_t>(text);
    if (!exponent) return std::nullopt;
    shift += *exponent;
  }

  const int64_t kept = static_cast<int64_t>(whole.size()) + shift;
  if (kept < 0) return 0;
  const auto digit = [&](size_t at) {
    if (at < whole.size()) return whole[at] - '0';
    return at - whole.size() < fraction.size() ? fraction[at - whole.size()] - '0' : 0;
  };
  uint64_t value = 0;
  for (size_t at = 0; at < static_cast<size_t>(kept); ++at) {
    if (value > INT64_MAX / 10) return std::nullopt;
    value = value * 10 + digit(at);
  }
  value += digit(kept) >= 5 ? 1 : 0;
  if (value > INT64_MAX) return std::nullopt;
  return negative ? -static_cast<int64_t>(value) : static_cast<int64_t>(value);
}

}  // namespace

bool parse_scaled_into(std::string_view text, int decimals, int64_t& value) {
  if (parse_plainly(text, decimals, value)) return true;
  const std::optional<int64_t> other = parse_any_decimal(text, decimals);
  value = other.value_or(0);
  return other.has_value();
}

std::optional<double> parse_real(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size() || !std::isfinite(value)) return std::nullopt;
  return value;
}

}  // namespace opscope
