#include "recorder/store/usage_meter.hpp"

#include <dirent.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <utility>

#include "base/clock.hpp"
#include "base/file.hpp"
#include "base/text.hpp"

namespace opscope::recorder {
namespace {

constexpr int64_t kNotableBytes = 1 << 20;
// With hundreds of busy threads, readings come less often. They take 0.1% of a core, and more at first, for
// short runs.
constexpr int64_t kPausePerCost = 1000, kFirstPausePerCost = 250, kFirstReadings = 24;

// The latest that a sampler has reported since the meter's first reading.
std::atomic<int64_t> sampled_resident_bytes = -1, sampled_private_bytes = -1;

std::string kernel_text(const std::string& path) { return read_small_file(path, 4096).value_or(""); }

// The number that is so many words after `label`, or -1.
int64_t figure_in(std::string_view text, std::string_view label = {}, size_t words_on = 0) {
  const size_t at = text.find(label);
  if (at == std::string_view::npos) return -1;
  text.remove_prefix(at + label.size());
  const std::vector<std::string_view> words = split(trim(text.substr(0, text.find('\n'))), ' ');
  return words_on < words.size() ? parse_integer(words[words_on]).value_or(-1) : -1;
}

// The folders of the process's control group and of those above it, the nearest first. In a container, only
// the last may exist.
std::vector<std::string> group_folders(std::string_view controller) {
  const std::string lines = kernel_text("/proc/self/cgroup");
  std::string root, path;
  for (const std::string_view line : split(lines, '\n')) {
    const size_t first = line.find(':'), second = line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    const std::string_view controllers = line.substr(first + 1, second - first - 1);
    const bool is_named =
        concat(",", controllers, ",").find(concat(",", controller, ",")) != std::string::npos;
    if (!is_named && !(controllers.empty() && root.empty())) continue;
    root = concat("/sys/fs/cgroup/", controllers);
    path = line.substr(second + 1);
  }
  std::vector<std::string> folders;
  for (; path.starts_with('/'); path.resize(path.rfind('/'))) folders.push_back(concat(root, path, "/"));
  folders.push_back(root + "/");
  return folders;
}

// In the file of the second version of control groups, or else of the first. It is -1 for no limit.
int64_t limit_in(const std::string& folder, const char* name, const char* older_name) {
  const std::string text = kernel_text(folder + name);
  const int64_t limit = figure_in(text.empty() ? kernel_text(folder + older_name) : text);
  return limit < int64_t{1} << 60 ? limit : -1;
}

int64_t nanoseconds_of(const timeval& time) {
  return int64_t{time.tv_sec} * 1'000'000'000 + time.tv_usec * 1000;
}

// -1 if it has ended. The clock is as pthread_getcpuclockid makes it, which needs a pthread_t.
int64_t cpu_ns_of_thread(pid_t tid) {
  constexpr unsigned kOfOneThread = 6;
  timespec time{};
  if (clock_gettime(static_cast<clockid_t>(~static_cast<unsigned>(tid) << 3 | kOfOneThread), &time) != 0)
    return -1;
  return int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
}

void add_rise(int64_t& sum, int64_t& before, int64_t now) {
  if (now >= before) sum = std::max<int64_t>(sum, 0) + now - std::exchange(before, now);
}

}  // namespace

void UsageMeter::find_control_group() {
  for (const std::string& folder : group_folders("memory")) {
    const int64_t limit = limit_in(folder, "memory.max", "memory.limit_in_bytes");
    if (limit > 0 && (memory_limit_bytes_ < 0 || limit < memory_limit_bytes_)) memory_limit_bytes_ = limit;
  }
  for (const std::string& folder : group_folders("cpu")) {
    if (throttling_path_.empty() && limit_in(folder, "cpu.max", "cpu.cfs_quota_us") > 0)
      throttling_path_ = folder + "cpu.stat";
  }
}

void UsageMeter::look_at_thread(pid_t tid, ThreadUse& use) {
  // A thread that has not run has no more to tell.
  const int64_t cpu_ns = cpu_ns_of_thread(tid);
  if (std::exchange(use.cpu_ns, cpu_ns) == cpu_ns) return;
  const std::string folder = concat("/proc/self/task/", std::to_string(tid), "/");
  // A new one has the name of its maker at first.
  if (use.looks < 2 && tid != getpid()) {
    ++use.looks;
    const std::string name = kernel_text(folder + "comm");
    use.is_ours = name == "opscope\n" || name.starts_with("opscope-");
  }
  if (!use.is_ours)
    return add_rise(core_wait_ns_, use.core_wait_ns, figure_in(kernel_text(folder + "schedstat"), {}, 1));
  const std::string io = kernel_text(folder + "io");
  add_rise(our_read_bytes_, use.read_bytes, figure_in(io, "rchar:"));
  add_rise(our_written_bytes_, use.written_bytes, figure_in(io, "wchar:"));
}

int64_t UsageMeter::look_at_threads() {
  const auto close_listing = [](DIR* opened) { closedir(opened); };
  const std::unique_ptr<DIR, decltype(close_listing)> listing(opendir("/proc/self/task"), close_listing);
  if (!listing) return -1;
  std::unordered_map<pid_t, ThreadUse> living;
  while (const dirent* const entry = readdir(listing.get())) {
    if (const std::optional<pid_t> tid = parse_integer<pid_t>(entry->d_name)) living[*tid] = threads_[*tid];
  }
  threads_ = std::move(living);
  for (auto& [tid, use] : threads_) {
    if (tid != gettid()) look_at_thread(tid, use);
  }
  // Last, so that it has what it has just read.
  look_at_thread(gettid(), threads_[gettid()]);
  return std::ranges::count_if(threads_, [](const auto& entry) { return !entry.second.is_ours; });
}

void UsageMeter::read_the_rest(opscope_usage& usage) {
  rusage own{};
  getrusage(RUSAGE_SELF, &own);
  usage.cpu_ns = nanoseconds_of(own.ru_utime) + nanoseconds_of(own.ru_stime);
  usage.page_faults = own.ru_minflt + own.ru_majflt;
  usage.major_page_faults = own.ru_majflt;
  usage.threads = look_at_threads();
  usage.core_wait_ns = core_wait_ns_;
  if (const std::string io = kernel_text("/proc/self/io"); !io.empty()) {
    usage.read_bytes = std::max(figure_in(io, "rchar:") - our_read_bytes_, last_ ? last_->read_bytes : 0);
    usage.written_bytes =
        std::max(figure_in(io, "wchar:") - our_written_bytes_, last_ ? last_->written_bytes : 0);
  }
  if (!throttling_path_.empty()) {
    const std::string text = kernel_text(throttling_path_);
    usage.throttled_ns =
        std::max(1000 * figure_in(text, "throttled_usec"), figure_in(text, "throttled_time"));
  }
  usage.memory_limit_bytes = memory_limit_bytes_;
  cpu_set_t cores;
  if (sched_getaffinity(getpid(), sizeof cores, &cores) == 0) usage.cores = CPU_COUNT(&cores);
}

std::optional<opscope_usage> UsageMeter::read_if_due(Occasion occasion) {
  const int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
  if (now_ns < next_ns_ && occasion != Occasion::end) return std::nullopt;
  if (!last_) {
    sampled_resident_bytes = -1;
    find_control_group();
  }
  const int64_t began_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
  opscope_usage usage{sizeof usage, now_ns, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1};
  if (last_ && occasion == Occasion::end) {
    // By now the program has freed what it held at its last event.
    const bool is_sampled = sampled_resident_bytes >= 0;
    usage.resident_bytes = is_sampled ? sampled_resident_bytes.load() : last_->resident_bytes;
    usage.private_bytes = is_sampled ? sampled_private_bytes.load() : last_->private_bytes;
  } else if (const std::string pages = kernel_text("/proc/self/statm"); !pages.empty()) {
    usage.resident_bytes = figure_in(pages, {}, 1) * getpagesize();
    usage.private_bytes = usage.resident_bytes - figure_in(pages, {}, 2) * getpagesize();
  }
  if (last_ && occasion == Occasion::idle &&
      std::abs(usage.private_bytes - last_->private_bytes) < kNotableBytes)
    return std::nullopt;
  read_the_rest(usage);
  const int64_t pause_per_cost = ++readings_ < kFirstReadings ? kFirstPausePerCost : kPausePerCost;
  if (last_) next_ns_ = now_ns + pause_per_cost * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_cpu_ns);
  return last_ = usage;
}

void note_sampled_memory(const opscope_usage& usage) {
  if (usage.resident_bytes < 0) return;
  sampled_resident_bytes = usage.resident_bytes;
  sampled_private_bytes = usage.private_bytes;
}

void write_usage(format::ByteWriter<std::string>& out, const opscope_usage& usage) {
  for (const int64_t figure :
       {usage.resident_bytes, usage.private_bytes, usage.cpu_ns, usage.core_wait_ns, usage.page_faults,
        usage.major_page_faults, usage.read_bytes, usage.written_bytes, usage.throttled_ns,
        usage.memory_limit_bytes, usage.threads, usage.cores})
    out.number(static_cast<uint64_t>(std::max<int64_t>(figure, -1)) + 1);
}

}  // namespace opscope::recorder
