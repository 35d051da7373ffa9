#include "analysis/requests/slow_requests.hpp"

#include "analysis/median.hpp"

namespace opscope {
namespace {

constexpr uint64_t kLeastRequests = 4;
// A busy machine takes a core away for about this long.
constexpr int64_t kLeastDelayNs = 15'000'000;
constexpr double kLeastSlowShare = 0.05;

// From the end of its queueing to its first token, or to its end if it has none.
Interval prefill_of(const Request& request) {
  const int64_t end_ns = request.tokens > 0 ? request.first_token_ns : request.end_ns;
  return {request.joined_ns <= end_ns ? request.joined_ns : request.start_ns, end_ns};
}

}  // namespace

int64_t RequestJudge::Covered::tokens_within(Interval range) const {
  const auto sum_before = [](const auto& sums, int64_t time_ns) {
    const auto next = std::ranges::lower_bound(sums, time_ns, {}, &std::pair<int64_t, int64_t>::first);
    return next != sums.begin() ? next[-1].second : 0;
  };
  return sum_before(starts, range.end_ns) - sum_before(ends, range.start_ns + 1);
}

RequestJudge::RequestJudge(const RequestsResult& requests) {
  for (const auto& [rank, own] : requests.delays)
    ranks_[rank] = {Coverage(own.prefills), Coverage(own.collections), Coverage(own.compiles),
                    Coverage(own.warmups)};
  for (const Request& request : requests.rows) {
    if (request.tokens == 0 && request.state != Request::State::done) continue;
    const Interval prefill = prefill_of(request);
    ranks_[request.rank].starts.emplace_back(prefill.start_ns, request.prompt_tokens);
    ranks_[request.rank].ends.emplace_back(prefill.end_ns, request.prompt_tokens);
  }
  for (auto& [rank, own] : ranks_) {
    for (auto* sums : {&own.starts, &own.ends}) {
      std::ranges::sort(*sums);
      for (size_t at = 1; at < sums->size(); ++at) (*sums)[at].second += (*sums)[at - 1].second;
    }
  }
  std::vector<int64_t> queues_ns, prefills_ns, per_token_ns, prompts, batches;
  for (const Request& request : requests.rows) {
    if (request.state != Request::State::done) continue;
    const Interval prefill = prefill_of(request);
    queues_ns.push_back(prefill.start_ns - request.start_ns);
    prefills_ns.push_back(prefill.length_ns());
    prompts.push_back(request.prompt_tokens);
    batches.push_back(ranks_[request.rank].tokens_within(prefill));
    if (const auto time_ns = request.per_token_ns()) per_token_ns.push_back(*time_ns);
  }
  done_ = prompts.size();
  queue_ns_ = median(std::move(queues_ns));
  prefill_ns_ = median(std::move(prefills_ns));
  per_token_ns_ = median(std::move(per_token_ns));
  prompt_tokens_ = median(std::move(prompts));
  batch_tokens_ = median(std::move(batches));
}

std::optional<RequestJudge::Verdict> RequestJudge::judge(const Request& request) const {
  if (request.state != Request::State::done || done_ < kLeastRequests) return std::nullopt;
  const auto decode_ns = static_cast<int64_t>(std::min(
      static_cast<double>(per_token_ns_) * static_cast<double>(request.tokens - request.first_tokens), 1e18));
  const int64_t typical_ns =
      std::min(queue_ns_, kTimeLimitNs / 2) + std::min(prefill_ns_, kTimeLimitNs / 2) + decode_ns;
  const Interval life{request.start_ns, request.start_ns + request.duration_ns()};
  const Covered& rank = ranks_.at(request.rank);
  if (life.length_ns() - typical_ns < typical_ns / 2 + kLeastDelayNs || rank.warmups.within_ns(life) > 0)
    return std::nullopt;
  std::array<int64_t, kDelayNames.size()> more_ns{};
  // Takes out what stopped the whole process.
  const auto rest_of = [&](Interval part) {
    Coverage left({part});
    more_ns[index_of(Delay::compile)] += left.remove(rank.compiles);
    more_ns[index_of(Delay::collection)] += left.remove(rank.collections);
    return left;
  };
  const Interval prefill = prefill_of(request);
  const bool is_long = request.prompt_tokens > prompt_tokens_ + prompt_tokens_ / 4;
  more_ns[index_of(Delay::queue)] = rest_of({life.start_ns, prefill.start_ns}).total_ns() - queue_ns_;
  const bool is_crowded = rank.tokens_within(prefill) > batch_tokens_ + batch_tokens_ / 4;
  const Delay reading = is_long ? Delay::long_prompt : is_crowded ? Delay::batch : Delay::prefill;
  more_ns[index_of(reading)] = rest_of(prefill).total_ns() - prefill_ns_;
  Coverage decoding = rest_of({prefill.end_ns, life.end_ns});
  const int64_t beyond_ns = decoding.total_ns() - decode_ns;
  const int64_t others_ns = std::clamp<int64_t>(beyond_ns, 0, decoding.remove(rank.prefills));
  more_ns[index_of(Delay::others_prefill)] = others_ns;
  more_ns[index_of(Delay::decode)] = beyond_ns - others_ns;
  const auto* const most = std::ranges::max_element(more_ns);
  return Verdict{typical_ns, static_cast<Delay>(most - more_ns.begin()), *most};
}

std::optional<SlowRequests> find_slow_requests(const RequestsResult& requests) {
  const RequestJudge judge(requests);
  std::array<SlowRequests, kDelayNames.size()> by_cause;
  uint64_t all = 0;
  double all_ns = 0;
  Interval span{kTimeLimitNs, -kTimeLimitNs};
  for (const Request& request : requests.rows) {
    if (request.state != Request::State::done) continue;
    ++all;
    all_ns += static_cast<double>(request.duration_ns());
    span = {std::min(span.start_ns, request.start_ns), std::max(span.end_ns, request.end_ns)};
    const std::optional<RequestJudge::Verdict> verdict = judge.judge(request);
    // A prompt of unknown length may have been a long one.
    if (!verdict || verdict->cause >= Delay::long_prompt ||
        (verdict->cause == Delay::prefill && request.prompt_tokens == 0))
      continue;
    SlowRequests& slow = by_cause[index_of(verdict->cause)];
    ++slow.count;
    slow.share += static_cast<double>(verdict->cause_ns);
    if (verdict->cause_ns <= slow.verdict.cause_ns) continue;
    slow.slowest = request;
    slow.verdict = *verdict;
  }
  SlowRequests& most = *std::ranges::max_element(by_cause, {}, &SlowRequests::share);
  if (most.count == 0 || most.share < kLeastSlowShare * all_ns) return std::nullopt;
  most.all = all;
  most.share /= all_ns;
  most.span_ns = span.length_ns();
  return std::move(most);
}

}  // namespace opscope
