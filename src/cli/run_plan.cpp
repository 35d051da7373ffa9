#include "cli/run_plan.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "base/process.hpp"
#include "base/text.hpp"
#include "cli/child.hpp"
#include "cli/rendezvous.hpp"
#include "format/directory.hpp"

namespace opscope {
namespace {

Settings settings_of(const RunOptions& options) {
  // Inside another `run`, a new directory is a new job.
  if (!environment("OPSCOPE_RUN").empty() && !options.by_key.at("output").empty()) unsetenv("OPSCOPE_JOB_ID");
  Settings settings;
  settings.set_from_environment([](const std::string& fault) { throw Error(fault); });
  std::string flag = "--options";
  try {
    if (!options.json.empty()) settings.set_json(options.json);
    for (const Option& option : all_options()) {
      const std::string_view key = option.name;
      flag = flag_named(key);
      if (const auto given = options.by_key.find(key); given != options.by_key.end())
        settings.set(key, given->second);
    }
  } catch (const Error& error) {
    throw Error(flag + ": " + error.what());
  }
  return settings;
}

// The ranks of a job must agree on the name without talking.
std::string default_directory(std::string job_id) {
  std::ranges::replace(job_id, '/', '_');
  if (!job_id.empty()) return "opscope-" + job_id;
  const std::string stem = fmt::format("opscope-{:%Y%m%d-%H%M%S}", fmt::localtime(std::time(nullptr)));
  std::string name = stem;
  for (int copy = 2; !format::make_trace_directory(name) && errno == EEXIST; ++copy) {
    name = fmt::format("{}-{}", stem, copy);
  }
  return name;
}

// Jobs may meet at one address or under one id in turn, and each gets a directory of its own.
std::string directory_of_next_job(const RunPlan& plan) {
  const auto is_taken = [&](const std::string& name) {
    return plan.id_source == JobIdSource::rendezvous
               ? !format::list_trace_files(name).empty() && !format::is_job_running(name)
               : plan.id_source == JobIdSource::launcher && holds_job_before_torchrun(name);
  };
  const std::string stem = default_directory(plan.settings.job_id());
  std::string name = stem;
  for (int copy = 2; is_taken(name); ++copy) name = fmt::format("{}-{}", stem, copy);
  return name;
}

void find_job(RunPlan& plan, const std::vector<std::string>& command) {
  const std::optional<Rendezvous> rendezvous = rendezvous_of(command);
  if (!plan.settings.job_id().empty()) {
    plan.id_source = JobIdSource::given;
  } else if (const std::optional<std::string> id = launcher_job_id()) {
    plan.id_source = JobIdSource::launcher;
    plan.settings.set("job_id", *id);
  } else if (rendezvous) {
    plan.id_source = JobIdSource::rendezvous;
    plan.settings.set("job_id", rendezvous->job_id);
  }
  // Around a launcher of nodes, a rank's variables may be the same on all of them.
  plan.is_node = rendezvous.has_value();
  if (rendezvous) {
    if (rendezvous->node_rank) plan.member = fmt::format("node {}", *rendezvous->node_rank);
    plan.job_size = rendezvous->nodes;
  } else if (const std::optional<int32_t> rank = launcher_rank()) {
    plan.member = fmt::format("rank {}", *rank);
    plan.job_size = std::to_string(launcher_world_size().value_or(0));
  }
}

void put_first(const char* variable, const std::string& entry) {
  const std::string_view list = environment(variable);
  const std::vector<std::string_view> entries = split(list, ':');
  if (std::ranges::find(entries, entry) != entries.end()) return;
  setenv(variable, concat(entry, list.empty() ? "" : ":", list).c_str(), 1);
}

// There is room for one tool in each of NVIDIA's and Intel's variables, and one that is there already, such
// as Nsight or VTune, keeps it.
void inject(const char* variable, const char* part, bool is_wanted, const char* what) {
  const std::string_view other = environment(variable);
  if (other.ends_with(part)) unsetenv(variable);
  if (!is_wanted || !std::filesystem::exists(installed_part(part))) return;
  if (environment(variable).empty()) {
    setenv(variable, installed_part(part).c_str(), 1);
  } else {
    std::fprintf(stderr, "opscope: %s are not being recorded: %s names another tool\n", what, variable);
  }
}

// It comes last, as an allocator or a sanitizer that is preloaded must be first.
void preload_reach() {
  const std::string library = installed_part("libopscope_reach.so");
  const std::string others(environment("LD_PRELOAD"));
  // The loader takes both for separators.
  if (library.find_first_of(" :") != std::string::npos || !std::filesystem::exists(library) ||
      others.find(library) != std::string::npos)
    return;
  setenv("LD_PRELOAD", concat(others, others.empty() ? "" : ":", library).c_str(), 1);
  // The library says so too, but a program may have default options of its own.
  put_first("ASAN_OPTIONS", "verify_asan_link_order=0");
}

}  // namespace

bool holds_job_before_torchrun(const std::string& directory) {
  const std::optional<int64_t> start_ns = torchrun_start_ns();
  if (!start_ns) return false;
  const std::vector<std::string> paths = format::list_trace_files(directory);
  const auto is_older = [&](const std::string& path) {
    struct stat status {};
    return stat(path.c_str(), &status) == 0 &&
           int64_t{status.st_mtim.tv_sec} * 1'000'000'000 + status.st_mtim.tv_nsec < *start_ns;
  };
  return !paths.empty() && std::ranges::all_of(paths, is_older) && !format::is_job_running(directory);
}

RunPlan plan_run(const RunOptions& options, const std::vector<std::string>& command) {
  RunPlan plan{settings_of(options), options.by_key.at("output")};
  Settings& settings = plan.settings;
  find_job(plan, command);
  if (plan.name.empty()) plan.name = settings.output();
  plan.existed = std::filesystem::exists(plan.name);
  if (plan.name.empty()) {
    plan.name = directory_of_next_job(plan);
    settings.set("output", plan.name);
  }
  if (!plan.is_shared()) settings.set("job_id", fmt::format("{:016x}", random_id()));
  format::forget_requests_on_restart(settings.output(), settings.job_id(),
                                     format::Patience::awaits_heartbeats);
  return plan;
}

void export_environment(const Settings& settings) {
  unsetenv("OPSCOPE_OPTIONS");
  const Settings defaults;
  for (const Option& option : all_options()) {
    const std::string_view key = option.name;
    // Kinds and devices are always told, so that a preset cannot undo what refined it.
    const bool is_told = settings.get(key) != defaults.get(key) || key == "kinds" || key == "devices";
    const std::string name = Settings::variable(key);
    if (is_told) {
      setenv(name.c_str(), std::string(settings.get(key)).c_str(), 1);
    } else {
      unsetenv(name.c_str());
    }
  }
  setenv("OPSCOPE_RUN", "1", 1);
  put_first("PYTHONPATH", installed_part("python"));
  preload_reach();
  const std::string layer = installed_part("libopscope_opencl.so");
  if (settings.is_on("opencl") && std::filesystem::exists(layer)) put_first("OPENCL_LAYERS", layer);
  // Nsight Compute has another way in, and ends a program that is given an injection too.
  const bool is_under_ncu = !environment("NV_COMPUTE_PROFILER_PERFWORKS_DIR").empty();
  const bool wants_cuda = settings.is_on("cuda") && settings.devices().any();
  if (wants_cuda && is_under_ncu)
    std::fputs("opscope: CUDA tasks are not being recorded: Nsight Compute has the GPU\n", stderr);
  inject("CUDA_INJECTION64_PATH", "libopscope_cuda.so", wants_cuda && !is_under_ncu, "CUDA tasks");
  inject("NVTX_INJECTION64_PATH", "libopscope_nvtx.so", settings.is_on("nvtx_in"), "NVTX ranges");
  inject("INTEL_LIBITTNOTIFY64", "libopscope_itt.so", settings.is_on("runtimes"), "OpenVINO and oneDNN");
  // oneDNN would otherwise report each primitive on all of its threads.
  if (environment("INTEL_LIBITTNOTIFY64").ends_with("libopscope_itt.so"))
    setenv("ONEDNN_ITT_TASK_LEVEL", "1", 0);
}

}  // namespace opscope
