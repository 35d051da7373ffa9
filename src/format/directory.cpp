#include "format/directory.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "base/error.hpp"
#include "format/pool_file.hpp"
#include "format/trace_file.hpp"
#include "format/trace_writer.hpp"

namespace opscope::format {
namespace {

namespace fs = std::filesystem;

constexpr const char* kJobFile = "/opscope.job";

std::vector<std::string> list_files(const std::string& directory, std::string_view suffix) {
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::directory_iterator entry(directory, error), end; !error && entry != end; entry.increment(error)) {
    if (entry->path().native().ends_with(suffix)) paths.push_back(entry->path());
  }
  return paths;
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

bool make_private_directory(const std::string& path) {
  mkdir(path.c_str(), 0700);
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & 077) == 0;
}

// Gives the id of the job that has the directory, which is `job_id` if none had.
std::string take_job_file(const std::string& directory, const std::string& job_id) {
  const std::string path = directory + kJobFile;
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

void remove_trace(const std::string& directory) {
  const std::vector<std::string> traces = list_trace_files(directory);
  std::vector<std::string> pools;
  for (const std::string& trace : traces) {
    pools.push_back(fs::path(trace).replace_extension(kPoolSuffix));
    const File pool = File::try_open(pools.back(), O_RDONLY | O_NONBLOCK);
    if (pool && pool_is_locked(pool)) {
      throw Error(directory + ": a running job is recording there; stop it, or give another directory");
    }
  }
  for (const std::string& path : pools) unlink(path.c_str());
  for (const std::string& path : traces) unlink(path.c_str());
  unlink((directory + kJobFile).c_str());
}

void fold(const std::string& trace_path, const std::string& pool_path, const EndOf& end_of) {
  const File pool = File::try_open(pool_path, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
  // Another process may have folded it in before our lock.
  if (!pool || !try_lock_pool(pool) || access(pool_path.c_str(), F_OK) != 0) return;
  const std::optional<PoolCopy> copy = PoolCopy::take(pool);
  const TraceFile trace(trace_path);
  if (!copy || trace.recording_id() != copy->header().recording_id) return;
  const std::optional<EndRecord> end = copy->header().stopped != 0 ? EndRecord{} : end_of(copy->header().pid);
  if (!end) return;

  // Whatever follows the last whole block is in the pool too.
  const uint64_t bytes = std::max<uint64_t>(copy->header().file_bytes, sizeof(FileHeader));
  if (trace.size() < bytes || truncate(trace_path.c_str(), static_cast<off_t>(bytes)) != 0) return;
  const std::vector<TraceFile::Block> blocks = trace.find_blocks();
  const BlockHeader last = blocks.empty() ? BlockHeader{} : blocks.back().header;
  TraceWriter writer(trace_path, bytes, last.events_before + last.contents.events);
  if (!copy->definitions().empty() &&
      writer.append_definitions(last.contents.clock, copy->definitions()) != 0)
    return;
  const bool written = copy->encode(end, [&](BlockEncoder& encoder) {
    BlockContents contents = encoder.contents();
    contents.clock = last.contents.clock;
    return writer.append(contents, encoder.pieces()) == 0;
  });
  if (written) unlink(pool_path.c_str());
}

}  // namespace

std::vector<std::string> list_trace_files(const std::string& directory) {
  return list_files(directory, kTraceSuffix);
}

void claim_directory(const std::string& directory, const std::string& job_id, bool overwrite) {
  std::error_code error;
  fs::create_directories(directory, error);
  if (error) throw Error(directory + ": cannot make the directory: " + error.message() + "; give another");
  // Recordings come only after the job file, so it is looked for after them.
  const bool unclaimed_trace = access((directory + kJobFile).c_str(), F_OK) != 0 &&
                               !list_trace_files(directory).empty() &&
                               access((directory + kJobFile).c_str(), F_OK) != 0;
  if (!unclaimed_trace && take_job_file(directory, job_id) == job_id) return;
  if (!overwrite) {
    throw Error(directory +
                ": it holds another job's trace; give another directory, or replace the trace with " +
                "`opscope run --overwrite`");
  }
  remove_trace(directory);
  claim_directory(directory, job_id);
}

void release_empty_directory(const std::string& directory) {
  if (list_trace_files(directory).empty()) unlink((directory + kJobFile).c_str());
}

std::string choose_pool_directory(const std::string& trace_directory, const std::string& wanted) {
  if (wanted.empty() && mappings_are_safe(trace_directory)) return trace_directory;
  const std::string name = "/opscope-" + std::to_string(geteuid());
  if (!wanted.empty()) {
    if (make_private_directory(wanted + name)) return wanted + name;
    throw Error(wanted + ": cannot make a private directory for the pool there; change OPSCOPE_POOL_DIR");
  }
  // /dev/shm comes last, as it may be small and PyTorch's data workers need it.
  for (const std::string place : {"/tmp", "/var/tmp", "/dev/shm"}) {
    if (mappings_are_safe(place) && make_private_directory(place + name)) return place + name;
  }
  throw Error(trace_directory +
              ": its file system cannot hold the pool; set OPSCOPE_POOL_DIR to a local directory");
}

size_t fold_dead_pools(const std::string& trace_directory, const std::string& pool_directory,
                       const EndOf& end_of) {
  size_t left = 0;
  for (const std::string& pool_path : list_files(pool_directory, kPoolSuffix)) {
    // A pool is locked before its trace file is made, and a directory of pools may serve other traces too.
    const std::string trace_path =
        trace_directory / fs::path(pool_path).filename().replace_extension(kTraceSuffix);
    if (access(trace_path.c_str(), W_OK) != 0) continue;
    try {
      fold(trace_path, pool_path, end_of);
      left += access(pool_path.c_str(), F_OK) == 0 ? 1 : 0;
    } catch (const Error&) {
      ++left;
    }
  }
  return left;
}

}  // namespace opscope::format
