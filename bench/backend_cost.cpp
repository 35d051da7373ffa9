// What reporting a task costs a back end, beside two counter reads, and how soon a subscriber has the task.

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <map>
#include <opscope/backend.hpp>

#include "base/clock.hpp"
#include "import/native/recording_reader.hpp"
#include "support/temp_dir.hpp"

namespace {

constexpr int kRounds = 25;
constexpr uint32_t kBurst = 100'000;
constexpr int kDeliveries = 500;

template <typename Work>
double ns_each(Work work) {
  const int64_t start_ns = opscope::now_ns();
  for (uint32_t turn = 0; turn < kBurst; ++turn) work(turn);
  return static_cast<double>(opscope::now_ns() - start_ns) / kBurst;
}

double share_point(std::vector<double> values, double share) {
  std::sort(values.begin(), values.end());
  return values[static_cast<size_t>(share * static_cast<double>(values.size() - 1))];
}

opscope::DeviceTask task_of(uint32_t turn) {
  const uint64_t start_ticks = uint64_t{1'000'000'000'000} + uint64_t{turn} * 5'003;
  return {0, turn % 4, start_ticks, start_ticks + 3'000 + turn % 977};
}

// A device gives its records in bursts, as its buffers fill.
bool time_reports() {
  const opscope::test::TempDir directory;
  opscope::Recording recording(directory.path().c_str());
  const std::string names[] = {"ampere_sgemm_128x64_nn", "vectorized_elementwise_kernel", "reduce_kernel"};
  std::map<std::string, std::vector<double>> rounds;
  const auto round = [&](const char* title, auto work) {
    rounds[title].push_back(ns_each(work));
    usleep(60'000);
  };
  for (int count = 0; count < kRounds; ++count) {
    round("two counter reads", [](uint32_t) {
      opscope::read_cycle_counter();
      opscope::read_cycle_counter();
    });
    round("by stream and id", [](uint32_t turn) { task_of(turn).with_id(turn % 65'536).report(); });
    round("by name and launch",
          [&](uint32_t turn) { task_of(turn).named(names[turn % 3]).launched_by(turn + 1).report(); });
  }
  recording.stop();
  std::printf("Reporting a task: the median of %d bursts of %u\n", kRounds, kBurst);
  for (const auto& [title, times_ns] : rounds) {
    std::printf("  %-22s %6.1f ns  %5.2f x\n", title.c_str(), share_point(times_ns, 0.5),
                share_point(times_ns, 0.5) / share_point(rounds["two counter reads"], 0.5));
  }
  opscope::Progress progress;
  const size_t kept = opscope::read_recording(opscope::option("file"), progress).tables.tasks.size();
  return kept == size_t{2} * kRounds * kBurst;
}

bool time_deliveries() {
  const opscope::Graph graph(1, 0, "net", {{"matmul", "MatMul", {}, {}, {{0, 1, 0}}}});
  std::vector<double> waits_ms;
  opscope::Subscription subscription(1, [&](const opscope_node_record& record) {
    waits_ms.push_back(static_cast<double>(opscope::now_ns() - record.end_ns) / 1e6);
  });
  for (int count = 0; count < kDeliveries; ++count, usleep(1700)) {
    const auto now_ticks = static_cast<uint64_t>(opscope::now_ns());
    opscope::DeviceTask(0, 0, now_ticks, now_ticks).with_id(1).report();
  }
  subscription.end();
  if (waits_ms.size() != kDeliveries) return false;
  std::printf("From a report to its subscriber, %d times: median %.1f ms, worst %.1f ms\n", kDeliveries,
              share_point(waits_ms, 0.5), share_point(waits_ms, 1));
  return true;
}

}  // namespace

int main() try {
  opscope::DeviceDriver driver;
  const opscope::Backend backend("bench", driver);
  int32_t device = 0;
  if (backend.open_device(device, "bench") && time_reports() && time_deliveries()) return 0;
  std::fprintf(stderr, "tasks were lost\n");
  return 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
