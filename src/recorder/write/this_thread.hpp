#pragma once

#include "recorder/control/session.hpp"
#include "recorder/failure.hpp"

// How a call of the C interface finds its thread's writer, and keeps exceptions in.
namespace opscope::recorder {

// The library has next to no other thread-local data, so the quickest model costs a late dlopen only a few
// bytes.
extern constinit thread_local ThreadWriter* this_thread_writer __attribute__((tls_model("initial-exec")));

// From the library's constructor. Throws.
void prepare_thread_writers();

ThreadWriter& make_own_writer();
inline ThreadWriter& own_writer() {
  return this_thread_writer != nullptr ? *this_thread_writer : make_own_writer();
}

inline bool is_current(const ThreadWriter* writer) {
  return writer != nullptr && writer->generation() == current_generation.load(std::memory_order_relaxed);
}

// A stray end must not be what opens a forked child's recording.
enum class MayOpen : bool { no, yes };

// Calls `record` with this thread's writer if there is a recording. Otherwise gives 0, if it gives anything.
// The caller has checked that this kind of event is wanted.
template <typename Record>
auto with_writer(Record record, MayOpen may_open = MayOpen::yes) noexcept -> decltype(record(own_writer())) {
  try {
    if (is_current(this_thread_writer) || join_recording(own_writer(), may_open == MayOpen::yes)) {
      return record(*this_thread_writer);
    }
  } catch (const std::exception&) {
    count_out_of_memory();
  }
  return decltype(record(own_writer()))();
}

// For a scope whose kind is wanted, but not recorded: calls `track` with this thread's writer, which may have
// no recording.
template <typename Track>
auto while_capturing(opscope_kind kind, Track track) noexcept -> decltype(track(own_writer())) {
  if (opscope_is_recording_kind(kind) == 0) return {};
  const HostGuard guard;
  try {
    prepare_site_table();
    if (!is_current(this_thread_writer)) own_writer().leave();
    return track(own_writer());
  } catch (const std::exception&) {
    return {};
  }
}

// Records one extra, which `fill` writes, or counts it as dropped.
template <typename Fill>
void record_extra(format::Extra type, Fill fill) noexcept {
  with_writer([&](ThreadWriter& writer) {
    format::ByteWriter out(writer.extra());
    fill(writer, out);
    if (!writer.emit(type, writer.now())) writer.recording().pool().count_drop(format::DropCause::pool_full);
  });
}

// Sets one of the thread's flags while it lives.
class FlagGuard {
 public:
  explicit FlagGuard(bool& flag) : flag_(flag), before_(std::exchange(flag, true)) {}
  FlagGuard(const FlagGuard&) = delete;
  FlagGuard& operator=(const FlagGuard&) = delete;
  ~FlagGuard() { flag_ = before_; }

 private:
  bool& flag_;
  bool before_;
};

// Throws Failure inside a reporter, queue_marker or synchronize, for which a command could wait.
void refuse_in_free_callback();

// Keeps the exception that is being handled as this thread's last error, and gives its status.
opscope_status status_of_exception() noexcept;

// For what may make a system call.
template <typename Work>
opscope_status attempt(Work work) noexcept {
  const HostGuard guard;
  try {
    work();
    return OPSCOPE_OK;
  } catch (...) {
    return status_of_exception();
  }
}

inline std::string_view text_of(const char* data, size_t length) {
  return {data, data != nullptr ? length : 0};
}

}  // namespace opscope::recorder
