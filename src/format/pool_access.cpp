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

// It fails with EWOULDBLOCK where there is a lease.
File open_at_once(const std::string& path) { return File::try_open(path, O_RDONLY | O_NONBLOCK); }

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

std::string sign_of_life_of(const std::string& pool_path) {
  return concat(pool_path.substr(0, pool_path.size() - kPoolSuffix.size()), kHeartbeatSuffix);
}

std::string draft_of_pool(const std::string& path) { return path + ".new"; }

void remove_pool(const std::string& path) {
  unlink(draft_of_pool(path).c_str());
  unlink(sign_of_life_of(path).c_str());
  unlink(path.c_str());
}

bool shows_life(const std::string& stem) {
  return is_file_locked(open_at_once(concat(stem, kHeartbeatSuffix)));
}

bool is_pool_in_use(const std::string& path) {
  if (is_file_locked(open_at_once(sign_of_life_of(path)))) return true;
  const File pool = open_at_once(path);
  return pool ? is_file_locked(pool) : errno == EWOULDBLOCK;
}

FoundPool find_pool(const std::string& path, int64_t pid) {
  const auto has_sign_of_life = [&] { return is_file_locked(open_at_once(sign_of_life_of(path))); };
  if (has_sign_of_life()) {
    std::optional<PoolCopy> copy = copy_from_memory(path, pid);
    // It may have died meanwhile.
    if (copy || has_sign_of_life()) return {std::move(copy), true};
  }
  const File pool = open_at_once(path);
  if (!pool && errno == EWOULDBLOCK) return {copy_from_memory(path, pid), true};
  if (!pool) return {};
  const bool is_in_use = is_file_locked(pool);
  return {PoolCopy::take({pool}), is_in_use};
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
