// What the CUDA back end takes for one of CUPTI's records and for one launch, and its memory over 30 million
// records. The records come from the tests' stand-in for CUPTI, so none of this is a GPU's figure. Run it
// with STAND_IN=orderly.

#include <opscope/backend.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <opscope/opscope.hpp>

#include "base/clock.hpp"
#include "format/file_names.hpp"
#include "format/trace_file.hpp"
#include "stand_in.h"
#include "support/process_status.hpp"
#include "support/temp_dir.hpp"

namespace {

constexpr int kRounds = 300;
constexpr uint64_t kBurst = 100'000;
constexpr int kLaunches = 20'000;

double middle_of(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

template <typename Work>
double ns_a_call(int count, Work work) {
  const int64_t start_ns = opscope_now_ns();
  for (int turn = 0; turn < count; ++turn) work();
  return static_cast<double>(opscope_now_ns() - start_ns) / count;
}

double launch_ns() {
  std::vector<double> rounds(9);
  for (double& round : rounds) round = ns_a_call(kLaunches, [] { stand_in_launch("kernel", 0, 1); });
  return middle_of(rounds);
}

}  // namespace

int main() try {
  const opscope::test::TempDir directory;
  if (opscope_load_backend("cuda") != OPSCOPE_OK) return std::puts(opscope_last_error()), 1;
  const double idle_launch_ns = launch_ns();
  opscope::Recording recording(directory.path().c_str());
  std::vector<double> record_ns, counter_ns;
  int64_t early_kib = 0;
  for (int round = 0; round < kRounds; ++round, usleep(15'000)) {
    record_ns.push_back(static_cast<double>(stand_in_flood(kBurst)) / kBurst);
    counter_ns.push_back(
        ns_a_call(kBurst, [] { return opscope::read_cycle_counter() + opscope::read_cycle_counter(); }));
    if (round + 1 == kRounds / 10) early_kib = opscope::test::process_status("VmRSS");
  }
  const int64_t late_kib = opscope::test::process_status("VmRSS");
  recording.stop();

  uint64_t stored = 0;
  for (const auto& block :
       opscope::format::TraceFile(opscope::format::list_trace_files(directory.path()).at(0)).find_blocks()) {
    stored += block.header.contents.events;
  }
  std::printf("The CUDA back end, against a stand-in for CUPTI: the median of %d bursts of %lu records\n",
              kRounds, kBurst);
  std::printf("  taking a record       %6.1f ns  %5.2f x two counter reads\n", middle_of(record_ns),
              middle_of(record_ns) / middle_of(counter_ns));
  std::printf("  memory                %6.1f MB after 3 million, %.1f MB after 30 million\n",
              static_cast<double>(early_kib) / 1024, static_cast<double>(late_kib) / 1024);
  const opscope::test::TempDir second;
  opscope::Recording again(second.path().c_str());
  const double traced_launch_ns = launch_ns();
  again.stop();
  std::printf(
      "  added to a launch     %6.1f ns, with its record and the stand-in's own tracing; %.1f ns after a "
      "stop\n",
      traced_launch_ns - idle_launch_ns, launch_ns() - idle_launch_ns);
  if (stored == kRounds * kBurst) return 0;
  std::printf("  only %lu of the records were stored\n", stored);
  return 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
