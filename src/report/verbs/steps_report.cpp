#include "report/verbs/steps_report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/json.hpp"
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

bool spans_ranks(const StepsResult& steps) {
  return !steps.rows.empty() && steps.rows.front().rank != steps.rows.back().rank;
}

std::string label_text(const StepStatistics& label, const StepsResult& steps, const Terminal& terminal,
                       std::string_view title, bool is_light) {
  std::string text = terminal.paint(Ink::bold, title);
  if (!label.label.empty()) text += "  " + shorten(printable(label.label), terminal.width / 2);
  text +=
      "  " + format_count(static_cast<int64_t>(label.steps)) + (spans_ranks(steps) ? " over all ranks" : "");
  if (label.warmup_steps > 0) {
    text += fmt::format(", after {} of {}", format_counted(label.warmup_steps, "warm-up step"),
                        format_duration(label.warmup_ns / static_cast<int64_t>(label.warmup_steps)));
  }
  const std::string median = terminal.paint(Ink::bold, format_duration(label.percentiles.p50_ns));
  const std::string rank = spans_ranks(steps) ? fmt::format("rank {}, ", label.slowest_rank) : "";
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

Table steps_table(const StepsResult& steps) {
  const auto titled = [&](std::string title, auto shows) {
    return std::any_of(steps.rows.begin(), steps.rows.end(), shows) ? std::move(title) : "";
  };
  Table table{{{"rank", spans_ranks(steps) ? "rank" : "", Style::number},
               {"step", "step", Style::number},
               {"label", titled("label", [](auto& row) { return !row.label.empty(); }), Style::name},
               {"start_ns"},
               {"duration_ns", "duration", Style::duration}},
              {}};
  for (size_t part = 0; part < kPartCount; ++part) {
    const std::string name(kPartNames[part]);
    table.fields.push_back(
        {name + "_ns", titled(name, [&](auto& row) { return row.parts_ns[part] > 0; }), Style::duration});
  }
  for (const auto& [key, title] :
       {std::pair("interval_ns", "interval"), {"forward_backward_ns", "fwd+bwd"}, {"tail_ns", "tail"}}) {
    table.fields.push_back(
        {key, titled(title, [](auto& row) { return row.phases.has_value(); }), Style::duration, "", true});
  }
  table.fields.push_back({"collectives"});
  table.fields.push_back({"collectives_ns",
                          titled("collectives", [](auto& row) { return !row.collectives.empty(); }),
                          Style::duration, "", true});
  table.fields.push_back({"warmup", titled("warm-up", [](auto& row) { return row.warmup; })});
  table.fields.push_back({"detailed", titled("detailed", [](auto& row) { return row.detailed; })});
  table.fields.push_back({"slow", titled("slow", [](auto& row) { return row.slow; })});
  table.fields.push_back({"rotated"});
  table.fields.push_back({"device_gap", titled("device gap", [](auto& row) { return row.in_gap; })});
  for (const StepSplit& step : steps.rows) {
    std::vector<Cell>& row = table.rows.emplace_back();
    row = {step.rank, step.index, step.label, step.start_ns, step.duration_ns};
    if (!step.bare) row.insert(row.end(), step.parts_ns.begin(), step.parts_ns.end());
    if (step.phases) {
      row.insert(row.end(),
                 {step.phases->interval_ns, step.phases->forward_backward_ns, step.phases->tail_ns});
    }
    row.resize(table.fields.size() - 7);
    int64_t collectives_ns = 0;
    for (const StepCollective& collective : step.collectives)
      accumulate(collectives_ns, collective.duration_ns);
    row.insert(row.end(),
               {step.bare ? Cell() : Cell(step.collectives.size()), step.bare ? Cell() : Cell(collectives_ns),
                step.warmup, step.detailed, step.slow, step.bare && !step.in_gap, step.in_gap});
  }
  return table;
}

double share_between_steps(const std::vector<StepSplit>& rows) {
  int64_t between_ns = 0, all_ns = 0;
  for (size_t at = 1; at < rows.size(); ++at) {
    const StepSplit &before = rows[at - 1], &step = rows[at];
    if (before.rank != step.rank || before.index + 1 != step.index || before.warmup || step.follows_a_gap)
      continue;
    const int64_t gap_ns = std::max<int64_t>(step.start_ns - before.start_ns - before.duration_ns, 0);
    accumulate(between_ns, gap_ns);
    accumulate(all_ns, gap_ns);
    accumulate(all_ns, step.duration_ns);
  }
  return all_ns > 0 ? share_of(between_ns, all_ns) : 0;
}

Table pieces_table(const std::vector<StepStatistics>& labels) {
  Table table{{{"label", labels.size() > 1 ? "label" : "", Style::name},
               {"name", "name", Style::name},
               {"type", "type"},
               {"count", "count", Style::count},
               {"total_ns"},
               {"", "mean", Style::duration}},
              {}};
  add_percentile_fields(table, true);
  table.fields[field_index(table, "p90_ns")] = {"p90_ns", "p90", Style::duration, "", true};
  table.fields[field_index(table, "max_ns")] = {"max_ns", "max", Style::duration, "", true};
  for (const StepStatistics& label : labels) {
    for (const StepStatistics::Piece& piece : label.pieces) {
      const uint64_t count = piece.durations.count();
      std::vector<Cell>& row = table.rows.emplace_back();
      row = {label.label, piece.name,     piece.is_collective ? "collective" : "phase",
             count,       piece.total_ns, piece.total_ns / static_cast<int64_t>(count)};
      add_percentile_cells(row, piece.durations.percentiles());
    }
  }
  return table;
}

}  // namespace

Table step_statistics_table(const std::vector<StepStatistics>& labels) {
  Table table{{{"label"}, {"count"}, {"warmup_count"}, {"rotated_count"}, {"total_ns"}, {"rotated_ns"}}, {}};
  for (const std::string_view name : kPartNames) table.fields.push_back({std::string(name) + "_ns"});
  add_percentile_fields(table, false);
  table.fields.insert(table.fields.end(), {{"device_gap_count"}, {"device_gap_ns"}});
  for (const StepStatistics& label : labels) {
    std::vector<Cell>& row = table.rows.emplace_back();
    row = {label.label,        label.steps,
           label.warmup_steps, label.bare_steps - label.gap_steps,
           label.total_ns,     label.bare_ns - label.gap_ns};
    row.insert(row.end(), label.parts_ns.begin(), label.parts_ns.end());
    add_percentile_cells(row, label.percentiles);
    row.insert(row.end(), {label.gap_steps, label.gap_ns});
  }
  return table;
}

std::string step_overview_text(const StepsResult& steps, const Terminal& terminal) {
  const std::vector<StepStatistics> labels = step_statistics(steps.rows);
  const std::vector<StepStatistics> detailed = step_statistics(steps.rows, WhichSteps::detailed);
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
  if (const double share = share_between_steps(steps.rows); share > 0.5) {
    text += fmt::format(
        "  {} of the time lies between these steps, so they may not be the loop's.\n"
        "  Mark its steps with `with opscope.step():`, or name them with --step-scope.\n",
        format_share(share));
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

std::string report_steps(const StepsResult& steps, const Quality& quality, const Output& output) {
  const Table table = steps_table(steps);
  if (output.format == Format::csv) return to_csv(table);
  const std::vector<StepStatistics> labels = step_statistics(steps.rows);
  const Table pieces = pieces_table(labels);
  if (output.format == Format::table) {
    std::string text = (table.rows.empty() ? "" : top_rows_text(table, output) + '\n') +
                       step_overview_text(steps, output.terminal);
    if (pieces.rows.empty()) return text;
    return text + '\n' + output.terminal.paint(Ink::bold, "Within a step") + '\n' +
           top_rows_text(pieces, output);
  }
  Table unfinished{{{"rank"}, {"step"}, {"open_ns"}}, {}};
  for (const auto& [rank, index, open_ns] : steps.unfinished)
    unfinished.rows.push_back({rank, index, open_ns});
  JsonAnswer json(quality);
  json.put("step_statistics", step_statistics_table(labels));
  json.put("detailed_step_statistics",
           step_statistics_table(step_statistics(steps.rows, WhichSteps::detailed)));
  json.put("within_step", pieces);
  json.put("unfinished", unfinished);
  json.put("rows", table);
  return std::move(json).finish();
}

}  // namespace opscope
