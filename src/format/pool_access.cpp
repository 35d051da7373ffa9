#include "format/pool_access.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <filesystem>

#include "base/error.hpp"
#include "base/text.hpp"

namespace opscope::format {
namespace {

// A try tells the holder of the lease, which lets go at once. Leaves errno as the last try did.
File open_past_lease(const std::string& path, int tries) {
  for (;; usleep(1000)) {
    File file = File::try_open(path, O_RDONLY | O_NONBLOCK);
    if (file || errno != EWOULDBLOCK || --tries == 0) return file;
  }
}

std::optional<PoolCopy> copy_from_memory(const std::string& path, int64_t pid) try {
  const std::string process = concat("/proc/", std::to_string(pid));
  const File memory = File::try_open(process + "/mem", O_RDONLY);
  struct stat status {};
  if (!memory || stat(path.c_str(), &status) != 0) return std::nullopt;
  const std::string maps = read_small_file(process + "/maps", 16 << 20).value_or("");
  const size_t name = maps.find(concat("/", std::filesystem::path(path).filename().native(), "\n"));
  if (name == std::string::npos) return std::nullopt;
  uint64_t address = 0;
  std::from_chars(maps.data() + (maps.rfind('\n', name) + 1), maps.data() + name, address, 16);
  return PoolCopy::take({memory, address, static_cast<uint64_t>(status.st_size)});
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

bool shows_life(const std::string& stem) {
  return is_file_locked(File::try_open(concat(stem, kHeartbeatSuffix), O_RDONLY | O_NONBLOCK));
}

bool is_pool_in_use(const std::string& path) {
  if (shows_life(path.substr(0, path.size() - kPoolSuffix.size()))) return true;
  const File pool = open_past_lease(path, 1);
  return pool ? is_file_locked(pool) : errno == EWOULDBLOCK;
}

FoundPool find_pool(const std::string& path, int64_t pid) {
  // That way the pool keeps its lease.
  if (shows_life(path.substr(0, path.size() - kPoolSuffix.size()))) {
    if (std::optional<PoolCopy> copy = copy_from_memory(path, pid)) return {std::move(copy), true};
  }
  File pool = open_past_lease(path, 1);
  const bool was_leased = !pool && errno == EWOULDBLOCK;
  if (was_leased) pool = open_past_lease(path, 50);
  if (!pool && errno == EWOULDBLOCK) {
    if (std::optional<PoolCopy> copy = copy_from_memory(path, pid)) return {std::move(copy), true};
    pool = open_past_lease(path, 500);
  }
  if (!pool) return {.is_in_use = errno == EWOULDBLOCK};
  const bool is_in_use = is_file_locked(pool);
  FoundPool found{PoolCopy::take({pool}), is_in_use};
  pool = File();
  // Whatever the caller's user does next must find the pool guarded again.
  if (was_leased) usleep(kLeaseGapNs * 3 / 2 / 1000);
  return found;
}

File seize_pool(const std::string& path) {
  if (is_pool_in_use(path)) return {};
  // The lock needs a descriptor that may write.
  if (const File pool = File::try_open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK)) fchmod(pool.fd(), 0600);
  File pool = File::try_open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
  // Another process may have folded it in before our lock.
  return pool && try_lock_file(pool) && access(path.c_str(), F_OK) == 0 ? std::move(pool) : File();
}

}  // namespace opscope::format
