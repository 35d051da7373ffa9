#include "questions/summary/code_wording.hpp"

#include <fmt/format.h>

#include "report/source_text.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

std::string named_source(const Source& source) {
  return fmt::format("{} ({})", opscope::quoted(source.function), place_text(source));
}

std::string a_step(const Finding& finding, int64_t time_ns) {
  return format_duration(time_ns / std::max<int64_t>(static_cast<int64_t>(finding.steps), 1));
}

std::string since_text(const Finding& finding) {
  if (!finding.since) return "";
  return finding.since->step ? fmt::format(" from step {} on", *finding.since->step)
                             : fmt::format(" in the last {}", format_counted(finding.steps, "step"));
}

std::string of_each_step(const CodeContext& context) {
  const Finding& finding = context.finding;
  return fmt::format("{} of each {} step{}{}", a_step(finding, finding.cost_ns),
                     a_step(finding, finding.whole_ns), since_text(finding), context.where);
}

std::string subject_of(const Finding& finding) {
  return finding.blame ? blame_text(*finding.blame) : "Python";
}

// Where that part of the cost is worth a word.
std::string part_text(const Finding& finding, int64_t part_ns, std::string_view what) {
  return part_ns > finding.cost_ns / 10
             ? fmt::format(" Of that, {} a step is {}.", a_step(finding, part_ns), what)
             : "";
}

std::string share_and_calls(const Finding& finding, int64_t error_ns, std::string_view part) {
  std::string text = fmt::format("That is {} of the time, ± {:.0f} points by sampling.",
                                 format_share(share_of(finding.cost_ns, finding.whole_ns)),
                                 100 * share_of(error_ns, finding.whole_ns));
  text += part;
  if (!finding.blame) return text;
  if (const auto& callee = finding.blame->callee)
    text += fmt::format(" Most is in its call of {}.", named_source(*callee));
  if (const auto& caller = finding.blame->caller)
    text += fmt::format(" It is called from {}.", named_source(*caller));
  return text;
}

}  // namespace

std::string blame_text(const Blame& blame) { return named_source(blame.source); }

FindingText describe_code(const HostCode& code, const CodeContext& context) {
  const Finding& finding = context.finding;
  std::string evidence = share_and_calls(
      finding, code.error_ns,
      part_text(finding, code.waiting_ns, "waiting") +
          part_text(finding, code.backward_ns, "an estimate of what its operators add to the backward pass"));
  using enum HostCode::Operators;
  if (code.operators == outside_passes)
    evidence += " The time is in operators outside the forward and backward passes.";
  if (code.operators == outweigh_backward)
    evidence += " Its operators take longer than the whole backward pass.";
  if (code.next)
    evidence += fmt::format(" Next is {}, with {} a step.", blame_text(*code.next),
                            a_step(finding, code.next->time_ns));
  return {fmt::format("{} takes {}.", subject_of(finding), of_each_step(context)), evidence,
          code.operators != none
              ? "Keep its result if that does not change, do it less often or on less data, or use cheaper "
                "operators, such as topk, in-place or torch._foreach_ ones."
          : code.is_collecting
              ? "The time is in garbage collection. Collect less often, or call gc.freeze() after start-up."
          : code.has_small_ops
              ? "It calls many operators on next to no data. Work on whole tensors, or take the values out "
                "once with .tolist()."
              : "Do it less often, keep its result, work on whole arrays, or move it to another process."};
}

FindingText describe_code(const HostWait& wait, const CodeContext& context) {
  struct Words {
    std::string_view what, advice;
  };
  constexpr std::string_view kAskEarlier =
      "Ask for the result earlier, so that it comes while the step runs, or speed up what gives it.";
  constexpr std::string_view kInBackground =
      "Do it on a background thread, less often, or for several steps at once.";
  Words words{"waits", kInBackground};
  if (wait.state == ThreadState::sleep)
    words = {"sleeps", "Take the sleep out, or move it to a background thread."};
  if (wait.state == ThreadState::lock) words = {"waits for a lock or another thread", kAskEarlier};
  if (wait.state == ThreadState::file) words.what = "waits for a file or pipe";
  if (wait.state == ThreadState::socket) words.what = "waits for a socket or pipe";
  if (wait.state == ThreadState::child) words.what = "waits for a child process";
  if (wait.is_queue)
    words = {"waits on a queue", "Make the queue's other end faster, or give it more threads or processes."};
  const Finding& finding = context.finding;
  std::string message =
      fmt::format("{} {} for {}.", wait.waiter ? named_source(*wait.waiter) : subject_of(finding), words.what,
                  of_each_step(context));
  if (wait.other) {
    message += fmt::format(" Meanwhile another {} is {} in {}.", wait.other_is_helper ? "process" : "thread",
                           wait.other_waits ? "itself waiting" : "running", blame_text(*wait.other));
  }
  return {message, share_and_calls(finding, wait.error_ns, part_text(finding, wait.running_ns, "running")),
          std::string(words.advice)};
}

FindingText describe_code(const StepDrift& drift, const CodeContext& context) {
  const Finding& finding = context.finding;
  const std::string cause =
      finding.blame ? fmt::format(" What grows is {}.", blame_text(*finding.blame)) : "";
  return {fmt::format("Steps grow from {} to {}{}, which costs {} of the time.{}",
                      format_duration(drift.first_ns), format_duration(drift.last_ns), context.where,
                      format_share(share_of(finding.cost_ns, finding.whole_ns)), cause),
          fmt::format("Those are the medians of the first and the last quarter of steps {} to {}.",
                      drift.first_index, drift.last_index),
          "Look for work on all that came before, such as a history, a growing cache, or a graph that is "
          "kept from step to step."};
}

FindingText describe_code(const CpuStarved& starved, const CodeContext& context) {
  const Finding& finding = context.finding;
  if (starved.cause == CpuStarved::Cause::gil) {
    return {
        fmt::format(
            "The step's thread waits for the GIL for {}.{}", of_each_step(context),
            finding.blame ? fmt::format(" Another thread holds it in {}.", blame_text(*finding.blame)) : ""),
        "Each operator lets go of the GIL, and then waits up to 5 ms to get it back.",
        "Move that thread's Python to another process, or have it sleep between its rounds."};
  }
  const std::string message = fmt::format("The step's thread has no core for {}.", of_each_step(context));
  if (starved.cause == CpuStarved::Cause::throttling) {
    return {message,
            fmt::format("Its control group used up its quota, and was throttled for {}.",
                        format_duration(starved.throttled_ns)),
            "Raise the container's CPU limit, or use no more threads and workers than it allows "
            "(OMP_NUM_THREADS)."};
  }
  return {message,
          fmt::format("On average {:.1f} of the rank's threads are ready to run, and the job fills its {}.{}",
                      starved.ready_threads, format_counted(static_cast<uint64_t>(starved.cores), "core"),
                      finding.blame
                          ? fmt::format(" The busiest of the others are in {}.", blame_text(*finding.blame))
                          : ""),
          "Use no more threads than cores, over all ranks and workers: set OMP_NUM_THREADS or "
          "torch.set_num_threads."};
}

FindingText describe_code(const MemoryGrowth& growth, const CodeContext& context) {
  const Finding& finding = context.finding;
  std::string evidence =
      fmt::format("It holds {} after the last step.", format_bytes(static_cast<double>(growth.end_bytes)));
  if (growth.limit_bytes > growth.end_bytes) {
    evidence +=
        fmt::format(" At that rate it meets its limit of {} within {} more steps.",
                    format_bytes(static_cast<double>(growth.limit_bytes)),
                    format_count((growth.limit_bytes - growth.end_bytes) / growth.bytes_per_step + 1));
  }
  return {
      fmt::format(
          "{} resident memory grows by {} a step{}.{}", growth.is_helper ? "A helper's" : "The process's",
          format_bytes(static_cast<double>(growth.bytes_per_step)), context.where,
          finding.blame ? fmt::format(" The new memory is filled in {}.", blame_text(*finding.blame)) : ""),
      evidence,
      "Look for a list, a cache or a running sum that keeps each step's data. If it holds tensors, --memory "
      "on says whose."};
}

}  // namespace opscope
