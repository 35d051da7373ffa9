#pragma once

#include <filesystem>

#include "model/tables.hpp"

namespace opscope {

struct ExportedData {
  size_t files = 0;
  uint64_t bytes = 0;
};

// Makes a directory with a file for each rank, device and tag, which holds that tag's reports one after
// another in time order, and an index.csv that tells the reports apart. It appears whole or not at all.
// Throws Error if it exists and is not empty.
ExportedData export_tagged_data(const Trace& trace, const std::filesystem::path& directory);

}  // namespace opscope
