// For `opscope doctor`, which calls it in a process of its own.

#include "subscription.hpp"

namespace {

using opscope::cuda::Obstacle;
using Tell = void (*)(const char* check, const char* finding, const char* cure);

std::optional<Obstacle> probe_driver(std::string& finding) {
  opscope::cuda::Driver driver;
  if (std::optional<Obstacle> obstacle = load_driver(driver)) return obstacle;
  if (const CUresult result = driver.cuInit(0); result != CUDA_SUCCESS) {
    return Obstacle{"the NVIDIA driver does not start: " + driver.describe(result),
                    "check nvidia-smi and CUDA_VISIBLE_DEVICES"};
  }
  int version = 0;
  int count = 0;
  CUdevice first = 0;
  char name[256] = {};
  driver.cuDriverGetVersion(&version);
  driver.cuDeviceGetCount(&count);
  if (driver.cuDeviceGet(&first, 0) == CUDA_SUCCESS) driver.cuDeviceGetName(name, sizeof name - 1, first);
  finding = "CUDA " + std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10) + ", " +
            std::to_string(count) + " × " + name;
  if (version >= 12000) return std::nullopt;
  return Obstacle{"the driver is too old: " + finding, "install one for CUDA 12 or later"};
}

}  // namespace

// `cure` is empty where all is well.
extern "C" __attribute__((visibility("default"))) void opscope_cuda_probe(Tell tell) {
  std::string finding;
  const std::optional<Obstacle> no_driver = probe_driver(finding);
  tell("driver", no_driver ? no_driver->cause.c_str() : finding.c_str(),
       no_driver ? no_driver->cure.c_str() : "");

  opscope::cuda::Cupti cupti;
  opscope::cuda::Subscription subscription(cupti,
                                           [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {});
  std::optional<Obstacle> obstacle = subscription.take();
  finding = cupti.path + (cupti.version != 0 ? ", version " + std::to_string(cupti.version) : "");
  if (!obstacle && !no_driver) {
    if (const CUptiResult result = cupti.enable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)) {
      obstacle = {finding + ", may not trace kernels: " + cupti.describe(result),
                  "ask the machine's administrator to allow GPU profiling"};
    }
  }
  if (obstacle && no_driver && cupti.cuptiGetVersion != nullptr)
    obstacle = {finding + ", has no driver to work with", "mend the driver first"};
  tell("cupti", obstacle ? obstacle->cause.c_str() : finding.c_str(), obstacle ? obstacle->cure.c_str() : "");
}
