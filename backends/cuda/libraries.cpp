#include "libraries.hpp"

#include <dlfcn.h>
#include <link.h>
#include <opscope/opscope.h>

#include <cstdlib>

namespace opscope::cuda {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSonames[] = {"libcupti.so.13", "libcupti.so.12"};

// Both fill their newest struct, and those of CUDA 12.0 are the first part of all later ones up to CUDA 13.
bool is_known_version(uint32_t version) { return (version >= 18 && version < 100) || version / 10000 == 13; }

template <typename Function>
void bind(void* library, const char* name, Function& function, std::string& missing) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr) missing = name;
}

Sharing bind_sharing(void* library) {
  Sharing sharing;
  std::string missing;
  bind(library, "cuptiActivityGetAttribute_v2", sharing.attribute, missing);
  bind(library, "cuptiSubscribe_v2", sharing.subscribe, missing);
  bind(library, "cuptiActivityRegisterCallbacks_v2", sharing.register_buffers, missing);
  bind(library, "cuptiActivityEnable_v2", sharing.enable, missing);
  bind(library, "cuptiActivityDisable_v2", sharing.disable, missing);
  bind(library, "cuptiActivityGetNextRecord_v2", sharing.next_record, missing);
  bind(library, "cuptiActivityGetNumDroppedRecords_v2", sharing.dropped, missing);
  bind(library, "cuptiGetTimestamp_v2", sharing.timestamp, missing);
  return missing.empty() ? sharing : Sharing();
}

}  // namespace

std::vector<fs::path> loaded_libraries_named(std::string_view prefix) {
  std::vector<fs::path> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* into) {
        static_cast<std::vector<fs::path>*>(into)->emplace_back(library->dlpi_name);
        return 0;
      },
      &paths);
  std::erase_if(paths, [&](const fs::path& path) { return !path.filename().native().starts_with(prefix); });
  return paths;
}

std::vector<std::string> cupti_candidates() {
  char chosen[4096] = {};
  opscope_get_option("cupti", chosen, sizeof chosen, nullptr);
  if (chosen[0] != '\0') return {chosen};
  // Two copies in one process would fight over the driver.
  for (const fs::path& path : loaded_libraries_named("libcupti")) return {path};
  std::vector<std::string> candidates;
  const auto look_in = [&](const fs::path& folder) {
    for (const char* soname : kSonames) {
      if (std::error_code error; fs::exists(folder / soname, error)) candidates.push_back(folder / soname);
    }
  };
  // The toolkit, conda and PyPI's two layouts.
  for (const fs::path& runtime : loaded_libraries_named("libcudart")) {
    for (const char* folder :
         {".", "../../cuda_cupti/lib", "../extras/CUPTI/lib64", "../../../extras/CUPTI/lib64"})
      look_in(runtime.parent_path() / folder);
  }
  candidates.insert(candidates.end(), std::begin(kSonames), std::end(kSonames));
  for (const char* root :
       {secure_getenv("CUDA_HOME"), secure_getenv("CUDA_PATH"), static_cast<char*>(nullptr)}) {
    for (const char* folder : {"lib64", "lib", "extras/CUPTI/lib64"})
      look_in(fs::path(root != nullptr ? root : "/usr/local/cuda") / folder);
  }
  return candidates;
}

std::optional<Obstacle> bind_cupti(void* library, Cupti& cupti) {
  std::string missing;
#define OPSCOPE_BIND(name) bind(library, #name, cupti.name, missing);
  OPSCOPE_CUPTI_FUNCTIONS(OPSCOPE_BIND)
#undef OPSCOPE_BIND
  std::string ignored;
  bind(library, "cuptiGetGraphExecId", cupti.cuptiGetGraphExecId, ignored);
  bind(library, "cuptiGetStreamIdEx", cupti.cuptiGetStreamIdEx, ignored);
  const char* const cure = "set OPSCOPE_CUPTI to a libcupti.so.12 or libcupti.so.13";
  if (!missing.empty()) return Obstacle{cupti.path + " has no " + missing, cure};
  if (Dl_info found{}; dladdr(reinterpret_cast<void*>(cupti.cuptiGetVersion), &found) != 0)
    cupti.path = found.dli_fname;
  // From 13.3 on, even this needs a driver that works.
  if (const CUptiResult result = cupti.cuptiGetVersion(&cupti.version); result != CUPTI_SUCCESS) {
    return Obstacle{cupti.path + " does not start: " + cupti.describe(result),
                    "check with nvidia-smi that the driver works, and is no older than this CUPTI"};
  }
  if (cupti.version >= 130300) cupti.sharing = bind_sharing(library);
  if (is_known_version(cupti.version)) return std::nullopt;
  return Obstacle{cupti.path + " has version " + std::to_string(cupti.version) +
                      ", and this opscope knows those of CUDA 12 and 13",
                  cure};
}

std::string Cupti::describe(CUptiResult result) const {
  const char* text = nullptr;
  return cuptiGetResultString(result, &text) == CUPTI_SUCCESS && text != nullptr
             ? text
             : "error " + std::to_string(result);
}

std::string Driver::describe(CUresult result) const {
  const char* text = nullptr;
  return cuGetErrorString(result, &text) == CUDA_SUCCESS && text != nullptr
             ? text
             : "error " + std::to_string(result);
}

std::optional<Obstacle> load_driver(Driver& driver) {
  void* const library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) {
    return Obstacle{"there is no NVIDIA driver (libcuda.so.1)",
                    "install one, or give the container its GPUs"};
  }
  std::string missing;
#define OPSCOPE_BIND(name) bind(library, #name, driver.name, missing);
  OPSCOPE_DRIVER_FUNCTIONS(OPSCOPE_BIND)
#undef OPSCOPE_BIND
  if (missing.empty()) return std::nullopt;
  return Obstacle{"the NVIDIA driver has no " + missing, "install one for CUDA 12 or later"};
}

}  // namespace opscope::cuda
