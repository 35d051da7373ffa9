#include "analysis/requests/slow_requests.hpp"

#include "analysis/durations.hpp"

namespace opscope {
namespace {

constexpr uint64_t kLeastRequests = 4;
// A busy machine takes a core away for about this long.
constexpr int64_t kLeastDelayNs = 15'000'000;
constexpr double kLeastSlowShare = 0.05;

}  // namespace

RequestJudge::RequestJudge(const RequestsResult& requests) {
  for (const auto& [rank, own] : requests.delays)
    ranks_[rank] = {Coverage(own.prefills), Coverage(own.collections), Coverage(own.compiles),
                    Coverage(own.warmups)};
  Durations queues, prefills, tokens, prompts, batches;
  for (const Request& request : requests.rows) {
    if (request.state != Request::State::done) continue;
    queues.add(request.prefill().start_ns - request.start_ns);
    prefills.add(request.prefill().length_ns());
    prompts.add(request.prompt_tokens);
    batches.add(request.batch_tokens);
    if (const auto time_ns = request.per_token_ns()) tokens.add(*time_ns);
  }
  done_ = prompts.count();
  queue_ns_ = queues.percentiles().p50_ns;
  prefill_ns_ = prefills.percentiles().p50_ns;
  per_token_ns_ = tokens.percentiles().p50_ns;
  prompt_tokens_ = prompts.percentiles().p50_ns;
  batch_tokens_ = batches.percentiles().p50_ns;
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
  const Interval prefill = request.prefill();
  const bool is_long = request.prompt_tokens > prompt_tokens_ + prompt_tokens_ / 4;
  more_ns[index_of(Delay::queue)] = rest_of({life.start_ns, prefill.start_ns}).total_ns() - queue_ns_;
  const bool is_crowded = request.batch_tokens > batch_tokens_ + batch_tokens_ / 4;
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
