#include "format/directory.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "format/control_file.hpp"
#include "format/default_cap.hpp"
#include "format/heartbeat.hpp"
#include "format/pool_access.hpp"
#include "format/run_marker.hpp"
#include "format/unrecorded.hpp"

namespace opscope::format {
namespace {

namespace fs = std::filesystem;

// /dev/shm comes last, as it may be small and PyTorch's data workers need it.
constexpr const char* kLocalPlaces[] = {"/tmp", "/var/tmp", "/dev/shm"};

std::string job_file(const std::string& directory) { return concat(directory, "/", kJobFile); }

std::string refusals_file(const std::string& directory) { return directory + "/opscope.refused"; }

std::string pool_directory_in(std::string_view place) {
  return concat(place, "/opscope-", std::to_string(geteuid()));
}

// On a network or user-space file system a shared mapping may be stale or stall. On a copy-on-write one, a
// store to it raises SIGBUS when the disk is full, however much was allocated.
bool mappings_are_safe(const std::string& directory) {
  static constexpr uint32_t kUnsafe[] = {
      0x6969 /* NFS */,        0x517B /* SMB */,       0xFF534D42 /* CIFS */,   0xFE534D42 /* SMB2 */,
      0x0BD00BD0 /* Lustre */, 0x47504653 /* GPFS */,  0x19830326 /* BeeGFS */, 0x00C36400 /* Ceph */,
      0x65735546 /* FUSE */,   0x01021997 /* 9P */,    0x5346414F /* AFS */,    0xAAD7AAEA /* PanFS */,
      0x18031977 /* Weka */,   0x9123683E /* Btrfs */, 0x2FC12FC1 /* ZFS */,    0xCA451A4E /* bcachefs */};
  struct statfs system {};
  return statfs(directory.c_str(), &system) == 0 &&
         std::find(std::begin(kUnsafe), std::end(kUnsafe), static_cast<uint32_t>(system.f_type)) ==
             std::end(kUnsafe);
}

bool is_private_directory(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & 077) == 0;
}

bool make_private_directory(const std::string& path) {
  mkdir(path.c_str(), 0700);
  return is_private_directory(path);
}

// In a directory that anyone may write to, such as /tmp, a stranger may have put something under the name
// first.
void refuse_if_planted(const std::string& directory) {
  fs::path path = fs::path(directory).lexically_normal();
  for (; path.has_relative_path(); path = path.parent_path()) {
    struct stat entry {};
    struct stat place {};
    if (lstat(path.c_str(), &entry) != 0 || stat(path.parent_path().c_str(), &place) != 0) continue;
    const bool is_strangers = entry.st_uid != geteuid() && entry.st_uid != place.st_uid;
    if (S_ISLNK(entry.st_mode) && is_strangers && (place.st_mode & S_IWOTH) != 0) {
      throw Error(path.string() +
                  ": it is another user's link in a shared directory; give another directory");
    }
  }
}

// Gives the id of the job that has the directory, which is `job_id` if none had.
std::string take_job_file(const std::string& directory, const std::string& job_id) {
  const std::string path = job_file(directory);
  if (const File file = File::try_open(path, O_WRONLY | O_CREAT | O_EXCL)) {
    if (const int code = file.write_at(0, job_id + '\n')) {
      unlink(path.c_str());
      throw Error(directory + ": cannot write there: " + describe_errno(code) + "; give another directory");
    }
    return job_id;
  }
  if (errno != EEXIST)
    throw Error(directory + ": cannot write there: " + describe_errno(errno) + "; give another directory");
  // Another rank may have made the file and not filled it yet.
  std::string owner;
  for (int attempt = 0; attempt < 100; ++attempt, usleep(10'000)) {
    owner = read_small_file(path, 1024).value_or("");
    if (owner.ends_with('\n')) return owner.substr(0, owner.size() - 1);
  }
  return owner;
}

bool is_anyone_recording(const std::vector<ListedFile>& files, Patience patience) {
  std::vector<std::pair<std::string, uint64_t>> beats;
  for (const ListedFile& file : files) {
    if (file.suffix == kPoolSuffix && is_pool_in_use(file.path)) return true;
    // Its pool may be on another machine.
    const std::optional<Heartbeat> beat =
        file.suffix == kHeartbeatSuffix ? read_heartbeat(file.stem) : std::nullopt;
    if (!beat || access(concat(file.stem, kPoolSuffix).c_str(), F_OK) == 0) continue;
    if (std::abs(clock_ns(CLOCK_REALTIME) - beat->clock.realtime_ns) <= 60 * kHeartbeatNs)
      beats.emplace_back(file.stem, beat->beats);
  }
  if (beats.empty() || patience == Patience::none) return !beats.empty();
  usleep(3 * kHeartbeatNs / 1000);
  return std::ranges::any_of(beats, [](const auto& before) {
    const std::optional<Heartbeat> beat = read_heartbeat(before.first);
    return beat && beat->beats != before.second;
  });
}

void remove_notices(const std::string& directory) {
  for (const std::string& path : list_notices(directory)) std::remove(path.c_str());
}

}  // namespace

std::vector<std::string> list_notices(const std::string& directory) {
  std::vector<std::string> paths = find_unrecorded(directory).paths;
  paths.push_back(refusals_file(directory));
  paths.push_back(concat(directory, "/", kCapFile));
  return paths;
}

bool belongs_to_another_job(const std::string& directory, const std::string& job_id) {
  const std::string owner = read_small_file(job_file(directory), 1024).value_or("");
  return !owner.empty() && owner != job_id + '\n';
}

bool belongs_to_job(const std::string& directory, const std::string& job_id) {
  return read_small_file(job_file(directory), 1024) == job_id + '\n';
}

bool is_job_running(const std::string& directory) {
  return !running_members(directory).empty() ||
         is_anyone_recording(list_recording_files(directory), Patience::awaits_heartbeats);
}

void remove_trace(const std::string& directory) {
  const std::vector<ListedFile> files = list_recording_files(directory);
  if (is_job_running(directory)) {
    throw Error(directory + ": a running job is recording there; stop it, or give another directory");
  }
  for (const ListedFile& file : files) {
    const auto is_its_trace = [&](const ListedFile& other) {
      return other.stem == file.stem && other.suffix == kTraceSuffix;
    };
    if (std::ranges::any_of(files, is_its_trace)) unlink(file.path.c_str());
    if (file.suffix == kTraceSuffix) unlink(draft_of_pool(concat(file.stem, kPoolSuffix)).c_str());
  }
  unlink(concat(directory, "/", kControlFile).c_str());
  remove_notices(directory);
  remove_run_markers(directory);
  unlink(job_file(directory).c_str());
}

bool await_job(const std::string& directory) {
  for (int attempt = 0; attempt < 50 && access(job_file(directory).c_str(), F_OK) != 0; ++attempt)
    usleep(20'000);
  return access(job_file(directory).c_str(), F_OK) == 0;
}

// A byte for each, as far as the cap has room set aside.
void note_refusal(const std::string& directory) {
  if (count_refusals(directory) >= 64 << 10) return;
  const File file =
      File::try_open(refusals_file(directory), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK);
  if (file) file.write_at(0, "\n");
}

uint64_t count_refusals(const std::string& directory) {
  struct stat status {};
  return lstat(refusals_file(directory).c_str(), &status) == 0 ? static_cast<uint64_t>(status.st_size) : 0;
}

bool make_trace_directory(const std::string& path) { return mkdir(path.c_str(), 0700) == 0; }

void make_job_directory(const std::string& directory) {
  refuse_if_planted(directory);
  std::error_code error;
  const fs::path whole = (fs::absolute(directory) / "").parent_path();
  fs::create_directories(whole.parent_path(), error);
  if (!error && !make_trace_directory(directory)) fs::create_directories(directory, error);
  if (error) throw Error(directory + ": cannot make the directory: " + error.message() + "; give another");
}

void claim_directory(const std::string& directory, const std::string& job_id, bool overwrite) {
  make_job_directory(directory);
  // Recordings come only after the job file, so it is looked for after them.
  const bool unclaimed_trace = access(job_file(directory).c_str(), F_OK) != 0 &&
                               !list_trace_files(directory).empty() &&
                               access(job_file(directory).c_str(), F_OK) != 0;
  if (!unclaimed_trace && take_job_file(directory, job_id) == job_id) return;
  if (!overwrite) {
    throw Error(directory +
                ": it holds another job's trace; give another directory, or replace the trace with " +
                "`opscope run --overwrite`. If this is another node of that job, give each one --job-id");
  }
  remove_trace(directory);
  claim_directory(directory, job_id);
}

void forget_requests_on_restart(const std::string& directory, const std::string& job_id, Patience patience) {
  const uint64_t bytes = control_file_bytes(directory);
  if (bytes == 0 || !belongs_to_job(directory, job_id)) return;
  const std::vector<ListedFile> files = list_recording_files(directory);
  if (files.empty() || is_anyone_recording(files, patience)) return;
  // It is emptied and not removed, as its permissions say who may give requests. If it has changed, another
  // rank has been here meanwhile.
  const File file = File::try_open(concat(directory, "/", kControlFile), O_WRONLY | O_NOFOLLOW | O_NONBLOCK);
  if (file && file.size() == bytes && ftruncate(file.fd(), 0) != 0) errno = 0;
}

void release_empty_directory(const std::string& directory) {
  if (!list_trace_files(directory).empty() || !running_members(directory).empty()) return;
  unlink(concat(directory, "/", kMembersFile).c_str());
  remove_notices(directory);
  unlink(job_file(directory).c_str());
}

std::string choose_pool_directory(const std::string& trace_directory, const std::string& wanted) {
  if (wanted.empty() && mappings_are_safe(trace_directory)) return trace_directory;
  if (!wanted.empty()) {
    if (make_private_directory(pool_directory_in(wanted))) return pool_directory_in(wanted);
    throw Error(wanted + ": cannot make a private directory for the pool there; change OPSCOPE_POOL_DIR");
  }
  for (const char* const place : kLocalPlaces) {
    if (mappings_are_safe(place) && make_private_directory(pool_directory_in(place)))
      return pool_directory_in(place);
  }
  throw Error(trace_directory +
              ": its file system cannot hold the pool; set OPSCOPE_POOL_DIR to a local directory");
}

std::vector<std::string> shared_pool_directories() {
  std::vector<std::string> directories;
  for (const char* const place : kLocalPlaces) {
    if (is_private_directory(pool_directory_in(place))) directories.push_back(pool_directory_in(place));
  }
  return directories;
}

}  // namespace opscope::format
