#pragma once

#include <filesystem>
#include <functional>

namespace opscope {

// Has `fill` write into a directory beside `path`, which then takes its name. `path` must be new or empty.
// Throws Error, and leaves nothing behind then.
void write_whole_directory(const std::filesystem::path& path,
                           const std::function<void(const std::filesystem::path&)>& fill);

}  // namespace opscope
