#pragma once

#include <filesystem>
#include <map>

#include "format/heartbeat.hpp"
#include "format/pool_file.hpp"
#include "format/records.hpp"
#include "format/trace_file.hpp"
#include "import/native/files/ring_files.hpp"

namespace opscope {

// The files of one recording, opened in an order that is safe while it is being written.
struct RecordingFiles {
  // Throws Error.
  explicit RecordingFiles(const std::filesystem::path& trace_path);

  void read_option(format::ByteReader in);
  std::vector<ClockPair> clock_pairs() const;
  int64_t pid() const { return process.lineage.empty() ? 0 : process.lineage.front().pid; }

  std::filesystem::path path;
  format::TraceFile file;
  format::ProcessRecord process;
  std::map<std::string, std::string> options;
  std::optional<format::Heartbeat> beat;
  std::optional<format::PoolCopy> pool;
  std::optional<RingFiles> rings;
  std::vector<format::TraceFile::Block> blocks;
  // A block past this was being written when the process died, or is now, and is in the pool too.
  uint64_t whole_bytes = UINT64_MAX;
  bool alive = false;
  // It met the default cap. The events blocks that the trace file has from before that are among the rings'.
  bool has_met_cap = false;
  // Its process is dead, and the pool that lay beside it has been cut to nothing, damaged or removed.
  bool has_lost_pool = false;

 private:
  void read_process(const format::TraceFile::Block& block);
  void copy_pool();
};

}  // namespace opscope
