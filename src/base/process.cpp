#include "base/process.hpp"

#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/clock.hpp"
#include "base/file.hpp"
#include "base/text.hpp"

namespace opscope {
namespace {

std::string read_proc(int64_t pid, const char* name, size_t limit_bytes) {
  return read_small_file("/proc/" + std::to_string(pid) + "/" + name, limit_bytes).value_or("");
}

}  // namespace

std::string_view environment(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

std::string host_name() {
  char name[256] = {};
  return gethostname(name, sizeof name - 1) == 0 && name[0] != '\0' ? name : "host";
}

std::string command_line() {
  std::string words = read_small_file("/proc/self/cmdline", 4096).value_or("");
  std::replace(words.begin(), words.end(), '\0', ' ');
  return std::string(trim(words));
}

std::vector<ProcessIdentity> process_lineage() {
  constexpr size_t kMostGenerations = 16;
  std::vector<ProcessIdentity> lineage;
  for (int64_t pid = getpid(); pid > 0 && lineage.size() < kMostGenerations;) {
    // The fields after the command's name, which may hold anything: the second is the parent, the 20th the
    // start.
    const std::string stat = read_proc(pid, "stat", 1024);
    const std::vector<std::string_view> fields =
        split(trim(std::string_view(stat).substr(stat.rfind(')') + 1)), ' ');
    const bool known = fields.size() >= 20;
    lineage.push_back({pid, known ? parse_integer<uint64_t>(fields[19]).value_or(0) : 0});
    pid = known ? parse_integer(fields[1]).value_or(0) : lineage.size() == 1 ? getppid() : 0;
  }
  return lineage;
}

bool started_with(int64_t pid, std::string_view assignment) {
  const std::string variables = read_proc(pid, "environ", 1 << 18);
  const std::vector<std::string_view> all = split(variables, '\0');
  return std::find(all.begin(), all.end(), assignment) != all.end();
}

std::optional<int32_t> launcher_rank() {
  for (const char* name : {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    const std::optional<int32_t> rank = parse_integer<int32_t>(environment(name));
    if (rank && *rank >= 0) return rank;
  }
  return std::nullopt;
}

std::optional<std::string> launcher_job_id() {
  // A batch script or an interactive shell runs many jobs under one Slurm id, so only a step of several tasks
  // counts.
  if (parse_integer(environment("SLURM_STEP_NUM_TASKS")).value_or(0) > 1) {
    return std::string("slurm-")
        .append(environment("SLURM_JOB_ID"))
        .append(".")
        .append(environment("SLURM_STEP_ID"));
  }
  if (!environment("OMPI_COMM_WORLD_RANK").empty() && !environment("PMIX_NAMESPACE").empty()) {
    return std::string("mpi-").append(environment("PMIX_NAMESPACE"));
  }
  const std::string_view run_id = environment("TORCHELASTIC_RUN_ID");
  if (!run_id.empty() && run_id != "none") return std::string("torchrun-").append(run_id);
  return std::nullopt;
}

uint64_t available_memory_bytes() {
  rlimit address_space{};
  uint64_t bytes = getrlimit(RLIMIT_AS, &address_space) == 0 ? address_space.rlim_cur : UINT64_MAX;
  const auto lower_to = [&](const char* path, std::string_view field, uint64_t unit) {
    const std::string text = read_small_file(path).value_or("");
    if (const size_t at = text.find(field); at != std::string::npos) {
      const std::string_view rest = trim(std::string_view(text).substr(at + field.size()));
      const auto number = parse_integer<uint64_t>(rest.substr(0, rest.find(' ')));
      if (number) bytes = std::min(bytes, *number * unit);
    }
  };
  lower_to("/proc/meminfo", "MemAvailable:", 1024);
  lower_to("/sys/fs/cgroup/memory.max", "", 1);
  lower_to("/sys/fs/cgroup/memory/memory.limit_in_bytes", "", 1);
  return bytes;
}

uint64_t random_id() {
  uint64_t id = 0;
  if (getrandom(&id, sizeof id, GRND_NONBLOCK) == sizeof id) return id;
  return static_cast<uint64_t>(clock_ns(CLOCK_REALTIME)) ^ static_cast<uint64_t>(getpid()) << 40;
}

}  // namespace opscope
