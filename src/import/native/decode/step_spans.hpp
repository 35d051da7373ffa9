#pragma once

#include <functional>
#include <optional>

#include "format/records.hpp"
#include "model/tables.hpp"

namespace opscope {

// What some events said of a step. Its begin, its points and its end may come apart and in any order.
struct StepSpan {
  format::Span span;
  bool has_begin = false;
  std::optional<StringId> label;  // where its begin was seen
  std::optional<uint64_t> end_ticks;
  std::optional<int64_t> forward_start_ns, backward_end_ns;
};

// Puts the steps of a recording together, in bounded memory.
class StepSpans {
 public:
  void add(const StepSpan& part) { parts_.push_back(part); }

  // Joins what was said of each step, and leaves out those that `is_real` refuses. Then it joins the steps
  // that were extended, and gives those of the best source to `take`.
  void finish(const std::function<bool(const StepSpan&)>& is_real,
              const std::function<void(const StepSpan&)>& take);
  // From the first call of `take` on: whether the recorder turned light by itself. All its other steps are
  // detailed then.
  bool has_light_steps() const { return has_light_steps_; }

 private:
  void for_each_joined(const std::function<void(const StepSpan&)>& visit) const;

  PackedRows<StepSpan> parts_;
  bool has_light_steps_ = false;
};

}  // namespace opscope
