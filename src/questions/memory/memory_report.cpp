#include "questions/memory/memory_report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "questions/memory/allocator_report.hpp"
#include "report/long_rows.hpp"
#include "report/source_text.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

Cell text_or_null(const std::string& text) { return text.empty() ? Cell() : Cell(text); }

Columns<MemoryUse::Place> place_columns() {
  return {{"", "layer or scope", Style::name, [](auto& row) { return text_or_null(row.layer + row.scope); }},
          {"layer", [](auto& row) { return text_or_null(row.layer); }},
          {"scope", [](auto& row) { return text_or_null(row.scope); }},
          {"op", "operator", Style::name, [](auto& row) { return text_or_null(row.op); }},
          {"backward", "backward", Style::word, Width::if_room, &MemoryUse::Place::is_backward}};
}

Table holders_table(const MemoryUse& use) {
  using Holder = MemoryUse::Holder;
  Columns<Holder> columns{};
  if (use.allocator) {
    columns.add({{"", "line", Style::name, [](auto& row) {
                    return row.place.source ? frame_text(*row.place.source) : "(no stack)";
                  }}});
    columns.add(
        Columns<Source>{{"file", &Source::file}, {"line", &Source::line}, {"function", &Source::function}},
        [](auto& row) { return row.place.source; });
  } else {
    columns.add(place_columns(), [](auto& row) { return &row.place; });
  }
  columns.add({{"bytes", "held", Style::bytes, &Holder::bytes},
               {"", "share", Style::share, [&](auto& row) { return share_of(row.bytes, use.peak_bytes); }},
               {"blocks", "blocks", Style::count, &Holder::blocks}});
  return columns.table(use.holders);
}

Table growers_table(const MemoryUse& use) {
  using Grower = MemoryUse::Grower;
  Columns<Grower> columns{};
  columns.add(place_columns(), [](auto& row) { return &row.place; });
  columns.add({{"bytes_per_step", "each step", Style::bytes, &Grower::bytes_per_step},
               {"bytes", "held", Style::bytes, &Grower::bytes}});
  return columns.table(use.growers);
}

Columns<MemoryUse::Step> memory_step_columns() {
  using Step = MemoryUse::Step;
  return {{"step", &Step::index},
          {"peak_bytes", &Step::peak_bytes},
          {"end_bytes", &Step::end_bytes},
          {"growth_bytes", &Step::growth_bytes}};
}

Table uses_table(const std::vector<MemoryUse>& uses, bool shows_ranks) {
  const Columns<MemoryUse> columns{
      {"rank", title_if(shows_ranks, "rank"), Style::number, &MemoryUse::rank},
      {"device", [](auto& row) { return cell_if(row.device != Allocation::kHost, row.device); }},
      {"", "memory", Style::word,
       [](auto& row) {
         return row.device == Allocation::kHost ? "host" : "device " + std::to_string(row.device);
       }},
      {"allocations", &MemoryUse::allocations},
      {"peak_bytes", "peak", Style::bytes, &MemoryUse::peak_bytes},
      {"peak_time_ns", &MemoryUse::peak_ns},
      {"peak_step", "in step", Style::number, &MemoryUse::peak_step},
      {"peak_layer", [](auto& row) { return text_or_null(row.peak_place.layer); }},
      {"peak_scope", [](auto& row) { return text_or_null(row.peak_place.scope); }},
      {"peak_op", [](auto& row) { return text_or_null(row.peak_place.op); }},
      {"peak_backward", [](auto& row) { return row.peak_place.is_backward; }},
      {"earlier_bytes", &MemoryUse::earlier_bytes},
      {"end_bytes", "at the end", Style::bytes, &MemoryUse::end_bytes},
      {"growth_bytes_per_step", "growth a step", Style::bytes, &MemoryUse::growth_bytes_per_step}};
  return columns.table(uses);
}

std::string bytes_text(int64_t bytes) { return format_bytes(static_cast<double>(bytes)); }

std::string use_text(const MemoryUse& use, bool shows_ranks, int64_t start_ns, const Output& output) {
  const Terminal& terminal = output.terminal;
  const auto& [layer, scope, op, is_backward, source] = use.peak_place;
  const std::string title =
      (use.device == Allocation::kHost ? "Host" : fmt::format("Device {}", use.device)) +
      (shows_ranks ? fmt::format(" of rank {}", use.rank) : "");
  const bool is_timed = !use.allocator || use.allocator->is_timed;
  // Snapshots that are read together need not have one clock.
  if (use.allocator) start_ns = std::max(start_ns, use.allocator->curve.front().time_ns);
  std::string text = use.allocator ? failure_text(*use.allocator, terminal) : "";
  text += fmt::format("{}  peak {}{}{}\n", terminal.paint(Ink::bold, title),
                      terminal.paint(Ink::bold, bytes_text(use.peak_bytes)),
                      is_timed ? " at " + format_duration(std::max(use.peak_ns, start_ns) - start_ns) : "",
                      use.peak_step ? fmt::format(", in step {}", *use.peak_step) : "");
  const std::string where =
      (op.empty() ? "" : " under " + op) +
      (layer.empty() ? "" : (is_backward ? " in the backward pass of " : " in ") + layer) +
      (scope.empty() ? "" : " in " + scope) + (source ? " in " + frame_text(*source) : "");
  if (!where.empty()) text += "  reached" + shorten(printable(where), terminal.width - 9) + '\n';
  text += '\n' + terminal.paint(Ink::bold, "Held at the peak") +
          terminal.paint(Ink::dim, "  by where it was allocated") + '\n' +
          top_rows_text(holders_table(use), output);
  if (use.earlier_bytes > 0)
    text += fmt::format("  {} was allocated before the trace begins.\n", bytes_text(use.earlier_bytes));
  if (use.allocator) return text + '\n' + reserve_text(*use.allocator, terminal);
  text += '\n' + terminal.paint(Ink::bold, "Growth");
  if (!use.growth_bytes_per_step) return text + "  unknown: it takes two steps after warm-up.\n";
  text +=
      fmt::format("  {} a step after warm-up, to {} after step {}{}\n",
                  bytes_text(*use.growth_bytes_per_step), bytes_text(use.steps.back().end_bytes),
                  use.steps.back().index, use.growers.empty() ? "; nothing gains from step to step." : "");
  return use.growers.empty() ? text : text + top_rows_text(growers_table(use), output);
}

}  // namespace

std::string report_memory(const std::vector<MemoryUse>& uses, int64_t start_ns, const Quality& quality,
                          const Output& output) {
  const bool shows_ranks = !uses.empty() && uses.front().rank != uses.back().rank;
  const Table table = uses_table(uses, shows_ranks);
  if (output.format == Format::csv) return to_csv(table);
  if (output.format == Format::json) {
    JsonAnswer json(quality);
    json.begin_array("rows");
    for (size_t at = 0; at < uses.size(); ++at) {
      json.begin_object();
      json.put_fields(table, at);
      json.put("holders", holders_table(uses[at]));
      json.put("growing", growers_table(uses[at]));
      put_long_rows(json, "steps", memory_step_columns(), uses[at].steps, output);
      if (const auto& allocator = uses[at].allocator) put_allocator(json, *allocator);
      json.end();
    }
    json.end();
    return std::move(json).finish();
  }
  if (uses.empty())
    return "No allocations here. Record with `opscope run --memory on`, or give torch.profiler "
           "profile_memory=True.\n";
  // The largest, or one that ran out, is shown in full, and so is the one that grows fastest.
  const MemoryUse& largest = *std::ranges::max_element(uses, {}, [](const MemoryUse& use) {
    return std::pair(use.allocator && !use.allocator->failures.empty(), use.peak_bytes);
  });
  const MemoryUse& growing = *std::ranges::max_element(uses, {}, [](const MemoryUse& use) {
    return use.growers.empty() ? 0 : use.growers.front().bytes_per_step;
  });
  std::string text = (uses.size() > 1 ? top_rows_text(table, output) + '\n' : "") +
                     use_text(largest, shows_ranks, start_ns, output);
  if (&growing != &largest && !growing.growers.empty())
    text += '\n' + use_text(growing, shows_ranks, start_ns, output);
  return text;
}

}  // namespace opscope
