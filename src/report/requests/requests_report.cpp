#include "report/requests/requests_report.hpp"

#include <fmt/format.h>

#include "report/units.hpp"

namespace opscope {
namespace {

using StateCounts = std::array<uint64_t, std::size(kRequestStateNames)>;

// Up to so many rows, JSON is indented.
constexpr size_t kMostIndentedRows = 10'000;
constexpr size_t kBytesARow = 320;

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

// A million rows would not fit as cells, so each is written by itself.
template <typename Write>
void for_each_row(const RequestsResult& requests, Write write) {
  const RequestJudge judge(requests);
  Table table = requests_table(true);
  for (const Request& row : requests.rows) {
    table.rows.clear();
    add_request_row(table, row, judge);
    write(table);
  }
}

std::string requests_json(const RequestsResult& requests, const Quality& quality) {
  using Layout = JsonAnswer::Layout;
  JsonAnswer json(quality, requests.rows.size() > kMostIndentedRows ? Layout::compact : Layout::indented);
  json.reserve(requests.rows.size() * kBytesARow);
  const StateCounts counts = count_states(requests);
  json.begin_object("states");
  for (size_t state = 0; state < counts.size(); ++state) json.put(kRequestStateNames[state], counts[state]);
  json.end();
  json.put("tokens_per_second", tokens_per_second(requests));
  json.put("latencies", latencies_table(requests));
  json.begin_array("rows");
  for_each_row(requests, [&](const Table& table) {
    json.begin_object();
    json.put_fields(table, 0);
    json.end();
  });
  json.end();
  return std::move(json).finish();
}

std::string slowest_text(const RequestsResult& requests, const Output& output) {
  std::vector<const Request*> order;
  order.reserve(requests.rows.size());
  for (const Request& row : requests.rows) order.push_back(&row);
  std::ranges::stable_sort(order, std::greater(), &Request::duration_ns);
  const size_t shown = output.top > 0 ? std::min(output.top, order.size()) : order.size();
  const RequestJudge judge(requests);
  Table table = requests_table(requests.delays.size() > 1);
  for (const Request* row : std::span(order).first(shown)) add_request_row(table, *row, judge);
  const std::string more =
      shown < order.size() ? fmt::format("--top 0 shows all {}. ", format_count(std::ssize(order))) : "";
  return '\n' + output.terminal.paint(Ink::bold, "The slowest") + '\n' + to_text(table, output.terminal) +
         '\n' + output.terminal.paint(Ink::dim, more + "--request NAME shows where one's time went.") + '\n';
}

}  // namespace

Table requests_table(bool has_ranks) {
  return {{{"name", "name", Style::name},
           {"rank", has_ranks ? "rank" : "", Style::number},
           {"state", "state"},
           {"start_ns"},
           {"duration_ns", "total", Style::duration},
           {"queue_ns", "queue", Style::duration},
           {"first_token_ns", "first token", Style::duration},
           {"per_token_ns", "a token", Style::duration},
           {"tokens", "tokens", Style::count},
           {"prompt_tokens", "prompt", Style::count, "", true},
           {"steps"},
           {"slow_by", "slow by"}},
          {}};
}

void add_request_row(Table& table, const Request& request, const RequestJudge& judge) {
  const std::optional<RequestJudge::Verdict> verdict = judge.judge(request);
  table.rows.push_back(
      {request.name, request.rank, kRequestStateNames[index_of(request.state)], request.start_ns,
       request.duration_ns(), request.queue_ns(), request.to_first_token_ns(), request.per_token_ns(),
       request.tokens, request.prompt_tokens > 0 ? Cell(int64_t{request.prompt_tokens}) : Cell(),
       int64_t{request.steps}, verdict ? Cell(kDelayNames[index_of(verdict->cause)]) : Cell()});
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
  Table table{{{"name"},
               {"", "time"},
               {"count"},
               {"min_ns"},
               {"p50_ns", "median", Style::duration},
               {"p90_ns", "p90", Style::duration},
               {"p99_ns", "p99", Style::duration},
               {"max_ns", "slowest", Style::duration}},
              {}};
  for (size_t at = 0; at < all.size(); ++at) {
    if (all[at].count() == 0) continue;
    const Percentiles own = all[at].percentiles();
    table.rows.push_back({kNames[at].first, kNames[at].second, all[at].count(), own.min_ns, own.p50_ns,
                          own.p90_ns, own.p99_ns, own.max_ns});
  }
  return table;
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
  if (output.format == Format::json) return requests_json(requests, quality);
  if (output.format == Format::csv) {
    std::string text = to_csv(requests_table(true));
    const size_t head_bytes = text.size();
    for_each_row(requests, [&](const Table& table) { text.append(to_csv(table), head_bytes); });
    return text;
  }
  if (requests.rows.empty())
    return "The trace has no requests. `opscope run` records those of Hugging Face's generate and of "
           "llama.cpp;\n"
           "a server states its own with opscope.request.\n";
  return requests_overview_text(requests, output.terminal) + slowest_text(requests, output);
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
