#include "export/whole_directory.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "base/error.hpp"

namespace opscope {

void write_whole_directory(const std::filesystem::path& path,
                           const std::function<void(const std::filesystem::path&)>& fill) {
  namespace fs = std::filesystem;
  const fs::path target = path.has_filename() ? path : path.parent_path();
  const fs::path scratch = fmt::format("{}.{}.part", target.string(), getpid());
  std::error_code error;
  if (fs::exists(target, error) && !(fs::is_directory(target, error) && fs::is_empty(target, error)))
    throw Error(target.string() + ": it exists already; give a new or empty directory");
  if (!fs::create_directories(scratch, error))
    throw Error(target.string() +
                ": cannot make the directory: " + describe_errno(error ? error.value() : EEXIST));
  try {
    fill(scratch);
    fs::rename(scratch, target);
  } catch (...) {
    fs::remove_all(scratch, error);
    throw;
  }
}

}  // namespace opscope
