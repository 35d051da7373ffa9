#include "format/default_cap.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>

#include "base/text.hpp"
#include "format/disk_budget.hpp"
#include "format/file_names.hpp"

namespace opscope::format {
namespace {

constexpr uint64_t kUsualCapBytes = uint64_t{4} << 30;
constexpr uint64_t kLeastCapBytes = 64 << 20;
constexpr uint64_t kAskingBytes = 256 << 10;
// What a recording may cost that ends before it has written anything.
constexpr uint64_t kStartBytes = 64 << 10;

std::string cap_file(const std::string& directory) { return concat(directory, "/", kCapFile); }

// The cap, and then the count of removed recordings.
struct CapFacts {
  uint64_t cap_bytes = 0;
  uint64_t removed = 0;
};

CapFacts read_cap_facts(const std::string& directory) {
  const std::string text = read_small_file(cap_file(directory), 64).value_or("");
  const std::vector<std::string_view> lines = split(text, '\n');
  if (lines.size() < 3) return {};
  return {parse_integer<uint64_t>(lines[0]).value_or(0), parse_integer<uint64_t>(lines[1]).value_or(0)};
}

void write_cap_facts(const std::string& directory, CapFacts facts, int flags) {
  const File file = File::try_open(cap_file(directory), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | flags);
  if (file)
    file.write_at(0, concat(std::to_string(facts.cap_bytes), "\n", std::to_string(facts.removed), "\n"));
}

uint64_t free_bytes_at(const std::string& directory) {
  struct statvfs disk {};
  // Some file systems in user space state no size.
  if (statvfs(directory.c_str(), &disk) != 0 || disk.f_blocks == 0) return UINT64_MAX / 2;
  return uint64_t{disk.f_bavail} * disk.f_frsize;
}

}  // namespace

uint64_t default_cap_bytes(uint64_t room_bytes, int32_t ranks) {
  const uint64_t wanted =
      std::max(kUsualCapBytes, kLeastCapBytes * static_cast<uint64_t>(std::max(ranks, 1)));
  return std::clamp(room_bytes / 4 >> 20 << 20, kLeastCapBytes, wanted);
}

CapWatch::CapWatch(std::string directory, int32_t ranks, uint64_t recording_id)
    : directory_(std::move(directory)),
      ranks_(ranks),
      chance_(static_cast<uint32_t>(recording_id)),
      measure_at_bytes_(draw_interval_bytes(default_cap_bytes(free_bytes_at(directory_), ranks))) {}

// With such intervals, however many processes there are and however short their lives, one of them measures
// the directory each time that it has grown by about a 64th of the cap.
uint64_t CapWatch::draw_interval_bytes(uint64_t cap_bytes) {
  return static_cast<uint64_t>(std::exponential_distribution(64 / static_cast<double>(cap_bytes))(chance_));
}

std::optional<uint64_t> CapWatch::announced() const {
  const uint64_t bytes = read_cap_facts(directory_).cap_bytes;
  return bytes >= kLeastCapBytes ? std::optional(bytes) : std::nullopt;
}

std::optional<uint64_t> CapWatch::measure(uint64_t own_bytes) {
  uint64_t bytes = 0;
  for (const ListedFile& file : list_recording_files(directory_)) {
    struct stat status {};
    if (lstat(file.path.c_str(), &status) != 0) continue;
    bytes += bytes_on_disk(static_cast<uint64_t>(status.st_size));
  }
  const uint64_t cap_bytes = default_cap_bytes(free_bytes_at(directory_) + bytes, ranks_);
  if (bytes < cap_bytes / 2) {
    measure_at_bytes_ = own_bytes + kStartBytes + draw_interval_bytes(cap_bytes);
    return std::nullopt;
  }
  write_cap_facts(directory_, {cap_bytes}, O_CREAT | O_EXCL);
  return announced().value_or(cap_bytes);
}

std::optional<uint64_t> CapWatch::look(uint64_t own_bytes, bool asks_others) {
  const bool is_due = own_bytes + kStartBytes >= measure_at_bytes_;
  if (is_due || asks_others || own_bytes >= ask_at_bytes_) {
    ask_at_bytes_ = own_bytes + kAskingBytes;
    if (const std::optional<uint64_t> bytes = announced()) return bytes;
  }
  return is_due ? measure(own_bytes) : std::nullopt;
}

void note_removed_recording(const std::string& directory) {
  const CapFacts facts = read_cap_facts(directory);
  if (facts.cap_bytes != 0) write_cap_facts(directory, {facts.cap_bytes, facts.removed + 1}, 0);
}

uint64_t count_removed_recordings(const std::string& directory) { return read_cap_facts(directory).removed; }

}  // namespace opscope::format
