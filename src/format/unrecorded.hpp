#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

// How a trace learns of the job's processes that could not record.
namespace opscope::format {

// Leaves an empty file for the process, which takes neither a descriptor nor a block of the disk. False if
// even that cannot be made.
bool mark_unrecorded(const std::string& directory);
// Only the first cause that is given is kept.
void explain_unrecorded(const std::string& directory, std::string_view cause);

struct UnrecordedProcesses {
  uint64_t count = 0;
  std::string cause;               // empty if none could say
  std::vector<std::string> paths;  // of the files that tell of them
};
UnrecordedProcesses find_unrecorded(const std::string& directory);

// A count in shared memory, for a process that cannot write to the directory at all, as after setuid or
// chroot. One that can turns it into marks. It lasts as long as the processes that have it, and does nothing
// where the memory cannot be had.
class UnrecordedTally {
 public:
  static constexpr const char* kVariable = "OPSCOPE_TALLY";

  // Shared with those that this process forks.
  static UnrecordedTally for_forks();
  // Shared with whoever is given name().
  static UnrecordedTally for_commands();
  static UnrecordedTally named(std::string_view name);

  explicit operator bool() const { return shared_ != nullptr; }
  const std::string& name() const { return name_; }
  void add() const;
  void mark_in(const std::string& directory) const;

 private:
  struct Shared {
    uint64_t token;
    std::atomic<uint32_t> count;
  };

  Shared* shared_ = nullptr;
  std::string name_;
};

}  // namespace opscope::format
