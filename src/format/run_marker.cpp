#include "format/run_marker.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <utility>

#include "base/process.hpp"
#include "base/text.hpp"

namespace opscope::format {
namespace {

constexpr std::string_view kMarkerPrefix = "opscope.run.";

std::vector<std::filesystem::path> list_markers(const std::string& directory) {
  std::vector<std::filesystem::path> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().filename().native().starts_with(kMarkerPrefix)) paths.push_back(entry->path());
  }
  return paths;
}

// Opening the file makes a network file system ask its server.
std::filesystem::file_time_type touched_at(const std::filesystem::path& path) {
  const File opened = File::try_open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  std::error_code gone;
  return std::filesystem::last_write_time(path, gone);
}

}  // namespace

RunMarker::RunMarker(const std::string& directory, const std::string& member)
    : path_(concat(directory, "/", kMarkerPrefix, std::to_string(random_id()))),
      file_(File::try_open(path_, O_RDWR | O_CREAT | O_EXCL)) {
  if (!file_) return;
  // With no lock to go by, even this machine must watch it.
  file_.write_at(0, concat(try_lock_file(file_) ? host_name() : "", "\n", member));
}

void RunMarker::touch() const {
  if (file_) futimens(file_.fd(), nullptr);
}

bool RunMarker::is_gone() const { return file_ && access(path_.c_str(), F_OK) != 0; }

void RunMarker::remove() {
  // Closed first, or NFS would keep it under another name.
  file_ = File();
  if (!path_.empty()) unlink(std::exchange(path_, {}).c_str());
}

std::vector<std::string> running_members(const std::string& directory) {
  struct Watched {
    std::filesystem::path path;
    std::filesystem::file_time_type touched;
    std::string member;
  };
  std::vector<std::string> members;
  std::vector<Watched> watched;
  for (const std::filesystem::path& path : list_markers(directory)) {
    const std::string text = read_small_file(path, 1024).value_or("");
    const size_t end_of_host = text.find('\n');
    std::string member = text.substr(end_of_host + 1);
    const auto touched = touched_at(path);
    if (is_file_locked(File::try_open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK))) {
      members.push_back(std::move(member));
    } else if (text.substr(0, end_of_host) != host_name() &&
               touched > std::filesystem::file_time_type::clock::now() - std::chrono::hours(1)) {
      watched.push_back({path, touched, std::move(member)});
    }
  }
  if (!watched.empty()) sleep(3);
  for (Watched& marker : watched) {
    if (touched_at(marker.path) > marker.touched) members.push_back(std::move(marker.member));
  }
  return members;
}

void remove_run_markers(const std::string& directory) {
  for (const std::filesystem::path& path : list_markers(directory)) unlink(path.c_str());
}

}  // namespace opscope::format
