#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace opscope {

// The decimal number `text` times 10^`decimals`, worked out from its digits and rounded to the nearest whole
// number: ("1736405443863674.401", 3) is exact, which no double could be. An exponent is allowed. Nothing if
// `text` is not a number or the result does not fit.
std::optional<int64_t> parse_scaled(std::string_view text, int decimals);

// Nothing for NaN and infinities too.
std::optional<double> parse_real(std::string_view text);

}  // namespace opscope
