#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "model/tables.hpp"

// Requests of inference, put together from their events. docs/requests.md defines the figures.
namespace opscope {

struct Request {
  // A partial one began or ended outside what was recorded or selected.
  enum class State : uint8_t { done, cancelled, failed, unfinished, partial };
  static constexpr int64_t kNever = INT64_MAX;

  std::string name;
  uint64_t id = 0;
  int32_t rank = 0;
  ProcessId process{};
  State state = State::unfinished;
  bool has_begin = false;
  uint32_t prompt_tokens = 0, steps = 0;
  uint32_t first_tokens = 0;  // that came at once
  int64_t tokens = 0;
  int64_t start_ns = 0, joined_ns = kNever, first_token_ns = kNever, last_token_ns = 0;
  int64_t end_ns = 0;        // its last event's time
  int64_t batch_tokens = 0;  // once settled: of all prompts that were being read beside its own, and that

  auto key() const { return std::tuple(rank, process, id); }
  int64_t duration_ns() const {
    return (state == State::done && tokens > 0 ? last_token_ns : end_ns) - start_ns;
  }
  // From the end of its queueing to its first token, or to its end if it has none.
  Interval prefill() const {
    const int64_t until_ns = tokens > 0 ? first_token_ns : end_ns;
    return {joined_ns <= until_ns ? joined_ns : start_ns, until_ns};
  }
  std::optional<int64_t> queue_ns() const { return since_start_ns(joined_ns); }
  std::optional<int64_t> to_first_token_ns() const { return since_start_ns(first_token_ns); }
  std::optional<int64_t> per_token_ns() const {
    if (tokens <= first_tokens) return std::nullopt;
    return (last_token_ns - first_token_ns) / (tokens - first_tokens);
  }
  std::optional<int64_t> since_start_ns(int64_t time_ns) const {
    return has_begin && time_ns != kNever ? std::optional(time_ns - start_ns) : std::nullopt;
  }
};
inline constexpr std::string_view kRequestStateNames[] = {"done", "cancelled", "failed", "unfinished",
                                                          "partial"};

struct RequestsResult {
  // What may hold a rank's requests up.
  struct Delays {
    std::vector<Interval> prefills, collections, compiles, warmups;
    int64_t end_ns = 0;        // of the rank's events
    bool is_selected = false;  // some of them were left out
  };

  PackedRows<Request> rows;
  std::map<std::tuple<int32_t, ProcessId, uint64_t>, Request> open;  // until they end, or are settled
  std::map<int32_t, Delays> delays;                                  // by rank

  void merge(RequestsResult later);
  // After the last merge. It names those that have no name, and puts the rows in the order of their starts.
  void settle();
};

// `rank` is the whole of which `tables` is a piece, or the same.
RequestsResult analyse_requests(const Tables& tables, const Tables& rank);

}  // namespace opscope
