#include "report/units.hpp"

#include <fmt/format.h>

#include <span>

namespace opscope {
namespace {

std::string scaled(double value, std::span<const std::string_view> units) {
  if (value < 0) return "-" + scaled(-value, units);
  size_t unit = 0;
  for (; value >= 999.5 && unit + 1 < units.size(); ++unit) value /= 1000;
  const int decimals = unit == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f} {}", value, decimals, units[unit]);
}

}  // namespace

std::string format_count(int64_t count) {
  std::string text = fmt::to_string(count);
  const size_t sign = count < 0 ? 1 : 0;
  for (size_t at = text.size(); at > sign + 3;) text.insert(at -= 3, 1, ',');
  return text;
}

std::string format_duration(int64_t duration_ns) {
  static constexpr std::string_view kUnits[] = {"ns", "µs", "ms", "s"};
  const int64_t seconds = duration_ns / 1'000'000'000;
  if (seconds >= 3600) return fmt::format("{} h {:02} min", seconds / 3600, seconds / 60 % 60);
  if (seconds >= 600) return fmt::format("{} min {:02} s", seconds / 60, seconds % 60);
  return scaled(static_cast<double>(duration_ns), kUnits);
}

std::string format_bytes(double bytes) {
  static constexpr std::string_view kUnits[] = {"B", "kB", "MB", "GB", "TB", "PB"};
  return scaled(bytes, kUnits);
}

std::string format_flops(double flops_per_second) {
  static constexpr std::string_view kUnits[] = {"", "k", "M", "G", "T", "P"};
  return scaled(flops_per_second, kUnits);
}

std::string format_share(double share) {
  return share > 0 && share < 0.0005 ? "<0.1%" : fmt::format("{:.1f}%", share * 100);
}

std::string format_counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(static_cast<int64_t>(count)), noun, count == 1 ? "" : "s");
}

}  // namespace opscope
