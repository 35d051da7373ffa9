#pragma once

#include <optional>
#include <string>
#include <vector>

#include "format/records.hpp"
#include "format/trace_writer.hpp"

// Flight mode's file with a row for every step, and how it is made smaller.
namespace opscope::format {

// Keeps the rows whose count is a multiple of `every`, and slow steps too if `spares_slow`.
void keep_one_in(std::vector<StepEnd>& rows, uint64_t every, uint64_t& count, bool spares_slow);

struct ThinnedFile {
  uint64_t bytes = 0;
  uint64_t thinned_to = 1;
};

// Takes out every other row, or joins the file's blocks where that saves enough. Slow steps stay, up to a
// quarter of `share_bytes`. The old file stands until the new one, at `scratch_path`, is whole. Gives nothing
// if it fails, and the file is then as it was.
std::optional<ThinnedFile> thin_step_file(const std::string& path, const std::string& scratch_path,
                                          uint64_t share_bytes, BlockMaker& maker);

}  // namespace opscope::format
