#include "waits.hpp"

#include <opscope/opscope.h>
#include <sys/syscall.h>

namespace opscope::stacks {
namespace {

uint32_t wait_in_call(int64_t call, int64_t first_argument, const Interpreter& interpreter) {
  switch (call) {
    case SYS_futex:
      return interpreter.is_in_gil(static_cast<Address>(first_argument)) ? OPSCOPE_THREAD_WAITS_FOR_GIL
                                                                         : OPSCOPE_THREAD_WAITS_FOR_LOCK;
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
      return OPSCOPE_THREAD_SLEEPS;
#ifdef SYS_select
    case SYS_select:
#endif
    case SYS_pselect6:
      // With no descriptors, it is how Python 3.10 sleeps.
      return first_argument == 0 ? OPSCOPE_THREAD_SLEEPS : OPSCOPE_THREAD_WAITS_FOR_SOCKET;
#ifdef SYS_poll
    case SYS_poll:
    case SYS_epoll_wait:
#endif
    case SYS_ppoll:
    case SYS_epoll_pwait:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_connect:
    case SYS_accept:
    case SYS_accept4:
      return OPSCOPE_THREAD_WAITS_FOR_SOCKET;
#ifdef SYS_vfork
    case SYS_vfork:
#endif
    case SYS_wait4:
    case SYS_waitid:
      return OPSCOPE_THREAD_WAITS_FOR_CHILD;
    case SYS_flock:
    case SYS_fcntl:
      return OPSCOPE_THREAD_WAITS_FOR_LOCK;
    case -1:  // in no call, so in a page fault
    case SYS_read:
    case SYS_readv:
    case SYS_pread64:
    case SYS_write:
    case SYS_writev:
    case SYS_pwrite64:
    case SYS_openat:
    case SYS_close:
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_sync:
    case SYS_msync:
    case SYS_sendfile:
    case SYS_newfstatat:
    case SYS_getdents64:
      return OPSCOPE_THREAD_WAITS_FOR_FILE;
    default:
      return OPSCOPE_THREAD_WAITS;
  }
}

}  // namespace

std::optional<uint32_t> WaitProbe::look(pid_t tid, const Interpreter& interpreter, bool is_busy) {
  if (!call_ && !status_) call_ = SystemFile(file_of_thread(tid, "syscall"));
  if (const std::string_view call = call_.text(); !call.empty()) {
    if (call.starts_with("running")) return std::nullopt;
    return wait_in_call(number_in(call), number_in(call, {}, 1), interpreter);
  }
  if (!status_) status_ = SystemFile(file_of_thread(tid, "stat"));
  const std::string_view status = status_.text();
  const size_t name_end = status.rfind(") ");
  const bool is_ready =
      name_end != std::string_view::npos ? status.substr(name_end).starts_with(") R") : is_busy;
  return is_ready ? std::nullopt : std::optional<uint32_t>(OPSCOPE_THREAD_WAITS);
}

}  // namespace opscope::stacks
