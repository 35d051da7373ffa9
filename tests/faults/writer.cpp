// Usage: fault_writer COUNTS THREADS PAUSE_US STEPS
//
// Records on many threads until its input closes. Each thread counts the scopes that it has finished in the
// file COUNTS, 64 bytes apart, which outlasts a kill. If STEPS is 1, the first marks steps too.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <opscope/opscope.hpp>
#include <string>
#include <thread>
#include <vector>

namespace {

struct alignas(64) Count {
  std::atomic<uint64_t> finished;
};

void write_scopes(const std::stop_token& stop, size_t thread, Count& count, useconds_t pause_us,
                  bool marks_steps) {
  const std::string name = "thread " + std::to_string(thread);
  const opscope::Scope outer{"outer " + std::to_string(thread)};
  for (uint64_t finished = 0; !stop.stop_requested();) {
    for (int turn = 0; turn < 2000; ++turn) {
      { const opscope::Scope scope{name}; }
      count.finished.store(++finished, std::memory_order_release);
    }
    if (thread == 0 && marks_steps) opscope_step_mark();
    if (pause_us > 0) usleep(pause_us);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const size_t threads = std::strtoul(argv[2], nullptr, 10);
  const auto pause_us = static_cast<useconds_t>(std::strtoul(argv[3], nullptr, 10));
  void* counts =
      mmap(nullptr, threads * sizeof(Count), PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR), 0);
  if (counts == MAP_FAILED) return 2;
  const std::string pid = std::to_string(getpid()) + "\n";
  if (write(STDOUT_FILENO, pid.data(), pid.size()) < 0) return 2;
  std::vector<std::jthread> writers(threads);
  for (size_t thread = 0; thread < threads; ++thread)
    writers[thread] = std::jthread(write_scopes, thread, std::ref(static_cast<Count*>(counts)[thread]),
                                   pause_us, argv[4][0] == '1');
  for (char byte = 0; read(STDIN_FILENO, &byte, 1) > 0;) {
  }
}
