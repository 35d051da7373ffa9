#include "source_files.hpp"

#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "system_files.hpp"

namespace opscope::stacks {

uint64_t SourceFiles::hash_of(const std::string& path) {
  constexpr off_t kMostBytes = 4 << 20;
  constexpr size_t kMostFiles = 4096;
  if (!path.starts_with('/') || path.find("/lib/python3") != std::string::npos) return 0;
  if (hashes_.size() > kMostFiles) hashes_.clear();
  const auto [entry, is_new] = hashes_.try_emplace(path, 0);
  struct stat status {};
  if (!is_new || stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_size > kMostBytes ||
      int64_t{status.st_mtim.tv_sec} * 1'000'000'000 + status.st_mtim.tv_nsec > began_ns_)
    return entry->second;
  const SystemFile file(path);
  std::string text(static_cast<size_t>(status.st_size), '\0');
  if (file && pread(file.fd(), text.data(), text.size(), 0) == status.st_size)
    entry->second = XXH3_64bits(text.data(), text.size());
  return entry->second;
}

}  // namespace opscope::stacks
