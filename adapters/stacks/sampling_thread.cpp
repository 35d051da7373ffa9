// The sampler's thread, and the two functions by which Python's hooks start and stop it.

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <condition_variable>
#include <csignal>
#include <memory>
#include <mutex>
#include <random>
#include <thread>

#include "pace.hpp"
#include "sampler.hpp"

namespace opscope::stacks {
namespace {

using std::chrono::nanoseconds;

constexpr int64_t kPausedPeriodNs = 20'000'000;

struct Control {
  pid_t process = getpid();
  std::mutex mutex;
  std::condition_variable changed;
  bool must_stop = false, has_stopped = false;
};

// The GIL guards it. It is never destroyed: after a fork, its lock may be held by a thread that is not there.
std::shared_ptr<Control>* running = nullptr;

int64_t real_time_ns() { return std::chrono::system_clock::now().time_since_epoch() / nanoseconds(1); }

// On busy cores, a sampler that had to wait its turn would see threads mostly as they begin to wait. From
// Linux 6.12, a thread that asks for short turns gets them at once.
void ask_for_short_turns() {
  struct {
    uint32_t size = 48, policy = SCHED_OTHER;
    uint64_t flags = 0;
    int32_t nice = getpriority(PRIO_PROCESS, 0);
    uint32_t priority = 0;
    uint64_t runtime_ns = 300'000, deadline_ns = 0, period_ns = 0;
  } attributes;
  if (sched_getscheduler(0) == SCHED_OTHER) syscall(SYS_sched_setattr, 0, &attributes, 0);
}

bool is_light_from_the_start() {
  std::array<char, 24> every{"0"};
  opscope_get_option("detail_every", every.data(), every.size(), nullptr);
  return std::string_view(every.data()) != "0";
}

void sample_until_stopped(Control& control, const Interpreter& interpreter, uint32_t rate, int64_t began_ns) {
  leave_programs_descriptors();
  ask_for_short_turns();
  Sampler sampler(interpreter, began_ns);
  // Uneven pauses keep the rounds from falling in step with the program.
  std::minstd_rand random(static_cast<uint32_t>(gettid()));
  std::uniform_real_distribution<double> unevenness(0.5, 1.5);
  const pid_t self = gettid();
  int64_t own_cpu_ns = cpu_time_ns(self);
  Pace pace(!is_light_from_the_start());
  int64_t pause_ns = 0;
  for (bool goes_on = true; goes_on;) {
    if (opscope_is_recording_kind(OPSCOPE_KIND_PYTHON) != 0) {
      sampler.take_round(pause_ns);
      const int64_t cpu_ns = cpu_time_ns(self);
      const double stretch = pace.stretch_after(cpu_ns - std::exchange(own_cpu_ns, cpu_ns),
                                                real_time_ns() - began_ns, sampler.is_importing());
      pause_ns = static_cast<int64_t>(1e9 / rate * stretch * unevenness(random));
    } else {
      sampler.rest();
      pause_ns = kPausedPeriodNs;
    }
    std::unique_lock lock(control.mutex);
    goes_on = !control.changed.wait_for(lock, nanoseconds(pause_ns), [&] { return control.must_stop; });
  }
  sampler.rest();
}

// The thread takes none of the program's signals.
void start_sampling_thread(const Interpreter& interpreter, uint32_t rate, int64_t began_ns) {
  const auto control = std::make_shared<Control>();
  const auto work = [control, interpreter, rate, began_ns] {
    prctl(PR_SET_NAME, "opscope-stacks");
    try {
      sample_until_stopped(*control, interpreter, rate, began_ns);
    } catch (const std::exception&) {
      // Memory has run out, and the program needs it more.
    }
    const std::lock_guard lock(control->mutex);
    control->has_stopped = true;
    control->changed.notify_all();
  };
  sigset_t all, before;
  sigfillset(&all);
  // The recorder may have to handle a fault in its pool.
  sigdelset(&all, SIGBUS);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const std::unique_ptr<sigset_t, void (*)(sigset_t*)> restore(
      &before, [](sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); });
  std::thread(work).detach();
  running = new std::shared_ptr<Control>(control);
}

bool is_running() { return running != nullptr && (*running)->process == getpid(); }

// The layout is trusted only if it gives the frame that Python says is calling.
bool sees_its_caller(const Interpreter& interpreter, std::string_view function, int32_t line) {
  StackReader reader(interpreter);
  for (PythonThread& thread : reader.list_threads().value_or(std::vector<PythonThread>())) {
    if (thread.state != interpreter.finder || thread.tid != gettid()) continue;
    const std::vector<Stack::Frame>& frames = reader.read(thread).frames;
    return !frames.empty() && frames[0].code->name == function && frames[0].line == line;
  }
  return false;
}

}  // namespace
}  // namespace opscope::stacks

// Both are called with the GIL. The first gives null, or why there will be no samples.
extern "C" __attribute__((visibility("default"))) const char* opscope_stacks_start(int minor_version,
                                                                                   const char* caller,
                                                                                   int32_t line) noexcept
    try {
  using namespace opscope::stacks;
  static const int64_t began_ns = real_time_ns();
  const uint32_t rate = is_running() ? 0 : opscope_begin_sampling();
  if (rate == 0) return nullptr;
  if (int copy = 0; !read_memory(reinterpret_cast<Address>(&minor_version), &copy, sizeof copy))
    return "this system forbids process_vm_readv";
  const std::optional<Interpreter> interpreter = Interpreter::find(minor_version);
  if (!interpreter || !sees_its_caller(*interpreter, caller, line))
    return "opscope knows only the usual builds of CPython 3.10 to 3.14";
  start_sampling_thread(*interpreter, rate, began_ns);
  return nullptr;
} catch (const std::exception&) {
  return "no thread can be started";
}

extern "C" __attribute__((visibility("default"))) void opscope_stacks_stop() noexcept {
  using namespace opscope::stacks;
  if (!is_running()) return;
  const std::unique_ptr<std::shared_ptr<Control>> owner(std::exchange(running, nullptr));
  Control& control = **owner;
  std::unique_lock lock(control.mutex);
  control.must_stop = true;
  control.changed.notify_all();
  // It may be reading a source file on a disk that hangs.
  control.changed.wait_for(lock, std::chrono::seconds(1), [&] { return control.has_stopped; });
}
