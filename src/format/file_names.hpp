#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "format/layout.hpp"

// The files of a recording all begin with its stem: the directory, then HOST-PID-TIME.
namespace opscope::format {

std::string stem_of(std::string_view trace_path);
// STEM.000012.ring
std::string part_path(std::string_view stem, uint32_t part, std::string_view suffix);

struct ListedFile {
  std::string path;
  std::string stem;
  std::string_view suffix;  // one of layout.hpp's
  uint32_t part = 0;
};

// Nothing for a file that is no recording's.
std::optional<ListedFile> parse_file_name(const std::string& path);

// Every recording's files in the directory, by stem, suffix and part.
std::vector<ListedFile> list_recording_files(const std::string& directory);
// A recording's files with that suffix, by part.
std::vector<ListedFile> list_parts(const std::string& stem, std::string_view suffix);
std::vector<std::string> list_paths(const std::string& directory, std::string_view suffix);
inline std::vector<std::string> list_trace_files(const std::string& directory) {
  return list_paths(directory, kTraceSuffix);
}

}  // namespace opscope::format
