// Usage: scope_tail [SECONDS]
//
// The slowest scopes of a long run in flight mode, while files rotate and the kernel is made to write back,
// beside the same loop with no recording. And how long the stop takes afterwards.

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <opscope/opscope.hpp>
#include <thread>
#include <utility>
#include <vector>

#include "support/temp_dir.hpp"

namespace {

constexpr int64_t kStallNs = 1'000'000;
constexpr int64_t kWorkNs = 200;

struct Tail {
  std::vector<int64_t> counts = std::vector<int64_t>(100'000);  // by nanoseconds
  int64_t scopes = 0, worst_ns = 0, stalls = 0, own_stalls = 0, worst_own_ns = 0;

  int64_t quantile_ns(double share) const {
    int64_t below = 0;
    size_t at = 0;
    while (static_cast<double>(below += counts[at]) < share * static_cast<double>(scopes)) ++at;
    return static_cast<int64_t>(at);
  }
};

// A thread that was only preempted has not gone to sleep. One that waited for a lock or a page has.
int64_t times_asleep() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

Tail measure(int64_t seconds, const std::string& directory) {
  const std::jthread write_back([&](const std::stop_token& stop) {
    const int file = open(directory.c_str(), O_RDONLY);
    for (; !stop.stop_requested(); usleep(500'000)) syncfs(file);
    close(file);
  });
  Tail tail;
  int64_t sleeps = times_asleep();
  const int64_t end_ns = opscope_now_ns() + seconds * 1'000'000'000;
  for (int64_t start_ns = opscope_now_ns(); start_ns < end_ns; ++tail.scopes) {
    { OPSCOPE_SCOPE("attention"); }
    const int64_t took_ns = opscope_now_ns() - start_ns;
    ++tail.counts[std::min(static_cast<size_t>(took_ns), tail.counts.size() - 1)];
    tail.worst_ns = std::max(tail.worst_ns, took_ns);
    tail.stalls += took_ns > kStallNs ? 1 : 0;
    if (took_ns > kStallNs / 100 && std::exchange(sleeps, times_asleep()) != sleeps) {
      tail.own_stalls += took_ns > kStallNs ? 1 : 0;
      tail.worst_own_ns = std::max(tail.worst_own_ns, took_ns);
    }
    for (const int64_t until_ns = start_ns + took_ns + kWorkNs; start_ns < until_ns;)
      start_ns = opscope_now_ns();
  }
  return tail;
}

void print(const char* title, const Tail& tail) {
  std::printf("  %-10s %11ld %6ld ns %6ld ns %7.2f ms %6ld %10.2f ms %6ld\n", title, tail.scopes,
              tail.quantile_ns(0.5), tail.quantile_ns(0.999), static_cast<double>(tail.worst_ns) / 1e6,
              tail.stalls, static_cast<double>(tail.worst_own_ns) / 1e6, tail.own_stalls);
}

}  // namespace

int main(int argc, char** argv) try {
  const int64_t seconds = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 20;
  const opscope::test::TempDir directory;
  std::printf("A scope and one clock read, for %ld s, with a write-back twice a second\n", seconds);
  std::printf("                  scopes    median    99.9%%      worst  >1 ms  worst asleep  >1 ms\n");
  print("off", measure(seconds, directory.path()));
  setenv("OPSCOPE_MAX_SIZE", "16MB", 1);
  opscope::Recording recording(directory.path().c_str());
  if (!recording) return std::puts(opscope_last_error()), 1;
  print("flight", measure(seconds, directory.path()));
  const int64_t stop_ns = opscope_now_ns();
  const bool stopped = static_cast<bool>(recording.stop());
  std::printf("  the stop took %.1f ms\n", static_cast<double>(opscope_now_ns() - stop_ns) / 1e6);
  return stopped ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
