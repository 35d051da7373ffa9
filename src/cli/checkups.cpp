#include "cli/checkups.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <functional>

#include "base/clock.hpp"
#include "base/file.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "cli/child.hpp"
#include "format/directory.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

namespace fs = std::filesystem;

// A probe writes a line for each check: this mark, its name, its finding and its cure, with tabs between.
constexpr std::string_view kMark = "opscope-doctor";
constexpr const char* kRebuild = "run `scripts/setup cuda`, and build opscope again";

void tell_parent(const char* name, const char* finding, const char* cure) {
  std::printf("\n%s\t%s\t%s\t%s\n", kMark.data(), name, finding, cure);
  std::fflush(stdout);
}

std::string output_of(const std::function<void()>& probe, int& wait_status) {
  int ends[2];
  std::fflush(nullptr);
  const pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) throw Error("cannot start a process: " + describe_errno(errno));
  if (child == 0) {
    dup2(ends[1], STDOUT_FILENO);
    dup2(File::try_open("/dev/null", O_WRONLY).fd(), STDERR_FILENO);
    for (const char* name : {"OPSCOPE_OUTPUT", "OPSCOPE_OPTIONS"}) unsetenv(name);
    alarm(120);
    probe();
    _exit(0);
  }
  close(ends[1]);
  std::string text;
  char piece[4096];
  for (ssize_t bytes = 0; (bytes = read(ends[0], piece, sizeof piece)) > 0;)
    text.append(piece, static_cast<size_t>(bytes));
  close(ends[0]);
  waitpid(child, &wait_status, 0);
  return text;
}

// Adds what the probe tells, and a failure for each of `names` that it does not get to.
void ask(std::vector<Checkup>& checkups, std::initializer_list<const char*> names,
         const std::function<void()>& probe) {
  const auto has = [&](std::string_view name) {
    return std::ranges::find(checkups, name, &Checkup::name) != checkups.end();
  };
  if (std::ranges::all_of(names, has)) return;
  int status = 0;
  const std::string output = output_of(probe, status);
  for (const std::string_view line : split(output, '\n')) {
    const std::vector<std::string_view> fields = split(line, '\t');
    if (fields.size() == 4 && fields[0] == kMark && !has(fields[1]))
      checkups.push_back(
          {std::string(fields[1]), fields[3].empty(), std::string(fields[2]), std::string(fields[3])});
  }
  for (const char* name : names) {
    if (has(name)) continue;
    checkups.push_back({name, false,
                        WIFSIGNALED(status) ? fmt::format("trying it ended by signal {} ({})",
                                                          WTERMSIG(status), strsignal(WTERMSIG(status)))
                                            : "it could not be tried",
                        "check that it works without opscope"});
  }
}

Checkup check_clock() {
  if (kernel_trusts_cycle_counter()) return {"clock", true, "the cycle counter, which the kernel trusts"};
  const std::string source =
      read_small_file("/sys/devices/system/clocksource/clocksource0/current_clocksource").value_or("unknown");
  return {
      "clock", true,
      fmt::format(
          "CLOCK_MONOTONIC_RAW, so scopes cost more; the kernel's clock source is {}, not the cycle counter",
          trim(source))};
}

Checkup check_file_system(const std::string& directory) {
  fs::path place = (fs::absolute(directory).lexically_normal() / "").parent_path();
  for (std::error_code ignored; !fs::exists(place, ignored) && place.has_relative_path();)
    place = place.parent_path();
  struct statvfs system {};
  if (!fs::is_directory(place) || access(place.c_str(), W_OK | X_OK) != 0 ||
      statvfs(place.c_str(), &system) != 0) {
    return {"files", false, place.string() + " is no directory that can be written to",
            "give `opscope run` another with -o"};
  }
  const double free_bytes = static_cast<double>(system.f_bavail) * static_cast<double>(system.f_frsize);
  if (free_bytes < 64e6)
    return {"files", false, place.string() + " has only " + format_bytes(free_bytes) + " free",
            "make room, or give `opscope run` another directory with -o"};
  try {
    const std::string pools =
        format::choose_pool_directory(place, std::string(environment("OPSCOPE_POOL_DIR")));
    return {
        "files", true,
        fmt::format("{} has {} free{}", place.string(), format_bytes(free_bytes),
                    pools == place ? ""
                                   : "; pools go to " + pools +
                                         ", so readers elsewhere miss a killed process's last half second")};
  } catch (const Error& error) {
    return {"files", false, error.what(), "set OPSCOPE_POOL_DIR to a local directory"};
  }
}

// Another tool's injection wins, as `run` never replaces it.
std::optional<Checkup> check_injection(const char* name, const char* variable, const char* part) {
  if (!fs::exists(installed_part(part)))
    return Checkup{name, false, "this opscope was built without NVIDIA's headers", kRebuild};
  const std::string_view other = environment(variable);
  if (other.empty() || other.ends_with(part)) return std::nullopt;
  return Checkup{name, false, concat(variable, " names another tool, ", other), "unset it"};
}

void probe_cuda() {
  void* const library = dlopen(installed_part("libopscope_cuda.so").c_str(), RTLD_NOW);
  if (library != nullptr)
    return reinterpret_cast<void (*)(decltype(&tell_parent))>(dlsym(library, "opscope_cuda_probe"))(
        tell_parent);
  const bool has_driver = dlopen("libcuda.so.1", RTLD_LAZY) != nullptr;
  tell_parent("driver", has_driver ? "libcuda.so.1 is there" : "there is no NVIDIA driver (libcuda.so.1)",
              has_driver ? "" : "install one, or give the container its GPUs");
}

void probe_opencl() {
  const std::string layer = installed_part("libopscope_opencl.so");
  if (!fs::exists(layer))
    return tell_parent("opencl", "this opscope was built without OpenCL's headers",
                       "install ocl-icd-opencl-dev, and build opscope again");
  setenv("OPENCL_LAYERS", layer.c_str(), 1);
  void* const loader = dlopen("libOpenCL.so.1", RTLD_NOW);
  if (loader == nullptr)
    return tell_parent("opencl", "there is no OpenCL loader (libOpenCL.so.1)", "install ocl-icd-libopencl1");
  constexpr uint32_t kPlatformName = 0x0902;
  void* platform = nullptr;
  char name[256] = {};
  reinterpret_cast<int (*)(uint32_t, void**, uint32_t*)>(dlsym(loader, "clGetPlatformIDs"))(1, &platform,
                                                                                            nullptr);
  if (platform == nullptr)
    return tell_parent("opencl", "the OpenCL loader finds no platform",
                       "install a driver, such as pocl-opencl-icd");
  reinterpret_cast<int (*)(void*, uint32_t, size_t, void*, size_t*)>(dlsym(loader, "clGetPlatformInfo"))(
      platform, kPlatformName, sizeof name - 1, name, nullptr);
  if (dlopen(layer.c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr) return tell_parent("opencl", name, "");
  tell_parent("opencl", "the OpenCL loader takes no layers",
              "install ocl-icd 2.3 or later, or Khronos's loader");
}

void probe_python(const std::string& python) {
  const char* const program =
      "import sys; sys.path[0] = sys.argv[1]; from _opscope_hooks import doctor; doctor.main()";
  execlp(python.c_str(), python.c_str(), "-c", program, installed_part("python").c_str(), nullptr);
  const std::string finding = python + " cannot be run: " + describe_errno(errno);
  tell_parent("pytorch", finding.c_str(), "give your Python with --python");
  tell_parent("compiler", "only a Python with PyTorch needs one", "give your Python with --python");
}

}  // namespace

std::vector<Checkup> check_machine(const std::string& python, const std::string& directory) {
  std::vector<Checkup> checkups{check_clock(), check_file_system(directory)};
  if (const auto obstacle = check_injection("cupti", "CUDA_INJECTION64_PATH", "libopscope_cuda.so"))
    checkups.push_back(*obstacle);
  checkups.push_back(
      check_injection("nvtx", "NVTX_INJECTION64_PATH", "libopscope_nvtx.so")
          .value_or(Checkup{"nvtx", true, "ranges and marks are recorded, with or without a GPU"}));
  checkups.push_back(
      check_injection("itt", "INTEL_LIBITTNOTIFY64", "libopscope_itt.so")
          .value_or(Checkup{"itt", true,
                            "OpenVINO's inferences and nodes, and oneDNN's primitives, are recorded"}));
  checkups.push_back({"llama.cpp", true, "a program that is linked to its shared libraries is recorded"});
  // A PyTorch for CUDA brings its own CUPTI, so its Python tries CUDA too.
  ask(checkups, {"pytorch", "compiler"}, [&] { probe_python(python); });
  ask(checkups, {"driver", "cupti"}, probe_cuda);
  ask(checkups, {"opencl"}, probe_opencl);
  static constexpr std::string_view kOrder[] = {"clock", "files", "pytorch", "compiler", "driver",
                                                "cupti", "nvtx",  "opencl",  "itt",      "llama.cpp"};
  std::ranges::stable_sort(checkups, {},
                           [](const Checkup& checkup) { return std::ranges::find(kOrder, checkup.name); });
  return checkups;
}

}  // namespace opscope
