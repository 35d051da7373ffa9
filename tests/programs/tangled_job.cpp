// Usage: tangled_job SEED STEPS [killed]
//
// A job whose events cross any cut in time: long and asynchronous scopes, threads that come and go, and tasks
// that run and are reported long after their launches.

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <deque>
#include <opscope/backend.hpp>
#include <random>
#include <string>
#include <thread>

namespace {

using opscope::Kind;

class Job {
 public:
  explicit Job(uint64_t seed) : random_(seed) {
    for (int32_t& device : devices_) backend_.open_device(device, "tangled");
  }

  void step(int64_t index) {
    if (below(3) == 0) spans_.emplace_back(Kind::user, "request", opscope::Args{{"index", index}});
    if (below(3) == 0 && !spans_.empty()) spans_.pop_front();
    opscope::Step step(index, index % 5 == 4 ? "check" : "train",
                       index < 2 ? opscope::Warmup::yes : opscope::Warmup::no);
    {
      OPSCOPE_SCOPE_KIND(Kind::data, "next batch");
      usleep(below(300));
    }
    step.forward_start();
    {
      OPSCOPE_SCOPE("iteration");
      for (uint32_t layer = 2 + below(12); layer > 0; --layer) {
        const opscope::Scope module(Kind::module, "net.layer" + std::to_string(layer));
        operate(3);
      }
    }
    step.backward_end();
    reduce(index);
    if (below(7) == 0) std::thread([] { OPSCOPE_SCOPE("errand"); }).join();
    opscope::counter("loss", below(100));
    opscope::instant("mark");
    step.end();
    if (below(4) == 0) operate(1);
    if (below(6) == 0) report_tasks(static_cast<uint64_t>(opscope::now_ns()));
  }

  void report_tasks(uint64_t ended_by_ns = UINT64_MAX) {
    std::shuffle(unreported_.begin(), unreported_.end(), random_);
    for (const opscope::DeviceTask& task : std::exchange(unreported_, {})) {
      if (task.end_ticks <= ended_by_ns) {
        task.report();
      } else {
        unreported_.push_back(task);
      }
    }
  }

 private:
  uint32_t below(uint32_t limit) { return static_cast<uint32_t>(random_() % limit); }

  void operate(int depth) {
    constexpr const char* kNames[] = {"aten::mm", "aten::add", "aten::relu"};
    OPSCOPE_SCOPE_ARGS(Kind::op, std::string_view(kNames[below(3)]),
                       opscope::Arg::tensor("float32", {8, 8 + below(3)}));
    for (uint32_t child = depth > 0 ? below(3) : 0; child > 0; --child) operate(depth - 1);
    if (below(2) == 0) launch(below(5) == 0 ? "Memcpy HtoD" : "gemm", below(2));
  }

  void launch(const char* name, uint32_t stream) {
    OPSCOPE_SCOPE_KIND(Kind::runtime, "launch");
    backend_.report_launch(++launches_);
    const uint32_t device = below(8) == 0 ? 1 : 0;
    uint64_t& busy_ns = busy_until_ns_[device][stream];
    const uint64_t start_ns = std::max(busy_ns, static_cast<uint64_t>(opscope::now_ns())) + below(3000);
    busy_ns = start_ns + (below(300) == 0 ? 2'000'000 : below(20'000));
    unreported_.push_back(opscope::DeviceTask(devices_[device], stream, start_ns, busy_ns)
                              .named(name)
                              .launched_by(below(50) == 0 ? 0 : launches_));
    if (name[0] != 'g')
      unreported_.back().task_class = name[0] == 'M' ? OPSCOPE_TASK_MEMORY : OPSCOPE_TASK_COMMUNICATION;
  }

  void reduce(int64_t sequence) {
    const opscope_collective_info info{sizeof info, "all_reduce", "world", 2, OPSCOPE_COLLECTIVE_ON_DEVICE,
                                       sequence,    4096};
    const opscope_collective collective = opscope_collective_begin(&info);
    launch("ncclAllReduce", 2);
    opscope_collective_end(collective);
  }

  std::mt19937_64 random_;
  std::deque<opscope::AsyncScope> spans_;
  std::vector<opscope::DeviceTask> unreported_;
  int32_t devices_[2] = {0, 1};
  uint64_t launches_ = 0, busy_until_ns_[2][3] = {};
  opscope::DeviceDriver driver_;
  opscope::Backend backend_{"tangled", driver_};
};

}  // namespace

int main(int count, char** arguments) {
  if (count < 3) return 2;
  Job job(std::strtoull(arguments[1], nullptr, 10));
  std::atomic<bool> done = false;
  std::thread sleeper([&] {
    OPSCOPE_SCOPE("watch");
    while (!done) {
      OPSCOPE_SCOPE("sleep");
      usleep(40'000);
    }
  });
  {
    OPSCOPE_SCOPE("epoch");
    for (int64_t step = 0; step < std::strtoll(arguments[2], nullptr, 10); ++step) job.step(step);
    job.report_tasks();
    if (count > 3) raise(SIGKILL);
  }
  done = true;
  sleeper.join();
  return 0;
}
