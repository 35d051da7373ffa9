#pragma once

#include <filesystem>
#include <vector>

#include "model/tables.hpp"

namespace opscope {

// Where a source's tables came from.
struct SourceFile {
  enum class Sort : uint8_t { recording, other_profilers, converted };

  std::filesystem::path path;
  Sort sort = Sort::other_profilers;
};

// Makes sure that sources of any formats are one job, once. It leaves out what a converted or exported file
// repeats, with a note, and throws Error where two sources must be of different jobs. `files` has an entry
// for each source.
void keep_one_job(std::vector<Tables>& sources, const std::vector<SourceFile>& files, Quality& quality);

}  // namespace opscope
