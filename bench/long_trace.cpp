// Usage: long_trace DIRECTORY EVENTS
//
// Records a made-up training job as fast as it can, for timing the reader. A step has 4,000 events, and an
// eighth of them are tasks.

#include <cstdio>
#include <cstdlib>
#include <opscope/backend.hpp>
#include <string>

namespace {

using opscope::Kind;

constexpr int64_t kLayers = 500;
constexpr int64_t kLayerEvents = 8;

class Job {
 public:
  Job() {
    for (int64_t layer = 0; layer < kLayers; ++layer)
      layers_.push_back("model.block" + std::to_string(layer / 10) + ".linear" + std::to_string(layer % 10));
    for (int width = 64; width <= 1024; width += 64)
      kernels_.push_back("sgemm_" + std::to_string(width) + "x64");
  }

  bool open() { return static_cast<bool>(backend_.open_device(device_, "Generated GPU")); }

  void step(int64_t index) {
    const opscope::Step step(index, {}, index == 0 ? opscope::Warmup::yes : opscope::Warmup::no);
    { OPSCOPE_SCOPE_KIND(Kind::data, "next batch"); }
    for (size_t layer = 0; layer < layers_.size(); ++layer) run_layer(layer);
    opscope::counter("loss", 1 / static_cast<double>(index + 1));
  }

 private:
  void run_layer(size_t layer) {
    const size_t size = layer % kernels_.size();
    const auto width = static_cast<int64_t>(64 * (size + 1));
    const opscope::Scope module(Kind::module, layers_[layer]);
    OPSCOPE_SCOPE_ARGS(Kind::op, "aten::linear", opscope::Arg::tensor("float32", {32, width}));
    {
      OPSCOPE_SCOPE_KIND(Kind::op, "aten::t");
      OPSCOPE_SCOPE_KIND(Kind::op, "aten::transpose");
    }
    OPSCOPE_SCOPE_KIND(Kind::op, "aten::addmm");
    { OPSCOPE_SCOPE_KIND(Kind::op, "aten::empty"); }
    OPSCOPE_SCOPE_KIND(Kind::runtime, "cudaLaunchKernel");
    backend_.report_launch(++launches_);
    const uint64_t start_ns = std::max(busy_until_ns_, static_cast<uint64_t>(opscope::now_ns()) + 2000);
    busy_until_ns_ = start_ns + 100 + 8 * size + launches_ % 61;
    opscope::DeviceTask(device_, 7, start_ns, busy_until_ns_)
        .named(kernels_[size])
        .launched_by(launches_)
        .report();
  }

  std::vector<std::string> layers_, kernels_;
  int32_t device_ = 0;
  uint64_t launches_ = 0, busy_until_ns_ = 0;
  opscope::DeviceDriver driver_;
  opscope::Backend backend_{"generated", driver_};
};

}  // namespace

int main(int count, char** arguments) {
  const int64_t events = count == 3 ? std::strtoll(arguments[2], nullptr, 10) : 0;
  if (events <= 0) {
    std::fprintf(stderr, "usage: long_trace DIRECTORY EVENTS\n");
    return 2;
  }
  setenv("OPSCOPE_ON_FULL", "wait", 1);
  Job job;
  setenv("OPSCOPE_DETAIL_FOR", "all", 1);
  const opscope::Recording recording(arguments[1]);
  if (!job.open() || !recording) {
    std::fprintf(stderr, "long_trace: cannot record into %s\n", arguments[1]);
    return 1;
  }
  for (int64_t step = 0; step * kLayers * kLayerEvents < events; ++step) job.step(step);
  return 0;
}
