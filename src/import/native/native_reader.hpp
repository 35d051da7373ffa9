#pragma once

#include "import/reader.hpp"

namespace opscope {

// Comes before any reader claims files. Of those that were found under `paths`, it leaves out what lies in or
// below a trace's directory and is no recording, such as a converted copy. Throws Error if one of `paths`
// holds several jobs.
void set_aside_beside_recordings(const std::vector<std::filesystem::path>& paths,
                                 std::vector<InputFile>& files);

// opscope's own trace files, with the pools beside them.
std::vector<ReadJob> claim_native_files(std::vector<InputFile>& files);

// Only the last few seconds of each of these trace files. `judge` may correct what a file alone says of its
// process.
using JudgeProcess = std::function<void(const std::string& path, Process& process)>;
std::vector<Tables> read_native_tails(const std::vector<std::string>& paths, const JudgeProcess& judge);

}  // namespace opscope
