#pragma once

#include <algorithm>
#include <cstdint>

namespace opscope::stacks {

// Keeps the sampler's CPU time within a budget, by making costly rounds come less often.
class Pace {
 public:
  explicit Pace(bool has_credit) : credit_ns_(has_credit ? kCreditNs : 0) {}

  // Gives how many periods to pause for, after a round of this cost.
  double stretch_after(int64_t cost_ns, int64_t age_ns, bool is_importing) {
    const auto cost = static_cast<double>(cost_ns);
    usual_ns_ += (cost - usual_ns_) / 32;
    // At 100 rounds a second, 40 µs is 0.4% of a core. A long run has plenty of samples at less.
    const double budget_ns = age_ns < 60'000'000'000 ? 40'000 : 15'000;
    const bool spends_credit = credit_ns_ > 0 && !is_importing;
    const double stretch = std::clamp(usual_ns_ / (spends_credit ? 10 * budget_ns : budget_ns), 1.0, 50.0);
    if (spends_credit) credit_ns_ -= std::max(cost - stretch * budget_ns, 0.0);
    return stretch;
  }

 private:
  // What it may spend beyond the budget, once, so that a run of a few seconds has samples enough. Imports
  // come first and have the dearest rounds, so they get none of it.
  static constexpr double kCreditNs = 100e6;

  double credit_ns_;
  double usual_ns_ = 0;
};

}  // namespace opscope::stacks
