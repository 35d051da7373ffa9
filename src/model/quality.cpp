#include "model/quality.hpp"

#include <algorithm>

namespace opscope {

void Quality::lose(LostBy by, std::string_view cause, uint64_t count) {
  if (count == 0) return;
  for (Loss& loss : losses) {
    if (loss.by == by && loss.cause == cause) {
      loss.count += count;
      return;
    }
  }
  losses.push_back({by, std::string(cause), count});
}

void Quality::note(std::string line) {
  if (std::find(notes.begin(), notes.end(), line) == notes.end()) notes.push_back(std::move(line));
}

void Quality::mark_incomplete(std::string why) {
  complete = false;
  note(std::move(why));
}

void Quality::Detail::merge(const Detail& other) {
  steps += other.steps;
  detailed_steps += other.detailed_steps;
  opening_steps += other.opening_steps;
  first_light_step = std::max(first_light_step, other.first_light_step);
  for (const auto field : {&Detail::steps_ns, &Detail::between_ns, &Detail::light_ns})
    this->*field += std::min(other.*field, INT64_MAX - this->*field);
  if (other.cost_ns)
    cost_ns = cost_ns.value_or(0) + std::min(*other.cost_ns, INT64_MAX - cost_ns.value_or(0));
}

void Quality::merge(const Quality& other) {
  detail.merge(other.detail);
  detail_every = std::max(detail_every, other.detail_every);
  rotated += other.rotated;
  steps_thinned_to = std::max(steps_thinned_to, other.steps_thinned_to);
  complete = complete && other.complete;
  events += other.events;
  clock_skew_ns = std::max(clock_skew_ns, other.clock_skew_ns);
  clock_error_ns = std::max(clock_error_ns, other.clock_error_ns);
  for (const Loss& loss : other.losses) lose(loss.by, loss.cause, loss.count);
  for (const std::string& line : other.notes) note(line);
}

uint64_t Quality::total(LostBy by) const {
  uint64_t sum = 0;
  for (const Loss& loss : losses) sum += loss.by == by ? loss.count : 0;
  return sum;
}

}  // namespace opscope
