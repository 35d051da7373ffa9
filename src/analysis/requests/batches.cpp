#include "analysis/requests/batches.hpp"

namespace opscope {
namespace {

bool had_its_prompt_read(const Request& request) {
  return request.tokens > 0 || request.state == Request::State::done;
}

// The starts and the ends of one rank's prefills, in order, with the sums of their prompts so far.
struct PromptSums {
  std::vector<std::pair<int64_t, int64_t>> starts, ends;

  // Of all prompts that were being read at some time in the range.
  int64_t tokens_within(Interval range) const {
    const auto sum_before = [](const auto& sums, int64_t time_ns) {
      const auto next = std::ranges::lower_bound(sums, time_ns, {}, &std::pair<int64_t, int64_t>::first);
      return next != sums.begin() ? next[-1].second : 0;
    };
    return sum_before(starts, range.end_ns) - sum_before(ends, range.start_ns + 1);
  }
};

std::map<int32_t, PromptSums> prompt_sums_of(std::span<const Request> requests) {
  std::map<int32_t, PromptSums> ranks;
  for (const Request& request : requests) {
    if (!had_its_prompt_read(request)) continue;
    ranks[request.rank].starts.emplace_back(request.prefill().start_ns, request.prompt_tokens);
    ranks[request.rank].ends.emplace_back(request.prefill().end_ns, request.prompt_tokens);
  }
  for (auto& [rank, own] : ranks) {
    for (auto* sums : {&own.starts, &own.ends}) {
      std::ranges::sort(*sums);
      for (size_t at = 1; at < sums->size(); ++at) (*sums)[at].second += (*sums)[at - 1].second;
    }
  }
  return ranks;
}

}  // namespace

void BatchCounter::add(Request request) {
  held_.push_back(std::move(request));
  if (held_.size() <= most_held_) return;
  count_until(held_.back().start_ns);
  most_held_ = 2 * held_.size() + rows_a_page();
}

PackedRows<Request> BatchCounter::finish() && {
  count_until(INT64_MAX);
  return std::move(rows_);
}

void BatchCounter::count_until(int64_t time_ns) {
  const std::map<int32_t, PromptSums> ranks = prompt_sums_of(held_);
  for (; counted_ < held_.size(); ++counted_) {
    Request& request = held_[counted_];
    if (had_its_prompt_read(request)) {
      if (request.prefill().end_ns >= time_ns) break;
      request.batch_tokens = ranks.at(request.rank).tokens_within(request.prefill());
    }
    rows_.push_back(request);
  }
  const auto first_open = held_.begin() + static_cast<ptrdiff_t>(counted_);
  const int64_t since_ns = first_open != held_.end() ? first_open->start_ns : time_ns;
  const auto kept = std::remove_if(held_.begin(), first_open, [&](const Request& request) {
    return !had_its_prompt_read(request) || request.prefill().end_ns < since_ns;
  });
  counted_ = static_cast<size_t>(kept - held_.begin());
  held_.erase(kept, first_open);
}

}  // namespace opscope
