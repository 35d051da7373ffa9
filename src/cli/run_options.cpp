// The flags of `run` that are options of the recording.

#include <algorithm>

#include "base/text.hpp"
#include "cli/run_plan.hpp"

namespace opscope {
namespace {

struct OptionFlag {
  const char* key;
  const char* placeholder;
  const char* help;
};

constexpr OptionFlag kOptionFlags[] = {
    {"output", "DIR", "The trace's directory (default: opscope-DATE-TIME)"},
    {"job_id", "ID", "Runs with one job id share a directory"},
    {"preset", "host|device|both|off", "Record scopes, device tasks or both (default: both)"},
    {"kinds", "LIST", "The kinds of scope to record, as user,data or -op (default: all)"},
    {"devices", "LIST", "The devices to record, as 0,4-7 or none (default: all)"},
    {"memory", "on|off", "Record PyTorch's allocations (default: off)"},
    {"stacks", "on|off", "Sample Python's stacks, and what each process uses (default: on)"},
    {"sample_rate", "N", "Samples a second (default: 100)"},
    {"skip_steps", "N", "Record nothing until so many steps have passed"},
    {"record_steps", "N", "Record only so many steps"},
    {"keep", "TIME", "Flight mode: keep only the newest detail, as 10m, and a row for every step"},
    {"max_size", "SIZE", "The most that DIR may hold, as 200MB, or none (default: 4GB)"},
    {"detail_for", "TIME|all", "Record every operator for so long, and then turn light (default: 45s)"},
    {"detail_every", "N", "Be light from the start: record operators, layers and tasks in one step of N"},
    {"light_tasks", "on|off",
     "In light mode, record every step's tasks (default: on, but off with --detail-every)"},
    {"slow", "TIME|Nx", "Keep a step that is slower than this, as 2s, or 3x the median, and detail the next"},
    {"slow_scope", "GLOB", "Judge the scopes whose names match in place of steps"},
    {"runtimes", "on|off",
     "Record generate, JAX, ONNX Runtime, llama.cpp, OpenVINO and oneDNN (default: on)"},
    {"cuda", "on|off", "Record CUDA through CUPTI (default: on)"},
    {"opencl", "on|off", "Record OpenCL through its loader (default: on)"},
    {"nvtx_in", "on|off", "Record the program's NVTX ranges (default: on)"},
    {"nvtx", "on|off", "Show scopes to Nsight too (default: off)"},
    {"backends", "PATH[:PATH]", "Shared objects that hold device back ends"},
    {"forward_point", "NODE", "The node with which a step's forward pass starts"},
    {"backward_point", "NODE", "The node with which its backward pass ends"},
    {"pool_size", "SIZE", "Each process's buffer for events (default: 16MB)"},
    {"on_full", "drop|wait", "When that is full: drop and count, or block (default: drop)"},
};

}  // namespace

std::string flag_of_option(std::string_view key) {
  std::string flag = concat("--", key);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

void declare_options(Flags& flags, RunOptions& options) {
  for (const auto& [key, placeholder, help] : kOptionFlags) {
    flags.text((std::string_view(key) == "output" ? "-o," : "") + flag_of_option(key), placeholder,
               options.by_key[key], help);
  }
  flags.text("--options", "JSON|FILE", options.json, "Any options, as a JSON object; flags win over it");
}

}  // namespace opscope
