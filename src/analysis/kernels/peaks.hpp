#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "model/tables.hpp"

namespace opscope {

inline constexpr std::string_view kMemoryPeak = "memory";

// What hardware can do in a second: dense operations by element type, and bytes of memory.
struct Peaks {
  std::map<std::string, double, std::less<>> rates;
  std::string source;

  std::optional<double> of(std::string_view type) const;
};

// As its maker states them, for a device of this name. Empty for one that is not in the table.
Peaks peaks_of_model(std::string_view device_name);
// Takes words such as "bfloat16=989T" and "memory=3.35T". Throws Error.
Peaks parse_peaks(std::span<const std::string> words);
// Of all the cores that this process may use. It takes about a quarter of a second.
Peaks measure_cpu_peaks();

}  // namespace opscope
