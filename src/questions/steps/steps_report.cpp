#include "questions/steps/steps_report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "report/long_rows.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

constexpr size_t kMostLabels = 2;

struct PartLook {
  Ink ink;
  std::string_view with_device;
  std::string_view without_device;
};

constexpr PartLook kParts[kPartCount] = {
    {Ink::green, "device kernels", "operators"},
    {Ink::magenta, "collectives, no kernel beside", "collectives"},
    {Ink::cyan, "copies and fills", ""},
    {Ink::yellow, "device API calls", ""},
    {Ink::red, "waiting for input", "waiting for input"},
    {Ink::blue, "host operators and scopes", "in a scope, between operators"},
    {Ink::dim, "outside any scope", "outside any scope"},
};

std::string label_text(const StepStatistics& label, const StepTotals& steps, const Terminal& terminal,
                       std::string_view title, bool is_light) {
  std::string text = terminal.paint(Ink::bold, title);
  if (!label.label.empty()) text += "  " + shorten(printable(label.label), terminal.width / 2);
  text +=
      "  " + format_count(static_cast<int64_t>(label.steps)) + (steps.spans_ranks() ? " over all ranks" : "");
  if (label.warmup_steps > 0) {
    text += fmt::format(", after {} of {}", format_counted(label.warmup_steps, "warm-up step"),
                        format_duration(label.warmup_ns / static_cast<int64_t>(label.warmup_steps)));
  }
  const std::string median = terminal.paint(Ink::bold, format_duration(label.percentiles.p50_ns));
  const std::string rank = steps.spans_ranks() ? fmt::format("rank {}, ", label.slowest_rank) : "";
  const auto count = static_cast<int64_t>(label.steps);
  text += count == 1 ? fmt::format("\n  duration {}\n", median)
                     : fmt::format("\n  median {}   mean {}   p90 {}   slowest {} ({}step {})\n", median,
                                   format_duration(label.total_ns / count),
                                   format_duration(label.percentiles.p90_ns),
                                   format_duration(label.percentiles.max_ns), rank, label.slowest_index);
  const auto with_parts = static_cast<int64_t>(label.steps - label.bare_steps);
  if (label.bare_steps > 0 && with_parts > 0) {
    text += terminal.paint(Ink::dim, fmt::format("  the parts are of the {} whose events are all there",
                                                 format_counted(label.steps - label.bare_steps, "step"))) +
            '\n';
  }
  const size_t width = terminal.width >= 100 ? 32 : terminal.width >= 80 ? 15 : 6;
  for (size_t part = 0; part < kPartCount; ++part) {
    if (label.parts_ns[part] == 0 || (is_light && !steps.knows_when_light(static_cast<Part>(part)))) continue;
    const double share = share_of(label.parts_ns[part], label.total_ns - label.bare_ns);
    const std::string drawn = bar(share, width);
    const PartLook& look = kParts[part];
    text += fmt::format("  {:<13} {:>8} {:>6}  {}", kPartNames[part],
                        format_duration(label.parts_ns[part] / with_parts), format_share(share),
                        terminal.paint(look.ink, drawn));
    if (terminal.width >= 80) {
      text.append(width + 2 - display_width(drawn), ' ');
      text += terminal.paint(Ink::dim, steps.has_device ? look.with_device : look.without_device);
    }
    text += '\n';
  }
  return text;
}

Columns<StepSplit> step_columns(const StepTotals& steps) {
  StepTotals::Tally all;
  StepTotals::Kind any;
  for (const auto& [kind, tally] : steps.tallies) {
    all.merge(tally);
    any = {std::max(any.label, kind.label), any.detailed || kind.detailed, any.warmup || kind.warmup};
  }
  const auto collectives = std::ranges::count(all.sums.phases, true, &StepStatistics::Phase::is_collective);
  Columns<StepSplit> columns{{"rank", title_if(steps.spans_ranks(), "rank"), Style::number, &StepSplit::rank},
                             {"step", "step", Style::number, &StepSplit::index},
                             {"label", title_if(!any.label.empty(), "label"), Style::name, &StepSplit::label},
                             {"start_ns", &StepSplit::start_ns},
                             {"duration_ns", "duration", Style::duration, &StepSplit::duration_ns}};
  for (size_t part = 0; part < kPartCount; ++part) {
    columns.add({{concat(kPartNames[part], "_ns"), all.sums.parts_ns[part] > 0 ? kPartNames[part] : "",
                  Style::duration, [=](auto& row) { return cell_if(!row.bare, row.parts_ns[part]); }}});
  }
  const bool has_phases = std::ssize(all.sums.phases) > collectives;
  const Columns<StepPhases> phases{
      {"interval_ns", title_if(has_phases, "interval"), Style::duration, Width::if_room,
       &StepPhases::interval_ns},
      {"forward_backward_ns", title_if(has_phases, "fwd+bwd"), Style::duration, Width::if_room,
       &StepPhases::forward_backward_ns},
      {"tail_ns", title_if(has_phases, "tail"), Style::duration, Width::if_room, &StepPhases::tail_ns}};
  columns.add(phases, [](auto& row) { return row.phases; });
  const auto collective_count = [](const StepSplit& step) {
    uint64_t count = 0;
    for (const StepCollective& collective : step.collectives) count += collective.durations.count();
    return cell_if(!step.bare, count);
  };
  const auto collectives_ns = [](const StepSplit& step) {
    int64_t sum_ns = 0;
    for (const StepCollective& collective : step.collectives) accumulate(sum_ns, collective.total_ns);
    return cell_if(!step.bare, sum_ns);
  };
  columns.add(
      {{"collectives", collective_count},
       {"collectives_ns", title_if(collectives > 0, "collectives"), Style::duration, Width::if_room,
        collectives_ns},
       {"warmup", title_if(any.warmup, "warm-up"), Style::word, &StepSplit::warmup},
       {"detailed", title_if(any.detailed, "detailed"), Style::word, &StepSplit::detailed},
       {"slow", title_if(all.slow_steps > 0, "slow"), Style::word, &StepSplit::slow},
       {"rotated", [](auto& row) { return row.bare && !row.in_gap; }},
       {"device_gap", title_if(all.sums.gap_steps > 0, "device gap"), Style::word, &StepSplit::in_gap}});
  return columns;
}

Table pieces_table(const std::vector<StepStatistics>& labels) {
  using Row = std::pair<std::string_view, const StepStatistics::Phase*>;
  std::vector<Row> rows;
  for (const StepStatistics& label : labels) {
    for (const StepStatistics::Phase& phase : label.phases) rows.emplace_back(label.label, &phase);
  }
  Columns<Row> columns{
      {"label", title_if(labels.size() > 1, "label"), Style::name, &Row::first},
      {"name", "name", Style::name, [](auto& row) { return row.second->name; }},
      {"type", "type", Style::word,
       [](auto& row) { return row.second->is_collective ? "collective" : "phase"; }},
      {"count", "count", Style::count, [](auto& row) { return row.second->durations.count(); }},
      {"total_ns", [](auto& row) { return row.second->total_ns; }},
      {"", "mean", Style::duration,
       [](auto& row) { return row.second->total_ns / static_cast<int64_t>(row.second->durations.count()); }}};
  columns.add(percentile_columns(), [](auto& row) { return percentiles_of(row.second->durations); });
  Table table = columns.table(rows);
  table.fields[field_index(table, "p90_ns")] = make_field("p90_ns", "p90", Style::duration, true);
  table.fields[field_index(table, "max_ns")] = make_field("max_ns", "max", Style::duration, true);
  return table;
}

}  // namespace

Table step_statistics_table(const std::vector<StepStatistics>& labels) {
  using Row = StepStatistics;
  Columns<Row> columns{{"label", &Row::label},
                       {"count", &Row::steps},
                       {"warmup_count", &Row::warmup_steps},
                       {"rotated_count", [](auto& row) { return row.bare_steps - row.gap_steps; }},
                       {"total_ns", &Row::total_ns},
                       {"rotated_ns", [](auto& row) { return row.bare_ns - row.gap_ns; }}};
  for (size_t part = 0; part < kPartCount; ++part)
    columns.add({{Field{concat(kPartNames[part], "_ns")}, [=](auto& row) { return row.parts_ns[part]; }}});
  columns.add(percentile_columns(), [](auto& row) { return std::optional(row.percentiles); });
  columns.add({{"device_gap_count", &Row::gap_steps}, {"device_gap_ns", &Row::gap_ns}});
  return columns.table(labels);
}

std::string step_overview_text(const StepTotals& steps, const Terminal& terminal) {
  const std::vector<StepStatistics> labels = steps.statistics();
  const std::vector<StepStatistics> detailed = steps.statistics(WhichSteps::detailed);
  std::string text;
  if (labels.empty()) {
    text = terminal.paint(Ink::bold, "Steps") +
           "  none here. --step-scope GLOB makes matching scopes the steps.\n"
           "  A program marks its own with `with opscope.step():` or opscope::Step.\n";
  }
  for (size_t at = 0; at < std::min(labels.size(), kMostLabels); ++at) {
    text += (at > 0 ? "\n" : "") + label_text(labels[at], steps, terminal, "Steps", !detailed.empty());
  }
  if (labels.size() > kMostLabels) {
    text += fmt::format("  … {} with less time\n", format_counted(labels.size() - kMostLabels, "more label"));
  }
  for (size_t at = 0; at < std::min(detailed.size(), kMostLabels); ++at)
    text += '\n' + label_text(detailed[at], steps, terminal, "Detailed steps", false);
  if (const double share = share_of(steps.between_ns, steps.turns_ns); share > 0.2) {
    text += fmt::format(
        "  {} of the time lies between these steps, {}.\n"
        "  Mark its steps with `with opscope.step():`, or name them with --step-scope.\n",
        format_share(share),
        share > 0.5 ? "so they may not be the loop's" : "as an evaluation does, and is not in their figures");
  }
  if (!steps.unfinished.empty()) {
    const auto& [rank, index, open_ns] = steps.unfinished.front();
    text += fmt::format("  Step {} of rank {} is unfinished after {}", index, rank, format_duration(open_ns));
    if (const size_t more = steps.unfinished.size() - 1; more > 0)
      text += fmt::format(", and so {} {} more", more == 1 ? "is" : "are", more);
    text += ".\n";
  }
  return text;
}

std::string report_steps(const AllSteps& all, const Quality& quality, const Output& output) {
  const StepTotals& steps = all.totals;
  const Columns<StepSplit> columns = step_columns(steps);
  if (output.format == Format::csv) return long_csv(columns, all.rows, output);
  const std::vector<StepStatistics> labels = steps.statistics();
  const Table pieces = pieces_table(labels);
  if (output.format == Format::table) {
    std::string text;
    if (!all.rows.empty()) {
      append_long_text(text, columns, all.rows, output);
      text += more_rows_text(steps.steps, output) + '\n';
    }
    text += step_overview_text(steps, output.terminal);
    if (pieces.rows.empty()) return text;
    return text + '\n' + output.terminal.paint(Ink::bold, "Within a step") + '\n' +
           top_rows_text(pieces, output);
  }
  using Open = StepsResult::Unfinished;
  const Columns<Open> unfinished{{"rank", &Open::rank}, {"step", &Open::index}, {"open_ns", &Open::open_ns}};
  JsonAnswer json(quality, layout_for(steps.steps));
  json.put("step_statistics", step_statistics_table(labels));
  json.put("detailed_step_statistics", step_statistics_table(steps.statistics(WhichSteps::detailed)));
  json.put("within_step", pieces);
  json.put("unfinished", unfinished.table(steps.unfinished));
  put_long_rows(json, "rows", columns, all.rows, output);
  return std::move(json).finish();
}

}  // namespace opscope
