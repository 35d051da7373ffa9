#pragma once

#include <filesystem>
#include <string>

#include "format/records.hpp"
#include "import/native/files/block_choice.hpp"

namespace opscope {

// One process's events, with what is needed to place it among the others of its job.
struct ReadRecording {
  Tables tables;
  format::ProcessRecord process;
  format::RankSource rank_source = format::RankSource::none;
  // Set if it died without stopping, though every event that it finished is here.
  std::string unclean_end;
  bool has_steps = false, has_open_scopes = false, has_modules = false;
  bool has_only_samples = false;  // it is a Python that uses nothing else that opscope records
};

// A process that reads its own recording needs no telling that it is still running.
enum class ReadBy : uint8_t {
  another,
  itself,
  status  // it wants only the last few seconds
};

// Reads the trace file, and the pool if the process is alive or left one. Throws Error if no block is whole.
ReadRecording read_recording(const std::filesystem::path& path, Progress& progress,
                             ReadBy reader = ReadBy::another);
// The same, as an outline. With `wanted`, it has only what lies around those steps.
ReadRecording outline_recording(const std::filesystem::path& path, Progress& progress,
                                std::optional<WantedSteps> wanted);

}  // namespace opscope
