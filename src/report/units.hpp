#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Figures as people read them: three significant digits and a unit.
namespace opscope {

std::string format_count(int64_t count);  // 1,234,567
std::string format_duration(int64_t duration_ns);
std::string format_bytes(double bytes);
std::string format_flops(double flops_per_second);  // 1.23 G
std::string format_share(double share);             // 0.25 is 25.0%
// "1 step", "2 steps"
std::string format_counted(uint64_t count, std::string_view noun);

inline double share_of(int64_t part, int64_t whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

}  // namespace opscope
