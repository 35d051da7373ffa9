// Launches a tiny kernel many times, and prints the wall and processor nanoseconds of a launch. With an
// argument it also times each launch by plain OpenCL event profiling. opencl_cost.py runs it.

#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_TARGET_OPENCL_VERSION 300
#include <CL/opencl.hpp>
#include <chrono>
#include <cstdio>
#include <ctime>

namespace {

constexpr int kBatches = 400;
constexpr int kLaunchesInABatch = 100;

void launch_batch(const cl::CommandQueue& queue, const cl::Kernel& kernel, bool profiles) {
  std::vector<cl::Event> events(profiles ? kLaunchesInABatch : 0);
  for (int launch = 0; launch < kLaunchesInABatch; ++launch) {
    queue.enqueueNDRangeKernel(kernel, {}, 1, {}, nullptr, profiles ? &events[launch] : nullptr);
  }
  queue.finish();
  for (const cl::Event& event : events) {
    event.getProfilingInfo<CL_PROFILING_COMMAND_START>();
    event.getProfilingInfo<CL_PROFILING_COMMAND_END>();
  }
}

}  // namespace

int main(int argc, char** /*argv*/) try {
  const bool profiles = argc > 1;
  const cl::Context context(CL_DEVICE_TYPE_DEFAULT);
  const cl::CommandQueue queue(context, profiles ? CL_QUEUE_PROFILING_ENABLE : 0);
  const cl::Buffer buffer(context, CL_MEM_READ_WRITE, 4);
  cl::Kernel kernel(cl::Program(context, "kernel void bump(global int* x) { ++*x; }", true), "bump");
  kernel.setArg(0, buffer);
  launch_batch(queue, kernel, profiles);

  const auto start = std::chrono::steady_clock::now();
  const std::clock_t start_cpu = std::clock();
  for (int batch = 0; batch < kBatches; ++batch) launch_batch(queue, kernel, profiles);
  const std::chrono::duration<double, std::nano> wall = std::chrono::steady_clock::now() - start;
  const double cpu_ns = static_cast<double>(std::clock() - start_cpu) * 1e9 / CLOCKS_PER_SEC;
  constexpr int kLaunches = kBatches * kLaunchesInABatch;
  std::printf("%d %.0f %.0f\n", kLaunches + kLaunchesInABatch, wall.count() / kLaunches, cpu_ns / kLaunches);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
