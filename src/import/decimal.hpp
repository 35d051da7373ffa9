#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace opscope {

// For parse_scaled(). GCC returns an optional through memory, in a way that stalls the processor.
bool parse_scaled_into(std::string_view text, int decimals, int64_t& value);

// The decimal number `text` times 10^`decimals`, worked out from its digits and rounded to the nearest whole
// number: ("1736405443863674.401", 3) is exact, which no double could be. An exponent is allowed. Nothing if
// `text` is not a number or the result does not fit.
inline std::optional<int64_t> parse_scaled(std::string_view text, int decimals) {
  int64_t value = 0;
  return parse_scaled_into(text, decimals, value) ? std::optional(value) : std::nullopt;
}

// Nothing for NaN and infinities too.
std::optional<double> parse_real(std::string_view text);

}  // namespace opscope
