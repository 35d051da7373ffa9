#include "import/native/native_reader.hpp"

#include <set>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/parallel.hpp"
#include "format/file_names.hpp"
#include "import/native/process_roles.hpp"

namespace opscope {
namespace {

namespace fs = std::filesystem;

// The name counts too, so that a file whose first bytes are damaged still gives its other blocks.
bool is_trace_file(const InputFile& file) {
  const std::optional<format::ListedFile> listed = format::parse_file_name(file.path);
  return listed ? listed->suffix == format::kTraceSuffix : file.head.starts_with(format::kFileMagic);
}

void refuse_if_compressed(const InputFile& file) {
  if (file.head.starts_with(format::kFileMagic) &&
      read_small_file(file.path, format::kFileMagic.size()) != format::kFileMagic) {
    throw Error(file.path.string() +
                ": opscope's traces are compressed already, and are read in place; decompress it first");
  }
}

// The roles of a job's processes depend on each other, so they are read as one job.
std::vector<Tables> read_job(const std::vector<InputFile>& files, Progress& progress,
                             const JudgeProcess& judge) {
  std::vector<ReadRecording> recordings(files.size());
  std::vector<std::string> failures(files.size());
  parallel_for(files.size(), [&](size_t at) {
    try {
      refuse_if_compressed(files[at]);
      recordings[at] = read_recording(files[at].path, progress, judge ? ReadBy::status : ReadBy::another);
      if (judge) judge(files[at].path, recordings[at].tables.processes.front());
    } catch (const Error& error) {
      // Flight mode removes the files of helpers that have ended.
      if (files[at].named || fs::exists(files[at].path)) failures[at] = error.what();
    }
  });
  std::erase_if(failures, [](const std::string& failure) { return failure.empty(); });
  std::erase_if(recordings, [](const ReadRecording& recording) { return recording.tables.producer.empty(); });
  if (recordings.empty())
    throw Error(failures.empty() ? "the trace was removed while it was being read" : failures.front());
  assign_roles(recordings);
  for (std::string& failure : failures) recordings.front().tables.quality.mark_incomplete(std::move(failure));
  std::vector<Tables> sources;
  sources.reserve(recordings.size());
  for (ReadRecording& recording : recordings) sources.push_back(std::move(recording.tables));
  return sources;
}

}  // namespace

std::vector<Tables> read_native_tails(const std::vector<std::string>& paths, const JudgeProcess& judge) {
  std::vector<InputFile> files;
  files.reserve(paths.size());
  for (const std::string& path : paths) files.push_back({path});
  Progress progress;
  return read_job(files, progress, judge);
}

std::vector<ReadJob> claim_native_files(std::vector<InputFile>& files) {
  std::vector<InputFile> ours;
  std::set<fs::path> directories;
  uint64_t bytes = 0;
  for (const InputFile& file : files) {
    if (!is_trace_file(file)) continue;
    ours.push_back(
        {file.path, file.stored_bytes, file.head.substr(0, format::kFileMagic.size()), file.named});
    directories.insert(file.path.parent_path());
    bytes += file.stored_bytes;
  }
  if (ours.empty()) return {};
  // Whatever else is in a trace's directory, such as another profiler's view of the same run, is not part of
  // it.
  std::erase_if(files, [&](const InputFile& file) {
    const bool of_ours = format::parse_file_name(file.path) || file.path.filename() == format::kJobFile ||
                         file.path.filename() == format::kControlFile;
    return is_trace_file(file) || ((!file.named || of_ours) && directories.contains(file.path.parent_path()));
  });
  const fs::path first = ours.front().path;
  return {
      {first, bytes, [ours = std::move(ours)](Progress& progress) { return read_job(ours, progress, {}); }}};
}

}  // namespace opscope
