#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The options of a recording. Each is one row of the table in options.cpp.
namespace opscope {

inline constexpr size_t kDeviceLimit = 256;

struct Option {
  struct Type {
    std::string_view placeholder;  // for the help
    // Gives what is kept of a value, or throws Error with what the option takes. Without it, the value must
    // be one of a placeholder such as "on|off", or else any text will do.
    std::string (*parse)(std::string_view value) = nullptr;
    char separator = ',';              // between the items of a list in JSON
    std::string_view when_empty = "";  // what an empty list stands for
  };

  std::string_view name;
  Type type;
  std::string_view by_default;
  std::string_view help;  // of `run`'s flag; with none, it has no flag
  std::string_view graph_engine_name;

  std::string parse(std::string_view value) const;
};

// In the order in which one source's values are applied, so that a preset comes before what refines it.
std::span<const Option> all_options();
// The name may be GraphEngine's. Throws Error, with the nearest name.
const Option& option_named(std::string_view name);

// What counts as slow. One of the two is 0.
struct Threshold {
  int64_t duration_ns = 0;
  double multiple = 0;  // of the running median
};

std::optional<Threshold> parse_threshold(std::string_view text);
std::bitset<kDeviceLimit> parse_devices(std::string_view list);
// A word of a list of kinds, without the minus that takes it out.
std::string_view without_sign(std::string_view word);
// The names in a list of kinds that are neither built in nor "all".
std::vector<std::string_view> registered_kinds_in(std::string_view list);

}  // namespace opscope
