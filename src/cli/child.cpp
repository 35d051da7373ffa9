#include "cli/child.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <charconv>
#include <csignal>
#include <filesystem>

#include "base/file.hpp"
#include "base/process.hpp"
#include "base/secrets.hpp"
#include "base/text.hpp"

namespace opscope {
namespace {

constexpr int kPassedOn[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                             SIGUSR2, SIGALRM, SIGABRT, SIGXCPU, SIGCONT};

// A signal sent to the process group, as by Ctrl-C or a scheduler, has reached the child already, and must
// not reach it twice. Nothing in a signal says whom else it was sent to. So an idle process stands in the
// group with its signals blocked: what is pending there went to everybody.
class Witness {
 public:
  Witness() { start(); }
  Witness(const Witness&) = delete;
  Witness& operator=(const Witness&) = delete;
  ~Witness() { stop(); }

  bool went_to_group(const siginfo_t& signal) {
    if (pid_ == 0) return signal.si_code == SI_KERNEL;
    // The sender may still be going through the group.
    usleep(2000);
    note_pending();
    const uint64_t bit = uint64_t{1} << (signal.si_signo - 1);
    return (std::exchange(seen_, seen_ & ~bit) & bit) != 0;
  }

 private:
  void note_pending() {
    const std::string status = read_small_file("/proc/" + std::to_string(pid_) + "/status").value_or("");
    constexpr std::string_view kField = "ShdPnd:\t";
    uint64_t pending = 0;
    if (const size_t at = status.find(kField); at != std::string::npos) {
      std::from_chars(status.data() + at + kField.size(), status.data() + status.size(), pending, 16);
    }
    if (pending == 0) return;
    seen_ |= pending;
    stop();
    start();
  }

  // It reads a pipe from this process, and so never outlives it.
  void start() {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
    char name[] = "cat";
    char* const arguments[] = {name, nullptr};
    if (posix_spawn(&pid_, "/bin/cat", &actions, nullptr, arguments, arguments + 1) != 0) pid_ = 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[0]);
    pipe_ = ends[1];
  }

  void stop() {
    if (pipe_ >= 0) close(std::exchange(pipe_, -1));
    if (pid_ == 0) return;
    kill(pid_, SIGKILL);
    waitpid(std::exchange(pid_, 0), nullptr, 0);
  }

  pid_t pid_ = 0;
  int pipe_ = -1;
  uint64_t seen_ = 0;
};

[[noreturn]] void refuse_command(const std::string& program, int code) {
  const char* cure = program.ends_with(".py") ? "; put python before it" : "; check the command after --";
  // It may be a variable that was meant for a shell, or a whole command in quotes.
  const std::string name =
      program.find_first_of("=@? ") == std::string::npos ? program : shown_command(program);
  throw CannotStart(name + ": cannot run it: " + describe_errno(code) + cure, code == ENOENT ? 127 : 126);
}

pid_t spawn(const std::vector<std::string>& command, const sigset_t& mask) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &mask);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t pid = 0;
  const int code = posix_spawnp(&pid, arguments[0], nullptr, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  if (code == 0) return pid;
  if (code != ENOEXEC || command[0].ends_with(".py")) refuse_command(command[0], code);
  // A script with no #! line is the shell's.
  std::vector<std::string> by_shell{"/bin/sh", "-c", R"(exec "$0" "$@")"};
  by_shell.insert(by_shell.end(), command.begin(), command.end());
  return spawn(by_shell, mask);
}

}  // namespace

void check_command(const std::string& program) {
  const bool is_path = program.find('/') != std::string::npos;
  const std::string_view search = environment("PATH").empty() ? "/bin:/usr/bin" : environment("PATH");
  int code = ENOENT;
  for (const std::string_view directory : split(is_path ? "" : search, ':')) {
    const std::filesystem::path path = std::filesystem::path(directory) / program;
    std::error_code ignored;
    if (access(path.c_str(), X_OK) == 0 && !is_directory(path, ignored)) return;
    if (exists(path, ignored)) code = EACCES;
  }
  refuse_command(program, code);
}

ChildEnd run_child(const std::vector<std::string>& command,
                   const std::function<void(int64_t)>& every_second) {
  sigset_t awaited;
  sigset_t before;
  sigemptyset(&awaited);
  for (const int signal : kPassedOn) sigaddset(&awaited, signal);
  sigaddset(&awaited, SIGCHLD);
  std::signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &awaited, &before);

  Witness witness;
  const pid_t pid = spawn(command, before);
  ChildEnd end{pid};
  siginfo_t signal{};
  while (waitpid(pid, &end.wait_status, WNOHANG) == 0) {
    const timespec second{1, 0};
    if (sigtimedwait(&awaited, &signal, &second) < 0) {
      every_second(pid);
    } else if (signal.si_signo != SIGCHLD && signal.si_pid != pid && !witness.went_to_group(signal)) {
      kill(pid, signal.si_signo);
    }
  }
  // The signal that ended the child may be pending here too.
  for (const timespec now{}; sigtimedwait(&awaited, &signal, &now) > 0;) {
  }
  sigprocmask(SIG_SETMASK, &before, nullptr);
  return end;
}

int end_like(const ChildEnd& child) {
  if (!WIFSIGNALED(child.wait_status)) return WEXITSTATUS(child.wait_status);
  const int signal = WTERMSIG(child.wait_status);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
  return 128 + signal;
}

std::string installed_part(std::string_view name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib/opscope" / name;
}

}  // namespace opscope
