#include "base/process.hpp"

#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/clock.hpp"
#include "base/file.hpp"
#include "base/secrets.hpp"
#include "base/text.hpp"

namespace opscope {
namespace {

std::string read_proc(int64_t pid, const char* name, size_t limit_bytes) {
  return read_small_file("/proc/" + std::to_string(pid) + "/" + name, limit_bytes).value_or("");
}

// The names of a launcher's variables.
struct Launcher {
  const char* rank;
  const char* world_size;
};

const Launcher* find_launcher() {
  static constexpr Launcher kLaunchers[] = {{"RANK", "WORLD_SIZE"},
                                            {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                            {"PMI_RANK", "PMI_SIZE"},
                                            {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}};
  for (const Launcher& launcher : kLaunchers) {
    if (parse_integer<int32_t>(environment(launcher.rank)).value_or(-1) >= 0) return &launcher;
  }
  return nullptr;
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
  words.erase(words.find_last_not_of('\0') + 1);
  return shown_command(split(words, '\0'));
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
  const Launcher* const launcher = find_launcher();
  return launcher != nullptr ? parse_integer<int32_t>(environment(launcher->rank)) : std::nullopt;
}

std::optional<int32_t> launcher_world_size() {
  const Launcher* const launcher = find_launcher();
  return launcher != nullptr ? parse_integer<int32_t>(environment(launcher->world_size)) : std::nullopt;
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
  if (!environment("PMI_RANK").empty() && !environment("I_MPI_HYDRA_UUID").empty()) {
    return std::string("mpi-").append(environment("I_MPI_HYDRA_UUID"));
  }
  // These launchers name no job. Where all its ranks are on this machine, the launcher's own process does.
  for (const auto& [all, here] :
       {std::pair("WORLD_SIZE", "LOCAL_WORLD_SIZE"), {"PMI_SIZE", "MPI_LOCALNRANKS"}}) {
    if (environment(all).empty() || environment(all) != environment(here)) continue;
    const std::string assignment = concat(here, "=", environment(here));
    for (const ProcessIdentity& process : process_lineage()) {
      if (process.pid == getpid() || started_with(process.pid, assignment)) continue;
      return concat(host_name(), "-", std::to_string(process.pid), "-", std::to_string(process.start_ticks));
    }
  }
  if (run_id == "none")
    return concat("torchrun-", environment("MASTER_ADDR"), "-", environment("MASTER_PORT"));
  return std::nullopt;
}

std::optional<int64_t> torchrun_start_ns() {
  if (!launcher_job_id().value_or("").starts_with("torchrun-")) return std::nullopt;
  const std::string assignment = concat("TORCHELASTIC_RUN_ID=", environment("TORCHELASTIC_RUN_ID"));
  for (const ProcessIdentity& process : process_lineage()) {
    if (process.pid == getpid() || started_with(process.pid, assignment)) continue;
    return clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME) +
           static_cast<int64_t>(process.start_ticks) * (1'000'000'000 / sysconf(_SC_CLK_TCK));
  }
  return std::nullopt;
}

uint64_t random_id() {
  uint64_t id = 0;
  if (getrandom(&id, sizeof id, GRND_NONBLOCK) == sizeof id) return id;
  return static_cast<uint64_t>(clock_ns(CLOCK_REALTIME)) ^ static_cast<uint64_t>(getpid()) << 40;
}

}  // namespace opscope
