#include "views/metrics.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "questions/requests/requests_report.hpp"
#include "report/output.hpp"

namespace opscope {
namespace {

class Exposition {
 public:
  using Label = std::pair<std::string_view, std::string_view>;

  explicit Exposition(std::string_view trace) : trace_(trace) {}

  // The samples that follow are this metric's.
  void begin(std::string_view name, std::string_view help) {
    name_ = name;
    text_ += fmt::format("# HELP opscope_{0} {1}\n# TYPE opscope_{0} {2}\n", name, help,
                         name.ends_with("_total") ? "counter" : "gauge");
  }

  void add(std::initializer_list<Label> labels, double value) {
    text_ += fmt::format("opscope_{}{{trace=\"{}\"", name_, escaped(trace_));
    for (const auto& [key, word] : labels) text_ += fmt::format(",{}=\"{}\"", key, escaped(word));
    text_ += fmt::format("}} {}\n", value);
  }

  std::string finish() && { return std::move(text_); }

 private:
  static std::string escaped(std::string_view word) {
    std::string result;
    for (const char letter : to_valid_utf8(word)) {
      if (letter == '\\' || letter == '"' || letter == '\n') result += '\\';
      result += letter == '\n' ? 'n' : letter;
    }
    return result;
  }

  std::string_view trace_, name_;
  std::string text_;
};

double in_seconds(int64_t time_ns) { return static_cast<double>(time_ns) / 1e9; }

// Each label is some time series for good. Those with the most time come first.
std::span<const StepStatistics> first_labels(std::span<const StepStatistics> labels) {
  constexpr size_t kMostLabels = 16;
  return labels.first(std::min(labels.size(), kMostLabels));
}

void add_step_metrics(Exposition& out, const Summary& summary, const Quality& quality) {
  out.begin("steps", "Steps that began and ended in the window.");
  for (const RankSummary& rank : summary.ranks)
    out.add({{"rank", std::to_string(rank.rank)}}, static_cast<double>(rank.steps));
  out.begin("step_seconds", "A step's time, after warm-up.");
  for (const RankSummary& rank : summary.ranks) {
    for (const StepStatistics& steps : first_labels(rank.labels)) {
      const Percentiles& all = steps.percentiles;
      for (const auto& [name, time_ns] :
           {std::pair("p50", all.p50_ns), {"p90", all.p90_ns}, {"p99", all.p99_ns}, {"max", all.max_ns}}) {
        out.add({{"rank", std::to_string(rank.rank)}, {"label", steps.label}, {"statistic", name}},
                in_seconds(time_ns));
      }
    }
  }
  out.begin("step_part_seconds", "A part's mean time in a step that has its operators.");
  for (const RankSummary& rank : summary.ranks) {
    for (const StepStatistics& steps : first_labels(rank.split_labels())) {
      for (size_t part = 0; part < kPartCount && steps.steps > steps.bare_steps; ++part) {
        if (quality.detail.detailed_steps == 0 && !summary.steps.knows_when_light(static_cast<Part>(part)))
          continue;
        out.add({{"rank", std::to_string(rank.rank)}, {"label", steps.label}, {"part", kPartNames[part]}},
                in_seconds(steps.parts_ns[part]) / static_cast<double>(steps.steps - steps.bare_steps));
      }
    }
  }
}

void add_finding_metrics(Exposition& out, const Summary& summary) {
  std::optional<int32_t> straggler;
  out.begin("finding_seconds", "The time that a finding costs in the window.");
  for (const Finding& finding : summary.findings) {
    out.add({{"finding", finding.id()}}, in_seconds(finding.run_cost_ns()));
    if (const auto* late = std::get_if<RanksResult::Straggler>(&finding.evidence)) straggler = late->rank;
  }
  out.begin("straggler", "1 for the rank that the others wait for.");
  for (const RankSummary& rank : summary.ranks)
    out.add({{"rank", std::to_string(rank.rank)}}, straggler == rank.rank ? 1 : 0);
}

void add_request_metrics(Exposition& out, const RequestsResult& requests) {
  if (requests.rows.empty()) return;
  out.begin("requests", "Requests in the window.");
  for (size_t state = 0; state < std::size(kRequestStateNames); ++state) {
    const auto count = std::ranges::count(requests.rows, static_cast<Request::State>(state), &Request::state);
    out.add({{"state", kRequestStateNames[state]}}, static_cast<double>(count));
  }
  out.begin("request_seconds", "The latencies of those that are done.");
  const Table table = latencies_table(requests);
  for (const std::vector<Cell>& row : table.rows) {
    for (const std::string_view name : {"p50", "p90", "p99", "max"}) {
      out.add({{"time", std::get<std::string>(row[0])}, {"statistic", name}},
              in_seconds(std::get<int64_t>(row[field_index(table, fmt::format("{}_ns", name))])));
    }
  }
}

}  // namespace

std::string prometheus_metrics(const Summary& summary, const Quality& quality, std::string_view trace) {
  Exposition out(trace);
  add_step_metrics(out, summary, quality);
  add_finding_metrics(out, summary);
  add_request_metrics(out, summary.requests);
  out.begin("dropped_events_total", "Events that the recorder lost, in the whole trace.");
  out.add({}, static_cast<double>(quality.dropped()));
  return std::move(out).finish();
}

}  // namespace opscope
