#pragma once

#include "analysis/made_trace.hpp"
#include "analysis/summary.hpp"
#include "base/text.hpp"

// A run that is made sample by sample.
namespace opscope::test {

inline constexpr int64_t kMilli = 1'000'000;
inline constexpr int64_t kStepThread = 1, kOtherThread = 2;
using enum ThreadState;

// A frame is "function", of the job's one file, or "function@path", of an installed package, or
// "function@/path", of the standard library.
class SampledRun {
 public:
  SampledRun() { made_.on_thread(kStepThread); }

  int64_t now_ns() const { return now_ns_; }
  MadeTrace& made() { return made_; }

  void sample(std::string_view stack, int64_t tid, Interval time, ThreadState state,
              double share_of_core = 1) {
    Tables& tables = made_.builder().tables();
    FrameId frame = FrameId::none;
    for (const std::string_view name : split(stack, ';')) {
      const std::vector<std::string_view> parts = split(name, '@');
      const std::string file =
          parts.size() == 1
              ? "/job/train.py"
              : concat("/env/lib/python3.12", parts[1].starts_with('/') ? "" : "/site-packages/", parts[1]);
      frame = tables.frames.add({frame, tables.strings.intern(parts[0]), tables.strings.intern(file), 1, 2});
    }
    for (int64_t at_ns = time.start_ns + kMilli; at_ns <= time.end_ns; at_ns += kMilli) {
      const auto cpu_ns = static_cast<int64_t>(is_waiting(state) ? 0 : share_of_core * kMilli);
      tables.samples.push_back({at_ns - 1, made_.builder().process(1), tid, frame, kMilli, cpu_ns, 1, state});
    }
  }

  Interval spend(std::string_view stack, int64_t milliseconds, ThreadState state = running) {
    const Interval time{now_ns_, now_ns_ += milliseconds * kMilli};
    sample(concat("<module>;main;", stack), kStepThread, time, state, cpu_share);
    return time;
  }

  Interval train(int64_t milliseconds) {
    const Interval time = spend("train;Module._call_impl@torch/nn/modules/module.py", milliseconds, native);
    made_.op("aten::mm", time.start_ns, time.end_ns);
    return time;
  }

  void use(Usage::Figure figure, int64_t value) {
    Usage row{now_ns_, made_.builder().process(1)};
    row.figures.fill(-1);
    row.figures[figure] = value;
    made_.builder().tables().usage.push_back(row);
  }

  // What a step has done so far lies between it and the one before.
  void begin_step() { step_start_ns_ = now_ns_; }

  template <typename Body>
  std::vector<Finding> findings(int64_t steps, Body body) {
    for (int64_t step = 0; step < steps; ++step) {
      begin_step();
      body(step);
      StepRow made = step_row();
      made.warmup = step == 0;
      made_.step(step_start_ns_, now_ns_, made);
    }
    return summarise(made_.trace()).findings;
  }

  double cpu_share = 1;
  std::function<StepRow()> step_row = [] { return StepRow(); };  // of the step that ends now

 private:
  MadeTrace made_;
  int64_t now_ns_ = kMilli, step_start_ns_ = 0;
};

}  // namespace opscope::test
