#include "format/unrecorded.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "base/file.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace opscope::format {
namespace {

constexpr std::string_view kCauseFile = "opscope.unrecorded";
constexpr size_t kMostCauseBytes = 1024;
constexpr uint32_t kMostMarksAtOnce = 1024;

void* attach_segment(int id) {
  void* const memory = id >= 0 ? shmat(id, nullptr, 0) : MAP_FAILED;
  return memory != MAP_FAILED ? memory : nullptr;
}

}  // namespace

bool mark_unrecorded(const std::string& directory) {
  const std::string path = concat(directory, "/", kCauseFile, ".", std::to_string(random_id()));
  // Some network file systems have no mknod.
  return mknod(path.c_str(), S_IFREG | 0600, 0) == 0 || mkdir(path.c_str(), 0700) == 0;
}

void explain_unrecorded(const std::string& directory, std::string_view cause) {
  const File file = File::try_open(concat(directory, "/", kCauseFile), O_WRONLY | O_CREAT | O_EXCL);
  if (file) file.write_at(0, cause.substr(0, kMostCauseBytes));
}

UnrecordedProcesses find_unrecorded(const std::string& directory) {
  UnrecordedProcesses found;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(kCauseFile)) continue;
    found.paths.push_back(entry->path());
    if (name == kCauseFile) {
      found.cause = read_small_file(entry->path(), kMostCauseBytes).value_or("");
    } else {
      ++found.count;
    }
  }
  return found;
}

UnrecordedTally UnrecordedTally::for_forks() {
  UnrecordedTally tally;
  void* const memory =
      mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory != MAP_FAILED) tally.shared_ = static_cast<Shared*>(memory);
  return tally;
}

UnrecordedTally UnrecordedTally::for_commands() {
  UnrecordedTally tally;
  // A process of the job may have become any user.
  const int id = shmget(IPC_PRIVATE, sizeof(Shared), 0666);
  tally.shared_ = static_cast<Shared*>(attach_segment(id));
  // Linux lets others attach until the last one has gone.
  if (id >= 0) shmctl(id, IPC_RMID, nullptr);
  if (!tally) return tally;
  tally.shared_->token = random_id();
  tally.name_ = concat(std::to_string(id), "-", std::to_string(tally.shared_->token));
  return tally;
}

UnrecordedTally UnrecordedTally::named(std::string_view name) {
  UnrecordedTally tally;
  const std::vector<std::string_view> parts = split(name, '-');
  if (parts.size() != 2) return tally;
  auto* const shared = static_cast<Shared*>(attach_segment(parse_integer<int>(parts[0]).value_or(-1)));
  if (shared == nullptr) return tally;
  // On another machine, or later, the id is somebody else's.
  if (shared->token == parse_integer<uint64_t>(parts[1])) {
    tally.shared_ = shared;
  } else {
    shmdt(shared);
  }
  return tally;
}

void UnrecordedTally::add() const {
  if (shared_ != nullptr) ++shared_->count;
}

void UnrecordedTally::mark_in(const std::string& directory) const {
  if (shared_ == nullptr || shared_->count == 0) return;
  uint32_t left = std::min(shared_->count.exchange(0), kMostMarksAtOnce);
  while (left > 0 && mark_unrecorded(directory)) --left;
  shared_->count += left;
  explain_unrecorded(directory, "a process was not able to write to the trace's directory");
}

}  // namespace opscope::format
