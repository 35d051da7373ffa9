// What a scope costs the thread that it is on, beside the two counter reads that it cannot do without. The
// cases take turns in a random order, and each recording is read back to see that it lost nothing.

#include <benchmark/benchmark.h>

#include <cstdio>
#include <map>
#include <opscope/opscope.hpp>
#include <string>

#include "base/clock.hpp"
#include "import/read_trace.hpp"
#include "support/temp_dir.hpp"

namespace {

constexpr int64_t kScopes = 20'000'000;
constexpr int kRounds = 9;
constexpr const char* kBaseline = "two counter reads";

void two_counter_reads(benchmark::State& state) {
  for ([[maybe_unused]] auto turn : state) {
    benchmark::DoNotOptimize(opscope::read_cycle_counter());
    benchmark::DoNotOptimize(opscope::read_cycle_counter());
  }
}

void fixed_name(benchmark::State& state) {
  for ([[maybe_unused]] auto turn : state) {
    OPSCOPE_SCOPE("attention");
    benchmark::ClobberMemory();
  }
}

void copied_name(benchmark::State& state) {
  const std::string name = "encoder.layers.3.attention";
  for ([[maybe_unused]] auto turn : state) {
    const opscope::Scope scope{name};
    benchmark::ClobberMemory();
  }
}

template <void (*kLoop)(benchmark::State&)>
void recorded(benchmark::State& state) {
  const opscope::test::TempDir directory;
  opscope::Recording recording(directory.path().c_str());
  if (!recording) return state.SkipWithError(opscope_last_error());
  kLoop(state);
  recording.stop();
  opscope::Progress progress;
  const opscope::Quality quality = opscope::read_trace({directory.path()}, progress).quality;
  if (quality.events != kScopes) {
    state.SkipWithError((std::to_string(quality.dropped()) + " scopes were dropped").c_str());
  }
}

class RatioReporter final : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.error_occurred) {
        std::fprintf(stderr, "%s: %s\n", run.run_name.function_name.c_str(), run.error_message.c_str());
        failed_ = true;
      } else if (run.aggregate_name == "median") {
        medians_ns_[run.run_name.function_name] = run.GetAdjustedRealTime();
      }
    }
  }

  void Finalize() override {
    std::printf("A scope: the median of %d rounds of %ld\n", kRounds, kScopes);
    for (const auto& [name, median_ns] : medians_ns_) {
      std::printf("  %-22s %6.2f ns", name.c_str(), median_ns);
      if (medians_ns_.contains(kBaseline)) std::printf("  %5.2f x", median_ns / medians_ns_.at(kBaseline));
      std::printf("\n");
    }
  }

  bool failed() const { return failed_; }

 private:
  std::map<std::string, double> medians_ns_;
  bool failed_ = false;
};

void rounds(benchmark::internal::Benchmark* benchmark) {
  benchmark->Iterations(kScopes)->Repetitions(kRounds);
}

BENCHMARK(two_counter_reads)->Name(kBaseline)->Apply(rounds);
BENCHMARK(fixed_name)->Name("off")->Apply(rounds);
BENCHMARK(recorded<fixed_name>)->Name("on")->Apply(rounds);
BENCHMARK(recorded<copied_name>)->Name("on, name copied")->Apply(rounds);

}  // namespace

int main(int argc, char** argv) {
  std::string interleave = "--benchmark_enable_random_interleaving=true";
  std::vector<char*> arguments(argv, argv + argc);
  arguments.insert(arguments.begin() + 1, interleave.data());
  int count = argc + 1;
  benchmark::Initialize(&count, arguments.data());
  RatioReporter reporter;
  benchmark::RunSpecifiedBenchmarks(&reporter);
  return reporter.failed() ? 1 : 0;
}
