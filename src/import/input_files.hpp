#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "import/reader.hpp"

namespace opscope {

inline constexpr size_t kHeadBytes = 64 << 10;

struct InputListing {
  std::vector<InputFile> files;       // each once, in the order of their paths within a directory
  std::vector<std::string> problems;  // a line for each file or directory that could not be opened
};

// The regular files at and under `paths`, with their heads. Throws Error if a path is missing, or is a pipe
// or a device.
InputListing list_input_files(const std::vector<std::filesystem::path>& paths);

}  // namespace opscope
