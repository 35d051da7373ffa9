#include "analysis/diff/confidence.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <vector>

namespace opscope {
namespace {

size_t trimmed_at_each_end(size_t count) { return count >= 6 ? count / 5 : 0; }
int kept_of(size_t count) { return static_cast<int>(count - 2 * trimmed_at_each_end(count)); }

double mean_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

// With the trimmed values moved in to the nearest that is kept.
std::vector<double> winsorised(std::span<const double> values) {
  std::vector<double> moved(values.begin(), values.end());
  std::ranges::sort(moved);
  const double least = moved[trimmed_at_each_end(values.size())];
  const double most = moved[values.size() - 1 - trimmed_at_each_end(values.size())];
  for (size_t at = 0; at < values.size(); ++at) moved[at] = std::clamp(values[at], least, most);
  return moved;
}

double squared_error(const std::vector<double>& moved) {
  const double mean = mean_of(moved);
  double sum = 0;
  for (const double value : moved) sum += (value - mean) * (value - mean);
  const double kept = kept_of(moved.size());
  return sum / (kept * (kept - 1));
}

// The chance that Student's t lies within ±sqrt(freedom) tan(angle). For whole degrees it is a finite series.
double chance_within(double angle, int freedom) {
  const double cosine = std::cos(angle);
  const bool is_odd = freedom % 2 == 1;
  double term = is_odd ? cosine : 1;
  double sum = 0;
  for (int power = is_odd ? 1 : 0; power <= freedom - 2; power += 2) {
    sum += term;
    term *= cosine * cosine * (power + 1) / (power + 2);
  }
  return is_odd ? (angle + std::sin(angle) * sum) * 2 / std::numbers::pi : std::sin(angle) * sum;
}

}  // namespace

double trimmed_mean(std::span<const double> values) {
  if (values.empty()) return 0;
  std::vector<double> sorted(values.begin(), values.end());
  std::ranges::sort(sorted);
  return mean_of(std::span(sorted).subspan(trimmed_at_each_end(values.size()),
                                           static_cast<size_t>(kept_of(values.size()))));
}

double Uncertainty::margin(double chance) const {
  double low = 0;
  double high = std::numbers::pi / 2;
  for (int round = 0; round < 50; ++round) {
    const double middle = (low + high) / 2;
    (chance_within(middle, freedom) < 1 - std::max(chance, 1e-12) ? low : high) = middle;
  }
  return error * std::sqrt(freedom) * std::tan(low);
}

Uncertainty uncertainty_of_mean(std::span<const double> values) {
  if (values.size() < 2) return {};
  const double mean = mean_of(values);
  double sum = 0;
  for (const double value : values) sum += (value - mean) * (value - mean);
  const auto count = static_cast<double>(values.size());
  return {std::sqrt(sum / (count * (count - 1))), static_cast<int>(values.size()) - 1};
}

Uncertainty uncertainty_apart(std::span<const double> a, std::span<const double> b) {
  if (a.size() < b.size()) std::swap(a, b);
  const double of_a = squared_error(winsorised(a));
  const int kept_a = kept_of(a.size());
  if (b.size() == 1) return {std::sqrt(of_a * (kept_a + 1)), kept_a - 1};
  const double of_b = squared_error(winsorised(b));
  if (of_a + of_b == 0) return {};
  const double freedom =
      (of_a + of_b) * (of_a + of_b) / (of_a * of_a / (kept_a - 1) + of_b * of_b / (kept_of(b.size()) - 1));
  return {std::sqrt(of_a + of_b), std::max(static_cast<int>(freedom + 1e-9), 1)};
}

Uncertainty uncertainty_paired(std::span<const double> a, std::span<const double> b) {
  std::vector<double> differences = winsorised(b);
  const std::vector<double> less = winsorised(a);
  for (size_t at = 0; at < differences.size(); ++at) differences[at] -= less[at];
  return {std::sqrt(squared_error(differences)), kept_of(a.size()) - 1};
}

}  // namespace opscope
