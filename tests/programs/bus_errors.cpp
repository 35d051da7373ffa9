// Usage: bus_errors HABIT
//
// Records a scope, and then deals with SIGBUS in one of the ways that programs do. It prints what it meets.

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <map>
#include <opscope/opscope.hpp>
#include <string>

namespace {

using Handler = void (*)(int, siginfo_t*, void*);

volatile char* beyond_its_file = nullptr;
sigjmp_buf way_out;
struct sigaction found {};
sighandler_t found_by_signal = nullptr;

void fault() { *beyond_its_file = 1; }

// The recorder looks once a second.
void let_the_recorder_look() {
  for (int turn = 0; turn < 15; ++turn) usleep(100'000);
}

void install(Handler handler, int flags = 0) {
  struct sigaction action {};
  action.sa_sigaction = handler;
  action.sa_flags = flags | SA_SIGINFO;
  sigaction(SIGBUS, &action, &found);
  let_the_recorder_look();
}

void be_signalled_while_reading() {
  int ends[2];
  if (pipe(ends) != 0) return;
  if (fork() == 0) {
    let_the_recorder_look();
    kill(getppid(), SIGBUS);
    let_the_recorder_look();
    _exit(0);
  }
  close(ends[1]);
  char byte = 0;
  std::printf("read gave %zd\n", read(ends[0], &byte, 1));
}

void tell_sender(int /*signal*/, siginfo_t* info, void* /*context*/) {
  std::printf("code %d, from itself %d\n", info->si_code, info->si_pid == getpid() ? 1 : 0);
}

void chain(int number, siginfo_t* info, void* context) {
  if (found.sa_handler != SIG_DFL) return found.sa_sigaction(number, info, context);
  signal(SIGBUS, SIG_DFL);
}

void jumps_out() {
  install([](int /*signal*/, siginfo_t* info, void* /*context*/) {
    siglongjmp(way_out, info->si_addr == beyond_its_file ? 1 : 2);
  });
  static int turns = 0;
  while (++turns <= 3) {
    if (sigsetjmp(way_out, 1) != 1) fault();
    std::puts("out");
  }
}

void installs_again() {
  install(chain);
  struct sigaction top {};
  sigaction(SIGBUS, nullptr, &top);
  if (top.sa_sigaction != chain) install(chain);
  fault();
}

void chains_by_signal() {
  found_by_signal = signal(SIGBUS, [](int number) {
    std::puts("handled");
    if (found_by_signal != SIG_DFL) return found_by_signal(number);
    signal(SIGBUS, SIG_DFL);
  });
  fault();
}

// With no SA_ONSTACK, the handler has the thread's whole stack.
void has_a_small_stack() {
  constexpr size_t kBytes = 32 << 10;
  auto* const room =
      static_cast<char*>(mmap(nullptr, 32 * kBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const stack_t stack{room + 31 * kBytes, 0, kBytes};
  mprotect(stack.ss_sp, kBytes, PROT_READ | PROT_WRITE);
  sigaltstack(&stack, nullptr);
  install([](int /*signal*/, siginfo_t* /*info*/, void* /*context*/) {
    volatile char large[4 * kBytes];
    for (volatile char& byte : large) byte = 0;
    _exit(large[0]);
  });
  fault();
}

}  // namespace

int main(int count, char** arguments) {
  const std::map<std::string, void (*)()> habits{
      {"faults", fault},
      {"raises", [] { raise(SIGBUS); }},
      {"jumps-out", jumps_out},
      {"handles-once",
       [] { install(tell_sender, SA_RESETHAND), be_signalled_while_reading(), raise(SIGBUS); }},
      {"ignores-and-execs",
       [] {
         signal(SIGBUS, SIG_IGN);
         let_the_recorder_look();
         execl("/bin/sh", "sh", "-c", "kill -BUS $$; echo alive", nullptr);
       }},
      {"is-interrupted", [] { install(tell_sender), be_signalled_while_reading(); }},
      {"installs-again", installs_again},
      {"chains-by-signal", chains_by_signal},
      {"restores-by-signal", [] { signal(SIGBUS, signal(SIGBUS, SIG_IGN)), raise(SIGBUS); }},
      {"faults-in-handler",
       [] { install([](int, siginfo_t*, void*) { std::puts("in"), fault(); }), fault(); }},
      {"has-a-small-stack", has_a_small_stack}};
  if (count != 2 || !habits.contains(arguments[1])) return 2;
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  beyond_its_file = static_cast<char*>(mmap(nullptr, 1, PROT_WRITE, MAP_SHARED, memfd_create("empty", 0), 0));
  { OPSCOPE_SCOPE("first"); }
  habits.find(arguments[1])->second();
  return 0;
}
