// Usage: long_job STEPS [FEATURE...]
//
// Records very many short steps. The features are `stalls`, `input`, `leak`, `churn` (20 allocations and
// releases), `requests`, `names`, `threads`, `stages`, `flags` (of stages, all different), `streams` (which
// mark each step too, or with `one-index` all as step 0), `data`, `unmarked` (the host marks no step),
// `long-steps` (of 2,000 turns), `one-step`, `dense` (the first rank has more operators), `lone` (collectives
// that do not wait), `killed` (in its last scope) and `ranks`. With the last, it forks a second rank, which
// is late for each step's collective. With `unnumbered`, those are kernels.

#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <opscope/backend.hpp>
#include <opscope/runtime.hpp>
#include <optional>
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

// In memory that the ranks share.
struct Meeting {
  std::atomic<int64_t> arrivals, end_ns, ended;

  // Gives when the second came, which is the same for both, as on devices.
  int64_t wait_for_both(int64_t index) {
    if (++arrivals == 2 * (index + 1)) {
      end_ns = opscope_now_ns();
      ++ended;
    }
    while (ended <= index) sched_yield();
    return end_ns;
  }
};

opscope_collective begin_collective(int64_t index, int32_t ranks) {
  const opscope_collective_info info{sizeof info, "all_reduce", "world", ranks, 0, index, 4};
  return opscope_collective_begin(&info);
}

void meet(Meeting& meeting, int64_t index) {
  const opscope_collective call = begin_collective(index, 2);
  meeting.wait_for_both(index);
  opscope_collective_end(call);
}

void meet_on_device(Meeting& meeting, int64_t index) {
  const auto start_ns = static_cast<uint64_t>(opscope_now_ns());
  const auto end_ns = static_cast<uint64_t>(meeting.wait_for_both(index));
  opscope_task task = opscope::DeviceTask(0, 0, start_ns, end_ns).named("ncclDevKernel_AllReduce");
  task.task_class = OPSCOPE_TASK_COMMUNICATION;
  opscope_report_task(&task);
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

void churn() {
  for (uint64_t address = 4096; address < 4096 + 10 * 64; address += 64) {
    opscope_allocation(-1, address, 64, -1);
    opscope_allocation(-1, address, -64, -1);
  }
}

void measure_stages(int64_t index) {
  opscope::stage_point("infer", index % 2 == 0 ? "begin" : "end");
  const std::string name = "kernel-" + std::to_string(index);
  opscope_launch_cost(name.data(), name.size(), 7);
  OPSCOPE_SCOPE_KIND(Kind::stage, "resize");
}

// Its streams pass each marker at once.
void open_device() {
  opscope_backend backend{sizeof backend, "instant"};
  backend.queue_marker = [](void* /*user*/, int32_t device, void* /*stream*/,
                            uint64_t marker) -> const char* {
    opscope_report_marker(device, marker, static_cast<uint64_t>(opscope_now_ns()));
    return nullptr;
  };
  opscope_backend_id id{};
  opscope_add_backend(&backend, &id);
  const opscope_device device{sizeof device, id, 0, "instant"};
  opscope_open_device(&device, nullptr);
}

void report_data(int64_t index) {
  const std::string bytes(index % 1000 == 0 ? 100'000 : 1000, static_cast<char>('a' + index % 26));
  opscope_report_data(0, "log", bytes.data(), bytes.size());
}

}  // namespace

int main(int count, char** arguments) {
  if (count < 2) return 2;
  const int64_t steps = std::strtoll(arguments[1], nullptr, 10);
  const std::set<std::string> features(arguments + 2, arguments + count);
  auto* const meeting = static_cast<Meeting*>(
      mmap(nullptr, sizeof(Meeting), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const bool is_late = features.contains("ranks") && fork() == 0;
  if (features.contains("ranks")) opscope::set_rank(is_late ? 1 : 0);
  if (features.contains("streams") || features.contains("data") || features.contains("unnumbered"))
    open_device();
  const int64_t turns_a_step = features.contains("one-step")     ? steps
                               : features.contains("long-steps") ? 2000
                                                                 : 1;
  std::optional<opscope::Step> step;
  for (int64_t index = 0; index < steps; ++index) {
    if (!features.contains("unmarked") && index % turns_a_step == 0) step.emplace(index / turns_a_step);
    const int64_t on_stream = features.contains("one-index") ? 0 : index;
    if (features.contains("streams")) opscope_stream_step(0, nullptr, on_stream, OPSCOPE_STEP_BEGIN);
    if (features.contains("input")) {
      OPSCOPE_SCOPE_KIND(Kind::data, "next batch");
      spin(3000);
    }
    {
      OPSCOPE_SCOPE_KIND(Kind::op, "work");
      if (features.contains("leak")) leak(index);
      if (features.contains("churn")) churn();
      // Only once the other has come, so that it is the later however the two are scheduled.
      while (is_late && meeting->arrivals <= 2 * index) sched_yield();
      if (is_late && index % turns_a_step == 0) spin(10'000 * turns_a_step);
    }
    for (int left = features.contains("dense") && !is_late ? 8 : 0; left > 0; --left) {
      OPSCOPE_SCOPE_KIND(Kind::op, "more");
    }
    if (features.contains("stalls") && index % kStallEvery == kStallEvery - 1) {
      OPSCOPE_SCOPE("checkpoint");
      usleep(400'000);
    }
    if (features.contains("names")) const opscope::Scope named{"request-" + std::to_string(index)};
    if (features.contains("threads")) std::thread([] { OPSCOPE_SCOPE("aside"); }).join();
    if (features.contains("requests")) serve(index);
    if (features.contains("stages")) measure_stages(index);
    if (features.contains("flags")) opscope::stage_point("infer", "request-" + std::to_string(index));
    if (features.contains("data")) report_data(index);
    if (features.contains("streams")) opscope_stream_step(0, nullptr, on_stream, OPSCOPE_STEP_END);
    if (features.contains("ranks"))
      (features.contains("unnumbered") ? meet_on_device : meet)(*meeting, index);
    if (features.contains("lone")) opscope_collective_end(begin_collective(index, 0));
    if (features.contains("killed") && index + 1 == steps) {
      OPSCOPE_SCOPE("last");
      raise(SIGKILL);
    }
    if ((index + 1) % turns_a_step == 0) step.reset();
  }
  wait(nullptr);
  return 0;
}
