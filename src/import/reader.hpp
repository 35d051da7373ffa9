#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "model/rank_list.hpp"
#include "model/tables.hpp"

// What a reader of one format provides. readers.hpp lists the readers.
namespace opscope {

namespace database {
class DatabaseFile;
}

struct InputFile {
  std::filesystem::path path;
  uint64_t stored_bytes = 0;
  std::string head;    // its first bytes after any gzip or zstd is undone, for telling formats apart
  bool named = false;  // the user gave this very file, rather than a directory that holds it
  std::shared_ptr<const database::DatabaseFile> database;  // if it is an SQLite file
};

// Stored bytes that have been read. Readers add to it, and another thread draws it.
struct Progress {
  std::atomic<uint64_t> done_bytes{0};
  std::atomic<uint64_t> total_bytes{0};
};

// Files that can be read apart from the rest of their trace. As a rule they are one rank's.
struct Portion {
  std::vector<std::string> files;
  std::optional<uint64_t> part;  // of a file that holds several ranks
};

struct TracePlan {
  std::vector<Portion> portions;  // in the order of their ranks, as far as that is known
  Quality of_files;               // what no portion will say
  RollCall roll;                  // another machine may have the ranks that are missing here
};

// Work that can run beside other jobs. `read` throws Error if it can give nothing at all.
struct ReadJob {
  using Read = std::function<std::vector<Tables>(Progress&)>;

  std::filesystem::path path;  // for messages
  uint64_t stored_bytes = 0;
  Read read;
  // In place of `read`, for a format that makes its own outlines when it is large. It may leave out what is
  // far from the steps, and it adds what is wrong with the whole.
  std::function<std::vector<Tables>(Progress&, std::optional<NumberRange> steps, TracePlan&)> read_steps;
  // Without this, the job is one portion: `path` and `part`. It adds what is wrong with the whole.
  std::function<std::vector<Portion>(TracePlan&)> split;
  std::optional<uint64_t> part;
  Quality of_files;          // what its file says of the whole trace
  bool stays_whole = false;  // its tables are of no use as an outline
  Read skim;                 // if given, a quicker `read` of one rank that leaves out scopes and tasks
};

// Removes from `files` those of its format, with any that only repeat them, and gives the jobs that read
// them.
using ClaimFiles = std::vector<ReadJob> (*)(std::vector<InputFile>& files);

}  // namespace opscope
