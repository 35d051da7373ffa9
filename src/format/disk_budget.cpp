#include "format/disk_budget.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <tuple>

#include "base/text.hpp"
#include "format/default_cap.hpp"
#include "format/file_names.hpp"
#include "format/heartbeat.hpp"

namespace opscope::format {
namespace {

// The directory itself, the job file and the control file.
constexpr uint64_t kSpareBytes = 128 << 10;

// In the order in which they go.
enum class Worth : uint8_t {
  ordinary,
  kept,        // around a slow step
  last_words,  // the newest detail of a rank that has ended
  history      // all that is left of such a rank
};

struct Removable {
  Worth worth;
  int64_t changed_ns;
  uint64_t bytes;
  std::vector<std::string> paths;
  uint32_t part = 0;
};

struct DiskUse {
  uint64_t bytes = kSpareBytes;
  uint64_t kept_bytes = 0;
  uint64_t steps_bytes = 0;
  OvergrownSteps largest_dead_steps;
  int64_t newest_ns = 0;  // by the file system's clock, which may not be this machine's
  std::vector<Removable> removable;
};

bool has(std::span<const ListedFile> files, std::string_view suffix) {
  return std::ranges::find(files, suffix, &ListedFile::suffix) != files.end();
}

bool may_live(std::span<const ListedFile> files) {
  struct stat status {};
  return has(files, kPoolSuffix) ||
         (has(files, kHeartbeatSuffix) &&
          lstat(concat(files[0].stem, kHeartbeatSuffix).c_str(), &status) == 0 &&
          clock_ns(CLOCK_REALTIME) / 1'000'000'000 - status.st_mtime < kPresumedDeadNs / 1'000'000'000);
}

// The last words of many attempts must not crowd out the one that runs.
void demote_old_last_words(std::vector<Removable>& removable, uint64_t most_bytes) {
  std::ranges::sort(removable, std::greater(), &Removable::changed_ns);
  uint64_t bytes = 0;
  for (Removable& entry : removable) {
    if (entry.worth == Worth::last_words && (bytes += entry.bytes) > most_bytes)
      entry.worth = Worth::ordinary;
  }
}

// `files` are one recording's.
void add_recording(std::span<const ListedFile> files, bool is_live, DiskUse& use) {
  const bool is_rank = has(files, kStepsSuffix);
  Removable rest{is_rank || has(files, kKeptSuffix) ? Worth::history : Worth::ordinary, 0, 0, {}};
  for (const ListedFile& file : files) {
    struct stat status {};
    if (lstat(file.path.c_str(), &status) != 0) continue;
    const uint64_t bytes = bytes_on_disk(static_cast<uint64_t>(status.st_size));
    const int64_t changed_ns = int64_t{status.st_mtim.tv_sec} * 1'000'000'000 + status.st_mtim.tv_nsec;
    use.bytes += bytes;
    use.kept_bytes += file.suffix == kKeptSuffix ? bytes : 0;
    if (file.suffix == kStepsSuffix) {
      const auto size = static_cast<uint64_t>(status.st_size);
      use.steps_bytes += size;
      // One with no trace file is a copy that is being thinned.
      if (!is_live && has(files, kTraceSuffix) && size > use.largest_dead_steps.bytes)
        use.largest_dead_steps = {file.path, size};
    }
    use.newest_ns = std::max(use.newest_ns, changed_ns);
    rest.changed_ns = std::max(rest.changed_ns, changed_ns + 1);
    const bool is_last = &file == &files.back() || (&file)[1].suffix != file.suffix;
    if (file.part == 0 || (is_last && !is_live && !is_rank && file.suffix == kRingSuffix)) {
      rest.bytes += bytes;
      rest.paths.push_back(file.path);
    } else if (!is_last || !is_live) {
      const Worth worth = file.suffix == kKeptSuffix ? Worth::kept
                          : is_last                  ? Worth::last_words
                                                     : Worth::ordinary;
      use.removable.push_back({worth, changed_ns, bytes, {file.path}, file.part});
    }
  }
  // Only what flight mode wrote is flight mode's to remove.
  if (!is_live && (is_rank || has(files, kRingSuffix))) use.removable.push_back(std::move(rest));
}

}  // namespace

DiskBudget::DiskBudget(const std::string& directory, std::string own_stem, FlightLimits limits)
    : directory_(directory),
      own_stem_(std::move(own_stem)),
      limits_(limits),
      lock_(File::try_open(concat(directory, "/", kJobFile), O_RDWR | O_NOFOLLOW | O_NONBLOCK)) {
  // A file system with no locks gives another error, and the processes then go by their allowances alone.
  for (int attempt = 0; lock_ && !try_lock_file(lock_) && (errno == EAGAIN || errno == EACCES); ++attempt) {
    is_locked_ = attempt < 100;
    if (!is_locked_) return;
    usleep(200);
  }
}

// A child that was forked meanwhile shares the open file, so closing it would not unlock it.
DiskBudget::~DiskBudget() {
  if (lock_ && is_locked_) unlock_file(lock_);
}

std::optional<OvergrownSteps> DiskBudget::overgrown_steps() const {
  // A file of one page can take no less of the disk.
  const bool is_over = all_steps_bytes_ > limits_.steps_bytes() &&
                       largest_dead_steps_.bytes > std::max(steps_share_bytes(), bytes_on_disk(1));
  return is_over ? std::optional(largest_dead_steps_) : std::nullopt;
}

bool DiskBudget::make_room(uint64_t bytes, uint64_t free_bytes) {
  if (!is_locked_) return false;
  const std::vector<ListedFile> files = list_recording_files(directory_);
  DiskUse use;
  live_recordings_ = recordings_with_steps_ = 0;
  for (auto first = files.begin(); first != files.end();) {
    const auto last =
        std::find_if(first, files.end(), [&](const ListedFile& file) { return file.stem != first->stem; });
    const std::span<const ListedFile> own(first, last);
    const bool is_live = first->stem == own_stem_ || may_live(own);
    add_recording(own, is_live, use);
    if (first->stem != own_stem_) {
      const std::optional<Heartbeat> beat = is_live ? read_heartbeat(first->stem) : std::nullopt;
      use.bytes += beat ? std::min(beat->allowance_bytes, limits_.max_bytes / 2) : 0;
      live_recordings_ += beat ? 1 : 0;
      recordings_with_steps_ += has(own, kStepsSuffix) ? 1 : 0;
    }
    first = last;
  }
  all_steps_bytes_ = use.steps_bytes;
  largest_dead_steps_ = use.largest_dead_steps;

  const auto remove = [&](Removable& entry) {
    for (const std::string& path : std::exchange(entry.paths, {})) {
      if (unlink(path.c_str()) == 0 && path.ends_with(kTraceSuffix)) note_removed_recording(directory_);
    }
    use.kept_bytes -= entry.worth == Worth::kept ? entry.bytes : 0;
    use.bytes -= std::exchange(entry.bytes, 0);
  };
  demote_old_last_words(use.removable, limits_.max_bytes / 8);
  std::ranges::stable_sort(use.removable, {}, [](const Removable& entry) {
    return std::tie(entry.worth, entry.changed_ns, entry.paths);
  });
  const std::optional<uint32_t> idle_from = limits_.idle_from_part;
  // A job that has no steps, and a process that never had events, have nothing that samples could displace.
  const bool ages_all = !idle_from || (*idle_from == 0 && recordings_with_steps_ == 0);
  uint64_t removable_bytes = 0;
  for (Removable& entry : use.removable) {
    const bool ages = ages_all || (entry.part >= *idle_from &&
                                   entry.paths.front() == part_path(own_stem_, entry.part, kRingSuffix));
    const bool is_stale =
        ages && entry.worth == Worth::ordinary && use.newest_ns - entry.changed_ns > limits_.keep_ns;
    if (is_stale || (entry.worth == Worth::kept && use.kept_bytes > limits_.kept_bytes())) remove(entry);
    removable_bytes += entry.bytes;
  }
  if (use.bytes - removable_bytes + bytes > limits_.max_bytes - free_bytes) return false;
  for (Removable& entry : use.removable) {
    if (use.bytes + bytes > limits_.max_bytes) remove(entry);
  }
  return true;
}

}  // namespace opscope::format
