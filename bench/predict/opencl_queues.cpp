// Two queues whose kernels overlap, and a third kernel that waits for both. predict_errors.py runs it.
//
// Usage: opencl_queues STEPS SETTINGS...
// Each SETTINGS is one phase of so many steps: "prepare=MS,wide=WORK,narrow=WORK,merge=WORK,finish=0|1".

#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_TARGET_OPENCL_VERSION 300
#include <CL/opencl.hpp>
#include <chrono>
#include <cstdio>
#include <opscope/opscope.hpp>
#include <thread>

namespace {

// Each is one work item, and so takes one core.
constexpr const char* kKernels = R"(
  void churn(global uint* x, uint rounds) { uint v = *x; while (rounds--) v = (v ^ v >> 7) * 2654435761u; *x = v; }
  kernel void wide(global uint* x, uint rounds) { churn(x, rounds); }
  kernel void narrow(global uint* x, uint rounds) { churn(x, rounds); }
  kernel void merge(global uint* x, uint rounds) { churn(x, rounds); })";
constexpr double kRoundsAUnit = 500'000;

double setting(const std::string& settings, const std::string& key) {
  return std::stod(settings.substr(settings.find(key + '=') + key.size() + 1));
}

}  // namespace

int main(int argc, char** argv) try {
  const cl::Context context(CL_DEVICE_TYPE_DEFAULT);
  const cl::Program program(context, kKernels, true);
  const cl::CommandQueue first(context), second(context);
  const cl::Buffer one(context, CL_MEM_READ_WRITE, 4), other(context, CL_MEM_READ_WRITE, 4);
  int64_t index = 0;
  for (int phase = 2; phase < argc; ++phase) {
    const std::string settings = argv[phase];
    const auto launch = [&](const char* name, const cl::CommandQueue& queue,
                            const std::vector<cl::Event>& after) {
      cl::Kernel kernel(program, name);
      kernel.setArg(0, &queue == &first ? one : other);
      kernel.setArg(1, static_cast<cl_uint>(setting(settings, name) * kRoundsAUnit));
      cl::Event event;
      queue.enqueueNDRangeKernel(kernel, {}, 1, {}, &after, &event);
      queue.flush();
      return std::vector{event};
    };
    std::vector<cl::Event> merged;
    for (int left = std::stoi(argv[1]); left > 0; --left) {
      const opscope::Step step{index++};
      {
        OPSCOPE_SCOPE("prepare");
        std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(setting(settings, "prepare")));
      }
      launch("wide", first, {});
      merged = launch("merge", first, launch("narrow", second, merged));
      if (setting(settings, "finish") != 0) first.finish();
    }
    first.finish();
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
