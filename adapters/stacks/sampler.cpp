#include "sampler.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

namespace opscope::stacks {
namespace {

constexpr int64_t kMillisecondNs = 1'000'000, kSecondNs = 1000 * kMillisecondNs;
constexpr int64_t kListEveryNs = kSecondNs;
constexpr int64_t kNotablyLateNs = 200'000;
constexpr int64_t kNotableBytes = 1 << 20;

void report(pid_t tid, opscope_sample sample, std::span<const opscope_frame> frames) {
  sample.struct_size = sizeof sample;
  sample.tid = tid;
  sample.frames = frames.data();
  sample.frame_count = frames.size();
  opscope_report_sample(&sample);
}

int64_t page_faults() {
  rusage own{};
  getrusage(RUSAGE_SELF, &own);
  return own.ru_minflt + own.ru_majflt;
}

}  // namespace

// How long news of a wait may be held back. A kill loses that much of it, and a hung job writes next to
// nothing.
int64_t Sampler::patience_ns(int64_t still_since_ns, int64_t now_ns) const {
  const int64_t most_ns = std::clamp((now_ns - last_move_ns_) / 8, kSecondNs, 60 * kSecondNs);
  return std::clamp((now_ns - still_since_ns) / 8, 100 * kMillisecondNs, most_ns);
}

void Sampler::report_held(Watched& watched) {
  if (watched.held_count == 0) return;
  report(watched.thread.tid,
         {.time_ns = last_round_ns_,
          .duration_ns = std::exchange(watched.held_ns, 0),
          .count = std::exchange(watched.held_count, 0),
          .state = watched.state,
          .flags = watched.flags},
         watched.frames);
}

void Sampler::follow_threads(int64_t now_ns) {
  const Address first = reader_.first_thread();
  if (!must_list_ && first == first_thread_ && now_ns - listed_ns_ < kListEveryNs) return;
  std::optional<std::vector<PythonThread>> listed = reader_.list_threads();
  if (!listed) return;
  must_list_ = false;
  first_thread_ = first;
  listed_ns_ = now_ns;
  std::unordered_map<Address, Watched> known;
  for (Watched& watched : threads_) known.emplace(watched.thread.state, std::move(watched));
  threads_.clear();
  // The oldest first, which is the main thread.
  for (auto thread = listed->rbegin(); thread != listed->rend(); ++thread) {
    const auto same = known.find(thread->state);
    if (same != known.end() && same->second.thread.tid == thread->tid &&
        same->second.thread.pthread == thread->pthread) {
      threads_.push_back(std::move(known.extract(same).mapped()));
    } else {
      threads_.push_back({.thread = *thread, .cpu_ns = cpu_time_ns(thread->tid)});
    }
  }
  for (auto& [state, ended] : known) report_held(ended);
  for (auto& [state, ended] : known) {
    if (!ended.frames.empty()) report(ended.thread.tid, {.time_ns = last_round_ns_}, {});
  }
}

bool Sampler::count_if_still(Watched& watched, int64_t now_ns) {
  if (!watched.is_still || cpu_time_ns(watched.thread.tid) != watched.cpu_ns) {
    report_held(watched);
    return false;
  }
  if (watched.held_ns >= patience_ns(watched.still_since_ns, now_ns)) report_held(watched);
  ++watched.held_count;
  watched.held_ns += now_ns - last_round_ns_;
  return true;
}

void Sampler::take_frames(Watched& watched, const Stack& stack) {
  watched.frames.clear();
  if (&watched == threads_.data() && !stack.frames.empty()) {
    is_importing_ = std::ranges::any_of(
        stack.frames, [](const Stack::Frame& frame) { return frame.code->name == "_find_and_load"; });
  }
  for (const auto& [code, line] : stack.frames) {
    if (code->function.id == 0) {
      code->function =
          opscope_describe_function(code->name.data(), code->name.size(), code->file.data(),
                                    code->file.size(), code->identity.first_line, files_.hash_of(code->file));
    }
    watched.frames.push_back({code->function, line});
  }
}

// A thread that keeps the sampler from a core lets it in by beginning to wait. So the time by which a round
// is late belongs to where the thread was at work, and not to the wait that is then seen.
void Sampler::look_at(Watched& watched, int64_t duration_ns, int64_t late_ns) {
  using Outcome = Stack::Outcome;
  const pid_t tid = watched.thread.tid;
  const bool had_frames = !watched.frames.empty();
  const int64_t time_ns = opscope_now_ns();
  const int64_t faults = time_ns - grew_ns_ < kSecondNs ? page_faults() : -1;
  const int64_t cpu_ns = cpu_time_ns(tid);
  const Stack& stack = reader_.read(watched.thread);
  const bool is_on_a_core = cpu_time_ns(tid) != cpu_ns;
  int64_t used_ns = cpu_ns - std::exchange(watched.cpu_ns, cpu_ns);
  const bool was_at_work = !std::exchange(watched.is_still, false) && had_frames;
  if (cpu_ns < 0 || stack.outcome == Outcome::gone ||
      (stack.frames.empty() && stack.outcome != Outcome::torn)) {
    // A thread that is starting has yet to fill in who it is.
    must_list_ = must_list_ || stack.outcome == Outcome::gone || (cpu_ns < 0 && had_frames);
    watched.frames.clear();
    if (had_frames) report(tid, {.time_ns = time_ns}, {});
    return;
  }
  const std::optional<uint32_t> wait =
      is_on_a_core ? std::nullopt : watched.probe.look(tid, reader_.interpreter(), 2 * used_ns > duration_ns);
  if (wait && was_at_work && late_ns > kNotablyLateNs) {
    duration_ns -= late_ns;
    const int64_t worked_ns = std::min(late_ns, used_ns);
    used_ns -= worked_ns;
    report(tid,
           {.time_ns = time_ns - duration_ns,
            .duration_ns = late_ns,
            .cpu_ns = worked_ns,
            .count = 1,
            .state = watched.state,
            .flags = watched.flags & OPSCOPE_SAMPLE_CUT},
           watched.frames);
  }
  const bool is_faulting = is_on_a_core && faults >= 0 && page_faults() > faults;
  watched.state = wait.value_or(stack.holds_gil ? OPSCOPE_THREAD_RUNNING : OPSCOPE_THREAD_NATIVE);
  watched.flags = (stack.outcome == Outcome::cut ? OPSCOPE_SAMPLE_CUT : 0) |
                  (stack.outcome == Outcome::torn ? OPSCOPE_SAMPLE_TORN : 0) |
                  (is_faulting ? OPSCOPE_SAMPLE_FAULTING : 0);
  watched.is_still = wait && stack.outcome != Outcome::torn;
  watched.still_since_ns = time_ns;
  if (!wait) last_move_ns_ = time_ns;
  take_frames(watched, stack);
  report(tid,
         {.time_ns = time_ns,
          .duration_ns = duration_ns,
          .cpu_ns = used_ns,
          .count = 1,
          .state = watched.state,
          .flags = watched.flags},
         watched.frames);
}

void Sampler::report_memory(int64_t now_ns) {
  const std::string_view pages = memory_.text();
  if (pages.empty()) return;
  opscope_usage usage{sizeof usage, opscope_now_ns(), -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1};
  usage.resident_bytes = number_in(pages, {}, 1) * getpagesize();
  usage.private_bytes = usage.resident_bytes - number_in(pages, {}, 2) * getpagesize();
  if (std::abs(usage.private_bytes - private_bytes_) < kNotableBytes) return;
  if (usage.private_bytes > private_bytes_) grew_ns_ = now_ns;
  private_bytes_ = usage.private_bytes;
  opscope_report_usage(&usage);
}

void Sampler::take_round(int64_t pause_ns) {
  const int64_t now_ns = opscope_now_ns();
  follow_threads(now_ns);
  if (last_round_ns_ == 0) {
    for (Watched& watched : threads_) watched.cpu_ns = cpu_time_ns(watched.thread.tid);
    last_move_ns_ = now_ns;
  }
  // What was held back is older than this round's samples, and so goes first.
  moved_.clear();
  for (Watched& watched : threads_) {
    if (last_round_ns_ != 0 && !count_if_still(watched, now_ns)) moved_.push_back(&watched);
  }
  const int64_t duration_ns = now_ns - last_round_ns_;
  for (Watched* const watched : moved_) look_at(*watched, duration_ns, duration_ns - pause_ns);
  if (!moved_.empty()) report_memory(now_ns);
  last_round_ns_ = now_ns;
}

void Sampler::rest() {
  if (last_round_ns_ == 0) return;
  for (Watched& watched : threads_) {
    report_held(watched);
    watched.is_still = false;
  }
  last_round_ns_ = 0;
}

}  // namespace opscope::stacks
