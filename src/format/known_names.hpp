#pragma once

#include <bitset>
#include <set>
#include <string>

#include "base/settings.hpp"

namespace opscope::format {

// The kinds that a job's processes have registered, and the devices that they have opened.
struct KnownNames {
  std::set<std::string, std::less<>> kinds;
  std::bitset<kDeviceLimit> devices;
};

// Adds those of one recording. Throws Error.
void add_known_names(const std::string& trace_path, KnownNames& known);

}  // namespace opscope::format
