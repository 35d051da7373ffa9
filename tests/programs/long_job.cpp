// Usage: long_job STEPS [FEATURE...]
//
// Records very many short steps. The features are `stalls`, `input`, `leak`, `requests`, `names`, `threads`
// and `ranks`. With the last, it forks a second rank, which is late for each step's collective.

#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <opscope/opscope.hpp>
#include <set>
#include <string>
#include <thread>

namespace {

using opscope::Kind;

constexpr int64_t kStallEvery = 70'001, kLeakBytes = 20'000;

void spin(int64_t time_ns) {
  for (const int64_t end_ns = opscope_now_ns() + time_ns; opscope_now_ns() < end_ns;) {
  }
}

void meet(std::atomic<int64_t>& arrivals, int64_t index) {
  const opscope_collective_info info{sizeof info, "all_reduce", "world", 2, 0, index, 4};
  const opscope_collective call = opscope_collective_begin(&info);
  for (++arrivals; arrivals < 2 * (index + 1);) sched_yield();
  opscope_collective_end(call);
}

void serve(int64_t index) {
  const std::string name = "request-" + std::to_string(index);
  const opscope_request request = opscope_request_begin(name.data(), name.size(), 5, 0);
  opscope_request_join(request);
  opscope_request_token(request, 2);
  opscope_request_end(request, OPSCOPE_REQUEST_DONE);
}

void leak(int64_t index) {
  opscope_allocation(-1, static_cast<uint64_t>(index + 1) * kLeakBytes, kLeakBytes, (index + 1) * kLeakBytes);
}

}  // namespace

int main(int count, char** arguments) {
  if (count < 2) return 2;
  const int64_t steps = std::strtoll(arguments[1], nullptr, 10);
  const std::set<std::string> features(arguments + 2, arguments + count);
  auto* const arrivals = static_cast<std::atomic<int64_t>*>(
      mmap(nullptr, sizeof(int64_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const bool is_late = features.contains("ranks") && fork() == 0;
  if (features.contains("ranks")) opscope::set_rank(is_late ? 1 : 0);
  for (int64_t index = 0; index < steps; ++index) {
    const opscope::Step step{index};
    if (features.contains("input")) {
      OPSCOPE_SCOPE_KIND(Kind::data, "next batch");
      spin(3000);
    }
    {
      OPSCOPE_SCOPE_KIND(Kind::op, "work");
      if (features.contains("leak")) leak(index);
      if (is_late) spin(10'000);
    }
    if (features.contains("stalls") && index % kStallEvery == kStallEvery - 1) {
      OPSCOPE_SCOPE("checkpoint");
      usleep(400'000);
    }
    if (features.contains("names")) const opscope::Scope named{"request-" + std::to_string(index)};
    if (features.contains("threads")) std::thread([] { OPSCOPE_SCOPE("aside"); }).join();
    if (features.contains("requests")) serve(index);
    if (features.contains("ranks")) meet(*arrivals, index);
  }
  wait(nullptr);
  return 0;
}
