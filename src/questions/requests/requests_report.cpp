#include "questions/requests/requests_report.hpp"

#include <fmt/format.h>

#include "report/long_rows.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

using StateCounts = std::array<uint64_t, std::size(kRequestStateNames)>;

StateCounts count_states(const RequestsResult& requests) {
  StateCounts counts{};
  for (const Request& row : requests.rows) ++counts[index_of(row.state)];
  return counts;
}

// Over the time in which any request was being served.
double tokens_per_second(const RequestsResult& requests) {
  double tokens = 0, busy_ns = 0;
  int64_t until_ns = -kTimeLimitNs;
  for (const Request& row : requests.rows) {
    if (row.tokens == 0) continue;
    tokens += static_cast<double>(row.tokens);
    busy_ns +=
        static_cast<double>(std::max<int64_t>(row.last_token_ns - std::max(row.start_ns, until_ns), 0));
    until_ns = std::max(until_ns, row.last_token_ns);
  }
  return busy_ns > 0 ? tokens * 1e9 / busy_ns : 0;
}

std::string requests_json(const RequestsResult& requests, const Quality& quality, const Output& output) {
  JsonAnswer json(quality, layout_for(requests.rows.size()));
  const StateCounts counts = count_states(requests);
  json.begin_object("states");
  for (size_t state = 0; state < counts.size(); ++state) json.put(kRequestStateNames[state], counts[state]);
  json.end();
  json.put("tokens_per_second", tokens_per_second(requests));
  json.put("latencies", latencies_table(requests));
  const RequestJudge judge(requests);
  put_long_rows(json, "rows", request_columns(judge, true), requests.rows, output);
  return std::move(json).finish();
}

PackedRows<Request> slowest_first(const PackedRows<Request>& all, size_t shown) {
  constexpr size_t kMostHeld = 1 << 16;
  if (shown > kMostHeld) {
    PackedRows<Request> sorted = all;
    sorted.sort([](const Request& row) { return -row.duration_ns(); });
    return sorted;
  }
  std::vector<Request> slowest;
  const auto keep_slowest = [&] {
    std::ranges::stable_sort(slowest, std::greater(), &Request::duration_ns);
    slowest.resize(std::min(slowest.size(), shown));
  };
  for (const Request& row : all) {
    slowest.push_back(row);
    if (slowest.size() > 2 * shown) keep_slowest();
  }
  keep_slowest();
  return PackedRows<Request>(slowest);
}

void append_slowest(std::string& text, const RequestsResult& requests, const Output& output) {
  const size_t all = requests.rows.size(), shown = output.top > 0 ? std::min(output.top, all) : all;
  const RequestJudge judge(requests);
  text += '\n' + output.terminal.paint(Ink::bold, "The slowest") + '\n';
  append_long_text(text, request_columns(judge, requests.delays.size() > 1),
                   slowest_first(requests.rows, shown), output);
  const std::string more =
      shown < all ? fmt::format("--top 0 shows all {}. ", format_count(static_cast<int64_t>(all))) : "";
  text += '\n' + output.terminal.paint(Ink::dim, more + "--request NAME shows where one's time went.") + '\n';
}

}  // namespace

Columns<Request> request_columns(const RequestJudge& judge, bool has_ranks) {
  const auto slow_by = [&judge](const Request& request) {
    const std::optional<RequestJudge::Verdict> verdict = judge.judge(request);
    return verdict ? Cell(kDelayNames[index_of(verdict->cause)]) : Cell();
  };
  return {{"name", "name", Style::name, &Request::name},
          {"rank", title_if(has_ranks, "rank"), Style::number, &Request::rank},
          {"state", "state", Style::word, [](auto& row) { return kRequestStateNames[index_of(row.state)]; }},
          {"start_ns", &Request::start_ns},
          {"duration_ns", "total", Style::duration, &Request::duration_ns},
          {"queue_ns", "queue", Style::duration, &Request::queue_ns},
          {"first_token_ns", "first token", Style::duration, &Request::to_first_token_ns},
          {"per_token_ns", "a token", Style::duration, &Request::per_token_ns},
          {"tokens", "tokens", Style::count, &Request::tokens},
          {"prompt_tokens", "prompt", Style::count, Width::if_room,
           [](auto& row) { return cell_if(row.prompt_tokens > 0, row.prompt_tokens); }},
          {"steps", &Request::steps},
          {"slow_by", "slow by", Style::word, slow_by}};
}

Table latencies_table(const RequestsResult& requests) {
  constexpr std::pair<std::string_view, std::string_view> kNames[] = {
      {"queue", "queue"}, {"first_token", "first token"}, {"per_token", "a token"}, {"duration", "total"}};
  std::array<Durations, std::size(kNames)> all;
  for (const Request& row : requests.rows) {
    if (row.state != Request::State::done) continue;
    const std::array times_ns{row.queue_ns(), row.to_first_token_ns(), row.per_token_ns(),
                              std::optional(row.duration_ns())};
    for (size_t at = 0; at < all.size(); ++at) {
      if (const std::optional<int64_t> time_ns = times_ns[at]) all[at].add(*time_ns);
    }
  }
  const Columns<Percentiles> of_times{{"min_ns", &Percentiles::min_ns},
                                      {"p50_ns", "median", Style::duration, &Percentiles::p50_ns},
                                      {"p90_ns", "p90", Style::duration, &Percentiles::p90_ns},
                                      {"p99_ns", "p99", Style::duration, &Percentiles::p99_ns},
                                      {"max_ns", "slowest", Style::duration, &Percentiles::max_ns}};
  Columns<size_t> columns{{"name", [&](auto& row) { return kNames[row].first; }},
                          {"", "time", Style::word, [&](auto& row) { return kNames[row].second; }},
                          {"count", [&](auto& row) { return all[row].count(); }}};
  columns.add(of_times, [&](auto& row) { return percentiles_of(all[row]); });
  std::vector<size_t> measured;
  for (size_t at = 0; at < all.size(); ++at) {
    if (all[at].count() > 0) measured.push_back(at);
  }
  return columns.table(measured);
}

std::string requests_overview_text(const RequestsResult& requests, const Terminal& terminal) {
  if (requests.rows.empty()) return "";
  const StateCounts counts = count_states(requests);
  std::vector<std::string> facts;
  for (size_t state = 0; state < counts.size(); ++state) {
    if (counts[state] > 0)
      facts.push_back(
          fmt::format("{} {}", format_count(static_cast<int64_t>(counts[state])), kRequestStateNames[state]));
  }
  if (const double rate = tokens_per_second(requests); rate > 0)
    facts.push_back(fmt::format("{:.{}f} tokens a second", rate, rate < 100 ? 1 : 0));
  const Table latencies = latencies_table(requests);
  return fmt::format("{}  {}\n{}", terminal.paint(Ink::bold, "Requests"), fmt::join(facts, " · "),
                     latencies.rows.empty() ? "" : to_text(latencies, terminal));
}

std::string report_requests(const RequestsResult& requests, const Quality& quality, const Output& output) {
  if (output.format == Format::json) return requests_json(requests, quality, output);
  if (output.format == Format::csv) {
    const RequestJudge judge(requests);
    return long_csv(request_columns(judge, true), requests.rows, output);
  }
  if (requests.rows.empty())
    return "The trace has no requests. `opscope run` records those of Hugging Face's generate and of "
           "llama.cpp;\n"
           "a server states its own with opscope.request.\n";
  std::string text = requests_overview_text(requests, output.terminal);
  append_slowest(text, requests, output);
  return text;
}

FindingText describe_requests(const SlowRequests& slow) {
  constexpr std::pair<std::string_view, std::string_view> kWords[] = {
      {"wait in the queue", "Admit more requests to a batch, add a replica, or turn requests away sooner."},
      {"wait while other requests' prompts are read",
       "Read long prompts in chunks between the decode steps, or on other workers."},
      {"wait for Python's garbage collector",
       "Call gc.freeze() after start-up, raise gc.set_threshold, or keep fewer objects alive."},
      {"wait for compiling", "Warm up with every size of batch and prompt, or pad to a few sizes."},
      {"take long over a prompt of the usual length",
       "Look at what runs before the first token, and for other load on the machine."}};
  const auto& [cause, advice] = kWords[index_of(slow.verdict.cause)];
  return {fmt::format("Slow requests {}: {} of {}, for {} of all requests' time.", cause, slow.count,
                      slow.all, format_share(slow.share)),
          fmt::format("{} loses most, {}. It takes {}, where a typical one with as many tokens takes {}.",
                      quoted(slow.slowest.name), format_duration(slow.verdict.cause_ns),
                      format_duration(slow.slowest.duration_ns()), format_duration(slow.verdict.typical_ns)),
          std::string(advice)};
}

}  // namespace opscope
