#include "format/file_names.hpp"

#include <algorithm>
#include <filesystem>
#include <tuple>

#include "base/text.hpp"

namespace opscope::format {

std::string stem_of(std::string_view trace_path) {
  if (trace_path.ends_with(kTraceSuffix)) trace_path.remove_suffix(kTraceSuffix.size());
  return std::string(trace_path);
}

std::string part_path(std::string_view stem, uint32_t part, std::string_view suffix) {
  const std::string number = std::to_string(part);
  return concat(stem, ".", std::string(6 - std::min<size_t>(number.size(), 6), '0'), number, suffix);
}

std::optional<ListedFile> parse_file_name(const std::string& path) {
  for (const std::string_view suffix :
       {kTraceSuffix, kPoolSuffix, kHeartbeatSuffix, kStepsSuffix, kRingSuffix, kKeptSuffix}) {
    if (!path.ends_with(suffix)) continue;
    ListedFile file{path, path.substr(0, path.size() - suffix.size()), suffix};
    if (suffix == kRingSuffix || suffix == kKeptSuffix) {
      const size_t dot = file.stem.rfind('.');
      file.part = parse_integer<uint32_t>(std::string_view(file.stem).substr(dot + 1)).value_or(0);
      if (dot == std::string::npos || file.part == 0) return std::nullopt;
      file.stem.resize(dot);
    }
    return file;
  }
  return std::nullopt;
}

std::vector<ListedFile> list_recording_files(const std::string& directory) {
  std::vector<ListedFile> files;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    if (std::optional<ListedFile> file = parse_file_name(entry->path())) files.push_back(std::move(*file));
  }
  std::ranges::sort(files, {},
                    [](const ListedFile& file) { return std::tie(file.stem, file.suffix, file.part); });
  return files;
}

std::vector<ListedFile> list_parts(const std::string& stem, std::string_view suffix) {
  const std::filesystem::path whole = std::filesystem::absolute(stem);
  std::vector<ListedFile> files = list_recording_files(whole.parent_path());
  std::erase_if(files, [&](const ListedFile& file) {
    return file.suffix != suffix || std::filesystem::path(file.stem) != whole;
  });
  return files;
}

std::vector<std::string> list_paths(const std::string& directory, std::string_view suffix) {
  std::vector<std::string> paths;
  for (ListedFile& file : list_recording_files(directory)) {
    if (file.suffix == suffix) paths.push_back(std::move(file.path));
  }
  return paths;
}

}  // namespace opscope::format
