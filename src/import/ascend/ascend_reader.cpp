#include "import/ascend/ascend_reader.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "base/file.hpp"
#include "base/text.hpp"
#include "import/ascend/recording.hpp"
#include "import/chrome/device_api.hpp"
#include "import/chrome/parser.hpp"
#include "import/input_ranks.hpp"

// A file's content says what it is. Its place says which other files belong with it:
//
//   NAME_ascend_pt/profiler_info_RANK.json                    or NAME_ascend_ms
//   NAME_ascend_pt/ASCEND_PROFILER_OUTPUT/
//   NAME_ascend_pt/PROF_ID/mindstudio_profiler_output/        msprof alone writes only PROF_ID
//   NAME_ascend_pt/PROF_ID/{host,device_N}/{timeline,summary}/
namespace opscope {
namespace ascend {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFrameworkOutput = "ASCEND_PROFILER_OUTPUT";

// The 3 of "device_3", given "device_".
std::optional<int32_t> id_after(const fs::path& path, std::string_view marker) {
  const int64_t id = chrome::number_after(path.filename().string(), marker).value_or(-1);
  return id >= 0 && id <= UINT16_MAX ? std::optional<int32_t>(id) : std::nullopt;
}

std::string name_without_digits(const fs::path& path) {
  std::string name = path.filename();
  std::erase_if(name, [](char c) { return c >= '0' && c <= '9'; });
  return name;
}

bool is_msprof_output(const fs::path& directory) {
  return directory.filename() == "timeline" || directory.filename() == "mindstudio_profiler_output";
}

struct Location {
  fs::path root;  // of its recording
  std::optional<int32_t> device;
};

fs::path directory_of(const fs::path& file) { return absolute(file).lexically_normal().parent_path(); }

bool is_framework_output(const fs::path& file) {
  return directory_of(file).filename() == kFrameworkOutput ||
         file.filename().string().starts_with("trace_view");
}

Location locate(const fs::path& file) {
  Location location{directory_of(file)};
  fs::path& root = location.root;
  if (is_msprof_output(root) || root.filename() == "summary" || root.filename() == kFrameworkOutput)
    root = root.parent_path();
  if (root.filename().string().starts_with("device_")) location.device = id_after(root, "device_");
  if (location.device || root.filename() == "host") root = root.parent_path();
  std::error_code ignored;
  if (root.filename().string().starts_with("PROF_") &&
      fs::is_directory(root.parent_path() / kFrameworkOutput, ignored)) {
    root = root.parent_path();
  }
  return location;
}

std::optional<int32_t> rank_in_info(const fs::path& root) {
  std::optional<int32_t> rank;
  std::error_code error;
  for (fs::directory_iterator entry(root, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    std::error_code ignored;
    if (!matches_glob("profiler_info*.json", name) || !entry->is_regular_file(ignored)) continue;
    const std::string text = read_small_file(entry->path()).value_or("");
    const int64_t id =
        chrome::JsonValue(trim(text))["rank_id"].integer().value_or(id_after(name, "info_").value_or(-1));
    if (id < 0 || id > INT32_MAX) continue;
    // Older MindSpore puts all ranks' files in one directory.
    if (rank && *rank != id) return std::nullopt;
    rank = id;
  }
  return rank;
}

std::optional<int32_t> rank_of(const fs::path& root) {
  if (const auto rank = rank_in_info(root)) return rank;
  if (const auto rank = rank_in_name(root)) return rank;
  return root.filename().string().starts_with("PROF_") ? rank_in_name(root.parent_path()) : std::nullopt;
}

// A recording's root, and the rank in its files' names where several ranks share a directory.
using Key = std::pair<fs::path, std::optional<int32_t>>;

// Leaves out the files that only repeat others, and parts those that cannot be of one recording.
void add_recordings(const Key& key, std::vector<RecordingFile> files, std::vector<Recording>& recordings) {
  std::sort(files.begin(), files.end(), [](const RecordingFile& a, const RecordingFile& b) {
    return a.kind != b.kind ? a.kind < b.kind : strverscmp(a.path.c_str(), b.path.c_str()) < 0;
  });
  const bool has_framework = files.front().kind == FileKind::framework_timeline;
  Recording shared{key.second ? key.second : rank_of(key.first)};
  std::set<std::string> table_names;
  for (const RecordingFile& file : files) {
    const fs::path directory = directory_of(file.path);
    const bool in_framework_part = directory.filename() == kFrameworkOutput;
    // Files that were gathered into one directory by hand, such as kernel_details_0.csv and
    // kernel_details_1.csv.
    const bool is_another_like_it =
        directory == key.first &&
        (file.kind == FileKind::framework_timeline
             ? !shared.files.empty()
             : files.front().kind == FileKind::task_table && file.kind == FileKind::task_table &&
                   !table_names.insert(name_without_digits(file.path)).second);
    if (file.kind == FileKind::display_timeline) {
      recordings.push_back({id_after(file.path, "display_"), {file}});
    } else if (is_another_like_it) {
      recordings.push_back({shared.rank, {file}});
    } else if (!has_framework || in_framework_part || directory == key.first ||
               file.kind == FileKind::task_table) {
      // What else msprof wrote, the framework has copied into its own files.
      shared.files.push_back(file);
    }
  }
  if (!shared.files.empty()) recordings.push_back(std::move(shared));
}

}  // namespace
}  // namespace ascend

std::vector<ReadJob> claim_ascend_files(std::vector<InputFile>& files) {
  using ascend::FileKind;
  std::vector<FileKind> kinds;
  std::vector<ascend::Location> locations;
  std::set<std::filesystem::path> roots, msprof_parents;
  for (const InputFile& file : files) {
    kinds.push_back(ascend::kind_of_file(file.head, file.named));
    const bool is_ours = kinds.back() != FileKind::other;
    const bool may_be = is_ours || ascend::is_framework_output(file.path) ||
                        ascend::is_msprof_output(ascend::directory_of(file.path));
    locations.push_back(may_be ? ascend::locate(file.path) : ascend::Location{});
    if (is_ours) roots.insert(locations.back().root);
    if (kinds.back() == FileKind::msprof_timeline) msprof_parents.insert(locations.back().root.parent_path());
  }

  std::map<ascend::Key, std::vector<ascend::RecordingFile>> groups;
  std::vector<InputFile> others;
  for (size_t at = 0; at < files.size(); ++at) {
    InputFile& file = files[at];
    const auto& [root, device] = locations[at];
    FileKind kind = kinds[at];
    // msprof has a timeline for each of many layers, and some have no mark of their own. The framework's
    // may have none in its head.
    if (kind == FileKind::other && roots.contains(root) && chrome::looks_like_trace(file.head)) {
      kind =
          ascend::is_framework_output(file.path) ? FileKind::framework_timeline : FileKind::msprof_timeline;
    }
    if (kind == FileKind::other) {
      others.push_back(std::move(file));
      continue;
    }
    // Older MindSpore makes this file from the msprof directories beside it.
    if (msprof_parents.contains(root) &&
        file.path.filename().string().find("timeline_display") != std::string::npos)
      continue;
    groups[{root, rank_in_name(file.path)}].push_back({file.path, file.stored_bytes, kind, device});
  }
  files = std::move(others);

  std::vector<ascend::Recording> recordings;
  for (auto& [key, group] : groups) ascend::add_recordings(key, std::move(group), recordings);
  std::vector<ReadJob> jobs;
  for (const ascend::Recording& recording : recordings) {
    ReadJob& job = jobs.emplace_back(ReadJob{recording.files.front().path});
    for (const ascend::RecordingFile& file : recording.files) job.stored_bytes += file.stored_bytes;
    job.split = [recording](TracePlan& /*plan*/) {
      Portion portion;
      for (const ascend::RecordingFile& file : recording.files) portion.files.push_back(file.path);
      return std::vector{portion};
    };
    job.read = [recording](Progress& progress) {
      std::vector<Tables> tables;
      tables.push_back(ascend::read_recording(recording, progress));
      return tables;
    };
  }
  return jobs;
}

std::filesystem::path ascend_recording_root(const std::filesystem::path& file) {
  return ascend::locate(file).root;
}

std::optional<int32_t> ascend_rank_of(const std::filesystem::path& root) { return ascend::rank_of(root); }

bool lies_in_ascend_output(const std::filesystem::path& file) {
  return ascend::is_framework_output(file) || ascend::is_msprof_output(ascend::directory_of(file));
}

Tables read_ascend_timeline(const std::filesystem::path& path, Progress& progress) {
  const auto [root, device] = ascend::locate(path);
  const std::optional<int32_t> rank = rank_in_name(path);
  return ascend::read_recording(
      {rank ? rank : ascend::rank_of(root), {{path, 0, ascend::FileKind::framework_timeline, device}}},
      progress);
}

}  // namespace opscope
