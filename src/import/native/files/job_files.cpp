#include "import/native/files/job_files.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/parallel.hpp"
#include "base/text.hpp"
#include "format/default_cap.hpp"
#include "format/directory.hpp"
#include "format/trace_file.hpp"
#include "format/unrecorded.hpp"

namespace opscope {
namespace {

namespace fs = std::filesystem;

// Empty where the file does not say. Reading it then says why.
std::string job_id_in(const std::string& path) {
  std::string job_id;
  try {
    format::TraceFile file(path);
    std::string payload;
    const auto first = file.find_block(0);
    if (!first || !file.read_payload(*first, payload)) return {};
    format::for_each_record(payload, [&](format::RecordType type, format::ByteReader in) {
      if (type == format::RecordType::process) job_id = format::read_process(in).job_id;
    });
  } catch (const Error&) {
    return {};
  }
  return job_id;
}

std::optional<uint64_t> recording_id_in(const std::string& path) {
  try {
    return format::TraceFile(path).recording_id();
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

void refuse_several_jobs(const fs::path& directory, const std::vector<std::string>& trace_files) {
  constexpr size_t kMostNamed = 5;
  std::vector<std::string> ids(trace_files.size());
  parallel_for(ids.size(), [&](size_t at) { ids[at] = job_id_in(trace_files[at]); });
  std::map<std::string, fs::path> file_by_job;
  std::map<fs::path, size_t> jobs_by_folder;
  for (size_t at = 0; at < ids.size(); ++at) {
    if (!ids[at].empty() && file_by_job.try_emplace(ids[at], trace_files[at]).second)
      ++jobs_by_folder[fs::path(trace_files[at]).parent_path()];
  }
  if (file_by_job.size() < 2) return;
  // A job is known by its folder if it has one to itself.
  std::map<fs::path, std::string> jobs;
  for (const auto& [id, file] : file_by_job) {
    const fs::path folder = file.parent_path();
    const bool is_apart = jobs_by_folder[folder] == 1 && folder / "" != directory / "";
    jobs[is_apart ? folder : file] = id;
  }
  std::string names;
  size_t count = 0;
  for (const auto& [place, id] : jobs) {
    if (++count <= kMostNamed)
      names += fmt::format("{}{} (job {})", count > 1 ? ", " : "", place.string(), id);
  }
  throw Error(fmt::format(
      "{}: it holds {} jobs: {}{}; give one job's directory or files, or compare two with `opscope diff`. If "
      "they are the nodes of one job, name each",
      directory.string(), count, names, count > kMostNamed ? " and more" : ""));
}

void refuse_jobs_with_one_rank(std::span<const ReadRecording> recordings,
                               std::span<const std::string> paths) {
  std::map<int32_t, size_t> first_of_rank;
  std::map<int32_t, fs::path> folder_of_rank;
  for (size_t at = 0; at < recordings.size(); ++at) {
    const ReadRecording& recording = recordings[at];
    if (recording.process.job_id.empty() || recording.tables.processes.empty() ||
        recording.tables.processes.front().role != Process::Role::main)
      continue;
    const auto [rank, first] = *first_of_rank.try_emplace(recording.tables.rank.value_or(0), at).first;
    if (recordings[first].process.job_id == recording.process.job_id) {
      // An id may be used again. The attempts of one rank lie side by side.
      if (!recording.has_steps && recording.rank_source == format::RankSource::none) continue;
      const fs::path folder = fs::path(paths[at]).parent_path();
      const fs::path& other = folder_of_rank.try_emplace(rank, folder).first->second;
      std::error_code unknown;
      if (other == folder || fs::equivalent(other / ".", folder / ".", unknown)) continue;
      throw Error(fmt::format(
          "{} and {}: they are two jobs with the id {}, each with a rank {}; give one, or compare them with "
          "`opscope diff`. If they are attempts of one job, move their files into one directory",
          (other / ".").lexically_normal().string(), (folder / ".").lexically_normal().string(),
          recording.process.job_id, rank));
    }
    throw Error(fmt::format(
        "{} (job {}) and {} (job {}): they are two jobs, each with a rank {}; give one, or compare them with "
        "`opscope diff`",
        paths[first], recordings[first].process.job_id, paths[at], recording.process.job_id, rank));
  }
}

void note_absent_processes(const fs::path& directory, Quality& quality) {
  const uint64_t refused = format::count_refusals(directory);
  const format::UnrecordedProcesses unrecorded = format::find_unrecorded(directory);
  quality.drop("unrecorded-process", refused + unrecorded.count);
  if (refused > 0) {
    quality.mark_incomplete(
        fmt::format("{} of the job's processes found no room under --max-size, and are not here", refused));
  }
  if (unrecorded.count > 0) {
    quality.mark_incomplete(fmt::format(
        "{} of the job's processes could not record, and are not here: {}", unrecorded.count,
        unrecorded.cause.empty() ? "no file could be opened or written; check the limits on open files and "
                                   "processes, and the disk"
                                 : to_valid_utf8(unrecorded.cause)));
  }
  if (const uint64_t removed = format::count_removed_recordings(directory)) {
    quality.note(fmt::format(
        "the default cap removed the recordings of {} processes that had ended; --max-size sets another",
        removed));
  }
}

void drop_copied_recordings(std::vector<InputFile>& trace_files, Quality& quality) {
  // Of two at one depth, the larger is the later.
  const auto place = [&](size_t at) {
    const fs::path& path = trace_files[at].path;
    return std::pair(std::distance(path.begin(), path.end()), ~trace_files[at].stored_bytes);
  };
  std::vector<std::optional<uint64_t>> ids;
  std::map<uint64_t, size_t> originals;
  for (size_t at = 0; at < trace_files.size(); ++at) {
    const std::optional<uint64_t> id = ids.emplace_back(recording_id_in(trace_files[at].path));
    if (!id) continue;
    size_t& original = originals.try_emplace(*id, at).first->second;
    if (place(at) < place(original)) original = at;
  }
  std::vector<InputFile> kept;
  for (size_t at = 0; at < trace_files.size(); ++at) {
    const std::optional<uint64_t> id = ids[at];
    const size_t original = id ? originals[*id] : at;
    if (original == at) {
      kept.push_back(trace_files[at]);
    } else {
      quality.note(fmt::format("{}: left out as a copy of {}", trace_files[at].path.string(),
                               trace_files[original].path.string()));
    }
  }
  trace_files = std::move(kept);
}

}  // namespace opscope
