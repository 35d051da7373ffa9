#pragma once

#include <filesystem>

#include "import/reader.hpp"

// Tar and zip files.
namespace opscope::archives {

inline constexpr uint64_t kMostMembers = 200'000;

// Zip, or tar that is plain or compressed by gzip, bzip2, xz or zstd.
bool can_unpack(const InputFile& file);

// Writes the regular files under `into`, which is new, and nowhere else. Gives what was left out or lost.
// Throws Error if it inflates past the limits of input.hpp, has too many members, or gives no file at all.
Quality unpack(const std::filesystem::path& path, const std::filesystem::path& into);

}  // namespace opscope::archives
