#include "usage_meter.hpp"

#include <dirent.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>
#include <vector>

namespace opscope::stacks {
namespace {

// The folders of the process's control group and of those above it, the nearest first. In a container, only
// the last may exist.
std::vector<std::string> group_folders(const std::string& controller) {
  std::istringstream lines{std::string(SystemFile("/proc/self/cgroup").text())};
  std::string root, path;
  for (std::string line; std::getline(lines, line);) {
    const size_t first = line.find(':'), second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    const bool is_named = ("," + controllers + ",").find("," + controller + ",") != std::string::npos;
    if (!is_named && !(controllers.empty() && root.empty())) continue;
    root = "/sys/fs/cgroup/" + controllers;
    path = line.substr(second + 1);
  }
  std::vector<std::string> folders;
  for (; path.starts_with('/'); path.resize(path.rfind('/'))) folders.push_back(root + path + "/");
  folders.push_back(root + "/");
  return folders;
}

// In the file of the second version of control groups, or else of the first. It is -1 for no limit.
int64_t limit_in(const std::string& folder, const char* name, const char* older_name) {
  const SystemFile file(folder + name);
  const int64_t limit = number_in(file ? file.text() : SystemFile(folder + older_name).text());
  return limit < int64_t{1} << 60 ? limit : -1;
}

int64_t nanoseconds_of(const timeval& time) {
  return int64_t{time.tv_sec} * 1'000'000'000 + time.tv_usec * 1000;
}

}  // namespace

UsageMeter::UsageMeter() { find_control_group(); }

void UsageMeter::find_control_group() {
  for (const std::string& folder : group_folders("memory")) {
    const int64_t limit = limit_in(folder, "memory.max", "memory.limit_in_bytes");
    if (limit > 0 && (memory_limit_bytes_ < 0 || limit < memory_limit_bytes_)) memory_limit_bytes_ = limit;
  }
  for (const std::string& folder : group_folders("cpu")) {
    if (!throttling_ && limit_in(folder, "cpu.max", "cpu.cfs_quota_us") > 0)
      throttling_ = SystemFile(folder + "cpu.stat");
  }
}

opscope_usage UsageMeter::read_memory_use() const {
  opscope_usage usage{sizeof usage, opscope_now_ns(), -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1};
  const std::string_view pages = memory_.text();
  if (pages.empty()) return usage;
  usage.resident_bytes = number_in(pages, {}, 1) * getpagesize();
  usage.private_bytes = usage.resident_bytes - number_in(pages, {}, 2) * getpagesize();
  return usage;
}

int64_t UsageMeter::page_faults() {
  rusage own{};
  getrusage(RUSAGE_SELF, &own);
  return own.ru_minflt + own.ru_majflt;
}

int64_t UsageMeter::sum_core_waits() {
  if (!tasks_ || lseek(tasks_.fd(), 0, SEEK_SET) != 0) return -1;
  std::unordered_map<pid_t, ThreadTimes> living;
  alignas(dirent64) char entries[8192];
  for (ssize_t bytes = 0; (bytes = getdents64(tasks_.fd(), entries, sizeof entries)) > 0;) {
    for (ssize_t at = 0; at < bytes;) {
      const auto& entry = *reinterpret_cast<const dirent64*>(entries + at);
      at += entry.d_reclen;
      const auto tid = static_cast<pid_t>(number_in(entry.d_name));
      if (tid <= 0) continue;
      ThreadTimes& times = living[tid] = threads_[tid];
      // A thread that has not run has no more to tell.
      const int64_t cpu_ns = cpu_time_ns(tid);
      if (std::exchange(times.cpu_ns, cpu_ns) == cpu_ns || tid == gettid()) continue;
      const int64_t wait_ns = number_in(SystemFile(file_of_thread(tid, "schedstat")).text(), {}, 1);
      if (wait_ns >= times.core_wait_ns)
        core_wait_ns_ =
            std::max<int64_t>(core_wait_ns_, 0) + wait_ns - std::exchange(times.core_wait_ns, wait_ns);
    }
  }
  threads_ = std::move(living);
  return std::ssize(threads_);
}

opscope_usage UsageMeter::read_all() {
  opscope_usage usage = read_memory_use();
  rusage own{};
  getrusage(RUSAGE_SELF, &own);
  usage.cpu_ns = nanoseconds_of(own.ru_utime) + nanoseconds_of(own.ru_stime);
  usage.page_faults = own.ru_minflt + own.ru_majflt;
  usage.major_page_faults = own.ru_majflt;
  usage.threads = sum_core_waits();
  usage.core_wait_ns = core_wait_ns_;
  // What the sampler reads is not the program's.
  const int64_t own_read_bytes = std::max<int64_t>(number_in(own_io_.text(), "rchar:"), 0);
  const std::string_view io = io_.text();
  usage.read_bytes = number_in(io, "rchar:") - own_read_bytes;
  usage.written_bytes = number_in(io, "wchar:");
  const std::string_view throttling = throttling_.text();
  usage.throttled_ns =
      std::max(1000 * number_in(throttling, "throttled_usec"), number_in(throttling, "throttled_time"));
  usage.memory_limit_bytes = memory_limit_bytes_;
  cpu_set_t cores;
  if (sched_getaffinity(getpid(), sizeof cores, &cores) == 0) usage.cores = CPU_COUNT(&cores);
  return usage;
}

}  // namespace opscope::stacks
