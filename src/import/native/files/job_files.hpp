#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "import/native/recording_reader.hpp"
#include "import/reader.hpp"

// Which of opscope's trace files make one job.
namespace opscope {

// Throws Error if the trace files that were found in `directory` are of several jobs.
void refuse_several_jobs(const std::filesystem::path& directory, const std::vector<std::string>& trace_files);

// Jobs that were named one by one may be the nodes of one, unless they have a rank in common: then this
// throws Error. So it does for two directories that have one id and a rank in common. It needs the
// recordings' roles.
void refuse_jobs_with_one_rank(std::span<const ReadRecording> recordings, std::span<const std::string> paths);

// Keeps one file of each recording: the one that lies highest, as copies and snapshots lie below.
void drop_copied_recordings(std::vector<InputFile>& trace_files, Quality& quality);

// Counts the job's processes of which the directory has no recording. Each lost one event at the least.
void note_absent_processes(const std::filesystem::path& directory, Quality& quality);

}  // namespace opscope
