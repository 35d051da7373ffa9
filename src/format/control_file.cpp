#include "format/control_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/file.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "format/layout.hpp"

namespace opscope::format {
namespace {

constexpr size_t kMostLineBytes = 4000;

// Nothing if the list is malformed.
std::optional<bool> lists_rank(std::string_view list, int32_t rank) {
  bool found = false;
  for (const std::string_view word : split(list, ',')) {
    const std::vector<std::string_view> ends = split(word, '-');
    const std::optional<int32_t> first = parse_integer<int32_t>(trim(ends.front()));
    const std::optional<int32_t> last = parse_integer<int32_t>(trim(ends.back()));
    if (ends.size() > 2 || !first || !last || *first > *last) return std::nullopt;
    found = found || (*first <= rank && rank <= *last);
  }
  return found;
}

File open_if_trusted(const std::string& directory) {
  File file = File::try_open(concat(directory, "/", kControlFile), O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  struct stat status {};
  const bool is_trusted = file && fstat(file.fd(), &status) == 0 && S_ISREG(status.st_mode) &&
                          (status.st_uid == geteuid() || status.st_uid == 0);
  return is_trusted ? std::move(file) : File();
}

std::optional<ControlRequest> parse_request(std::string_view line) {
  const std::vector<std::string_view> fields = split(line, '\t');
  if (fields.size() < 4) return std::nullopt;
  ControlRequest request{std::string(fields[0]), std::string(fields[1]), std::string(fields[2]),
                         std::string(fields[3])};
  try {
    request.check();
  } catch (const Error&) {
    return std::nullopt;
  }
  return request;
}

}  // namespace

void ControlRequest::check() const {
  if (verb != "start" && verb != "stop" && verb != "snapshot")
    throw Error(concat("'", verb, "' is not start, stop or snapshot"));
  const std::string all = kinds + devices + ranks;
  if (all.size() > kMostLineBytes - 32 || all.find_first_of("\t\n") != std::string::npos) {
    throw Error("the request is too long, or holds a tab or a line break");
  }
  for (const auto& [key, value] : {std::pair("kinds", &kinds), {"devices", &devices}}) {
    try {
      Settings().set(key, *value);
    } catch (const Error& error) {
      throw Error(concat("--", key, ": ", error.what()));
    }
  }
  if (!ranks.empty() && !lists_rank(ranks, 0).has_value())
    throw Error(concat("--rank: '", ranks, "' is not a list such as 0,4-7"));
}

bool ControlRequest::is_for(int32_t rank) const {
  return ranks.empty() || lists_rank(ranks, rank).value_or(false);
}

uint64_t append_request(const std::string& directory, const ControlRequest& request) {
  request.check();
  const std::string path = concat(directory, "/", kControlFile);
  struct stat job {};
  if (stat(concat(directory, "/", kJobFile).c_str(), &job) != 0)
    throw Error(directory + ": cannot read its job file: " + describe_errno(errno));
  const bool may_make = job.st_uid == geteuid() || geteuid() == 0;
  const File file =
      File::try_open(path, O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | (may_make ? O_CREAT : 0));
  if (!file)
    throw Error(path + ": cannot write: " + describe_errno(errno) +
                "; the job's owner may, and whoever else can write to that file");
  struct stat status {};
  if (fstat(file.fd(), &status) != 0 || !S_ISREG(status.st_mode) ||
      (status.st_uid != job.st_uid && status.st_uid != 0)) {
    throw Error(path + ": it is not a plain file of the job's owner, so the job will not read it; remove it");
  }
  // The job must be able to read what root has made.
  if (status.st_uid != job.st_uid && fchown(file.fd(), job.st_uid, job.st_gid) != 0) errno = 0;
  // The first line break ends whatever else was written there.
  const std::string line =
      concat("\n", request.verb, "\t", request.kinds, "\t", request.devices, "\t", request.ranks, "\n");
  if (::write(file.fd(), line.data(), line.size()) != static_cast<ssize_t>(line.size())) {
    throw Error(path + ": cannot write: " + describe_errno(errno));
  }
  return static_cast<uint64_t>(lseek(file.fd(), 0, SEEK_CUR));
}

uint64_t control_file_bytes(const std::string& directory) { return open_if_trusted(directory).size(); }

std::vector<ControlRequest> read_requests(const std::string& directory, uint64_t& offset) {
  const File file = open_if_trusted(directory);
  if (file.size() < offset) offset = 0;
  if (!file) return {};
  std::string text(std::min<uint64_t>(file.size() - offset, 1 << 20), '\0');
  text.resize(file.read_at(offset, text));
  // A line that is still being written is left for the next time.
  const size_t whole = text.rfind('\n') + 1;
  text.resize(text.size() - whole > kMostLineBytes ? text.size() : whole);
  offset += text.size();
  std::vector<ControlRequest> requests;
  for (const std::string_view line : split(text, '\n')) {
    if (std::optional<ControlRequest> request = parse_request(line)) requests.push_back(std::move(*request));
  }
  return requests;
}

}  // namespace opscope::format
