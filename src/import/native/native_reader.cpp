#include "import/native/native_reader.hpp"

#include <map>
#include <set>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/parallel.hpp"
#include "format/default_cap.hpp"
#include "format/directory.hpp"
#include "format/file_names.hpp"
#include "format/trace_file.hpp"
#include "import/native/files/block_choice.hpp"
#include "import/native/files/job_files.hpp"
#include "import/native/last_moments.hpp"
#include "import/native/process_roles.hpp"
#include "model/outline.hpp"

namespace opscope {
namespace {

namespace fs = std::filesystem;

// The name counts too, so that a file whose first bytes are damaged still gives its other blocks.
bool is_trace_file(const InputFile& file) {
  const std::optional<format::ListedFile> listed = format::parse_file_name(file.path);
  return listed ? listed->suffix == format::kTraceSuffix : file.head.starts_with(format::kFileMagic);
}

bool is_bookkeeping(std::string_view name) {
  return name == format::kJobFile || name == format::kControlFile || name == format::kMembersFile ||
         name == format::kCapFile || name == "opscope.refused" || name.starts_with("opscope.run.") ||
         name.starts_with("opscope.unrecorded");
}

void refuse_if_compressed(const InputFile& file) {
  if (file.head.starts_with(format::kFileMagic) &&
      read_small_file(file.path, format::kFileMagic.size()) != format::kFileMagic) {
    throw Error(file.path.string() +
                ": opscope's traces are compressed already, and are read in place; decompress it first");
  }
}

// What the headers of a job's blocks say.
struct JobSize {
  uint64_t events = 0;                            // with the weight of its steps
  Interval written{kTimeLimitNs, -kTimeLimitNs};  // as WantedSteps has it
};

// About how many steps a block has.
uint64_t steps_in(const format::BlockHeader& header, bool has_only_steps) {
  constexpr uint64_t kBytesAStep = 8;
  const format::BlockContents& contents = header.contents;
  if (has_only_steps) return header.raw_bytes / kBytesAStep;
  if (contents.first_step > contents.last_step) return 0;
  return std::min<uint64_t>(
      {static_cast<uint64_t>(contents.last_step) - static_cast<uint64_t>(contents.first_step),
       contents.events, header.raw_bytes / kBytesAStep});
}

JobSize measure_job(const std::vector<InputFile>& files, std::optional<NumberRange> steps) {
  std::set<std::string> stems, paths;
  std::set<fs::path> directories;
  for (const InputFile& file : files) {
    paths.insert(file.path);
    stems.insert(fs::path(format::stem_of(file.path.native())).filename());
    directories.insert(file.path.has_parent_path() ? file.path.parent_path() : ".");
  }
  for (const fs::path& directory : directories) {
    for (const format::ListedFile& part : format::list_recording_files(directory)) {
      if ((part.part != 0 || part.suffix == format::kStepsSuffix) &&
          stems.contains(fs::path(part.stem).filename()))
        paths.insert(part.path);
    }
  }
  JobSize size;
  for (const std::string& path : paths) {
    try {
      std::optional<int64_t> before_ns;
      for (const format::TraceFile::Block& block : format::TraceFile(path).find_blocks()) {
        const format::BlockContents& contents = block.header.contents;
        const int64_t written_ns =
            std::clamp(contents.clock.realtime_ns, -kTimeLimitNs / 2, kTimeLimitNs / 2);
        size.events += weight_of(block.header) +
                       kStepWeight * steps_in(block.header, path.ends_with(format::kStepsSuffix));
        if (steps && has_steps_of(contents, *steps))
          size.written = {std::min(size.written.start_ns, before_ns.value_or(written_ns)),
                          std::max(size.written.end_ns, written_ns)};
        before_ns = written_ns;
      }
    } catch (const Error&) {
      continue;  // reading it says why
    }
  }
  return size;
}

// The roles of a job's processes depend on each other, so they are read as one job.
struct Recordings {
  std::vector<ReadRecording> read;
  std::vector<std::string> paths;  // of those
  std::vector<std::string> failures;
};

template <typename Read>
Recordings read_all(const std::vector<InputFile>& files, Read read) {
  std::vector<ReadRecording> recordings(files.size());
  std::vector<std::string> failures(files.size());
  parallel_for(files.size(), [&](size_t at) {
    try {
      refuse_if_compressed(files[at]);
      recordings[at] = read(files[at].path);
    } catch (const Error& error) {
      // Flight mode removes the files of helpers that have ended.
      if (files[at].named || fs::exists(files[at].path)) failures[at] = error.what();
    }
  });
  Recordings all;
  for (size_t at = 0; at < files.size(); ++at) {
    if (!failures[at].empty()) all.failures.push_back(std::move(failures[at]));
    if (recordings[at].tables.producer.empty()) continue;
    all.read.push_back(std::move(recordings[at]));
    all.paths.push_back(files[at].path);
  }
  if (all.read.empty())
    throw Error(all.failures.empty() ? "the trace was removed while it was being read"
                                     : all.failures.front());
  assign_roles(all.read);
  refuse_jobs_with_one_rank(all.read, all.paths);
  return all;
}

void note_absences(Recordings& recordings, TracePlan& plan) {
  for (std::string& failure : recordings.failures) plan.of_files.mark_incomplete(std::move(failure));
  plan.roll.merge(call_roll(recordings.read));
}

std::vector<Tables> sources_of(Recordings recordings, TracePlan& plan) {
  note_absences(recordings, plan);
  std::vector<Tables> sources;
  sources.reserve(recordings.read.size());
  for (ReadRecording& recording : recordings.read) sources.push_back(std::move(recording.tables));
  return sources;
}

std::vector<Tables> read_job(const std::vector<InputFile>& files, Progress& progress,
                             std::optional<NumberRange> steps, TracePlan& plan) {
  const JobSize size = measure_job(files, steps);
  std::optional<WantedSteps> wanted;
  if (steps && size.written.start_ns <= size.written.end_ns) wanted = {*steps, size.written};
  const auto read = [&](const fs::path& path) {
    return size.events > most_whole_events() ? outline_recording(path, progress, wanted)
                                             : read_recording(path, progress);
  };
  return sources_of(read_all(files, read), plan);
}

std::vector<Portion> split_job(const std::vector<InputFile>& files, TracePlan& plan) {
  Progress progress;
  const WantedSteps no_events{{INT64_MAX, INT64_MIN}, {kTimeLimitNs, -kTimeLimitNs}};
  Recordings recordings =
      read_all(files, [&](const fs::path& path) { return outline_recording(path, progress, no_events); });
  note_absences(recordings, plan);
  std::map<int32_t, Portion> by_rank;
  for (size_t at = 0; at < recordings.read.size(); ++at)
    by_rank[recordings.read[at].tables.rank.value_or(0)].files.push_back(recordings.paths[at]);
  std::vector<Portion> portions;
  portions.reserve(by_rank.size());
  for (auto& entry : by_rank) portions.push_back(std::move(entry.second));
  return portions;
}

}  // namespace

std::vector<Tables> read_native_tails(const std::vector<std::string>& paths, const JudgeProcess& judge) {
  constexpr size_t kMostTailEvents = 1 << 19;
  std::vector<InputFile> files;
  files.reserve(paths.size());
  for (const std::string& path : paths) files.push_back({path});
  Progress progress;
  const auto read = [&](const fs::path& path) {
    ReadRecording recording = read_recording(path, progress, ReadBy::status);
    judge(path, recording.tables.processes.front());
    keep_last_moments(recording.tables, std::max<size_t>(kMostTailEvents / paths.size(), 1));
    return recording;
  };
  TracePlan plan;
  std::vector<Tables> sources = sources_of(read_all(files, read), plan);
  plan.roll.note_missing(plan.of_files);
  std::set<fs::path> directories;
  for (const fs::path path : paths) directories.insert(path.parent_path());
  for (const fs::path& directory : directories) note_absent_processes(directory, plan.of_files);
  sources.front().quality.merge(plan.of_files);
  return sources;
}

void set_aside_beside_recordings(const std::vector<fs::path>& paths, std::vector<InputFile>& files) {
  const auto is_recording = [](const InputFile& file) {
    return file.path.extension() == format::kTraceSuffix;
  };
  const auto lies_under = [](const fs::path& path, const fs::path& directory) {
    return path.native().starts_with((directory / "").native());
  };
  for (const fs::path& path : paths) {
    std::vector<std::string> found;
    for (const InputFile& file : files) {
      if (!file.named && is_recording(file) && lies_under(file.path, path)) found.push_back(file.path);
    }
    refuse_several_jobs(path, found);
  }
  std::set<fs::path> directories;
  for (const InputFile& file : files) {
    if (!file.named && is_recording(file)) directories.insert(file.path.parent_path());
  }
  std::erase_if(files, [&](const InputFile& file) {
    return !file.named && !is_recording(file) &&
           (file.path.extension() == format::kTablesSuffix || !is_trace_file(file)) &&
           std::ranges::any_of(directories,
                               [&](const fs::path& folder) { return lies_under(file.path, folder); });
  });
}

std::vector<ReadJob> claim_native_files(std::vector<InputFile>& files) {
  std::vector<InputFile> ours;
  std::set<fs::path> directories;
  std::set<fs::path> found_in;  // those that were given whole
  uint64_t bytes = 0;
  for (const InputFile& file : files) {
    if (!is_trace_file(file)) continue;
    ours.push_back(
        {file.path, file.stored_bytes, file.head.substr(0, format::kFileMagic.size()), file.named});
    directories.insert(file.path.parent_path());
    if (!file.named) found_in.insert(file.path.parent_path());
  }
  if (ours.empty()) return {};
  // Whatever else is in a trace's directory, such as another profiler's view of the same run, is not part of
  // it.
  std::erase_if(files, [&](const InputFile& file) {
    const bool of_ours = format::parse_file_name(file.path) || is_bookkeeping(file.path.filename().native());
    return is_trace_file(file) || ((!file.named || of_ours) && directories.contains(file.path.parent_path()));
  });
  Quality of_files;
  drop_copied_recordings(ours, of_files);
  for (const fs::path& directory : found_in) note_absent_processes(directory, of_files);
  for (const InputFile& file : ours) bytes += file.stored_bytes;
  return {{.path = ours.front().path,
           .stored_bytes = bytes,
           .read_steps = std::bind_front(read_job, ours),
           .split = [ours](TracePlan& plan) { return split_job(ours, plan); },
           .of_files = std::move(of_files)}};
}

}  // namespace opscope
