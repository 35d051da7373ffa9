// How far the recorder raises a process's peak resident memory, the pool's pages included. Each load runs in
// a process of its own, with the default options.

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <opscope/opscope.hpp>
#include <string>
#include <thread>
#include <vector>

#include "support/process_status.hpp"
#include "support/temp_dir.hpp"

namespace {

void one_name() {
  for (int turn = 0; turn < 100'000'000; ++turn) {
    OPSCOPE_SCOPE("attention");
  }
}

// The worst case: it fills the table of names and the pool.
void new_names_on_four_threads() {
  std::vector<std::jthread> threads(4);
  for (size_t thread = 0; thread < threads.size(); ++thread) {
    threads[thread] = std::jthread([thread] {
      for (size_t turn = 0; turn < 5'000'000; ++turn) {
        const opscope::Scope scope{std::string(48, 'x') + std::to_string(turn * 4 + thread)};
      }
    });
  }
}

bool measure(const char* title, void (*load)()) {
  std::fflush(stdout);
  if (const pid_t child = fork(); child != 0) {
    int status = 1;
    return waitpid(child, &status, 0) == child && status == 0;
  }
  bool recorded = false;
  {
    const opscope::test::TempDir directory;
    const int64_t before_kib = opscope::test::process_status("VmRSS");
    opscope::Recording recording(directory.path().c_str());
    load();
    recorded = static_cast<bool>(recording.stop());
    const int64_t added_kib = opscope::test::process_status("VmHWM") - before_kib;
    std::printf("  %-44s %5.1f MB\n", title, static_cast<double>(added_kib) * 1024 / 1e6);
  }
  std::fflush(stdout);
  _exit(recorded ? 0 : 1);
}

}  // namespace

int main() try {
  std::printf("The recorder's memory\n");
  return measure("100 million scopes", one_name) &&
                 measure("20 million different names, on four threads", new_names_on_four_threads)
             ? 0
             : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
