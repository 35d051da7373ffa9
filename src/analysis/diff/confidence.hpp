#pragma once

#include <span>

// How much of a difference between two sets of timings may be noise. Timings have outliers, so the fifth at
// each end of six or more is trimmed, and the error is Yuen's.
namespace opscope {

double trimmed_mean(std::span<const double> values);

struct Uncertainty {
  double error = 0;  // the standard error of the difference of the trimmed means
  int freedom = 1;

  // Half the width of the interval that misses the true difference with this chance.
  double margin(double chance) const;
};

// Of the plain mean, with nothing trimmed. One value has none.
Uncertainty uncertainty_of_mean(std::span<const double> values);
// One side needs two values. A side with one is taken to vary as the other does.
Uncertainty uncertainty_apart(std::span<const double> a, std::span<const double> b);
// For values that were measured in pairs, which share their drift.
Uncertainty uncertainty_paired(std::span<const double> a, std::span<const double> b);

}  // namespace opscope
