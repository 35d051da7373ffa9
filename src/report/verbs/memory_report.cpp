#include "report/verbs/memory_report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/dumps/allocator_report.hpp"
#include "report/json.hpp"
#include "report/stacks/source_text.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

Cell text_or_null(const std::string& text) { return text.empty() ? Cell() : Cell(text); }

Table places_table(std::initializer_list<Field> figures) {
  Table table{{{"", "layer or scope", Style::name},
               {"layer"},
               {"scope"},
               {"op", "operator", Style::name},
               {"backward", "backward", Style::word, "", true}},
              {}};
  table.fields.insert(table.fields.end(), figures);
  return table;
}

void add_place(Table& table, const MemoryUse::Place& place, std::initializer_list<Cell> figures) {
  std::vector<Cell>& row = table.rows.emplace_back();
  row = {text_or_null(place.layer + place.scope), text_or_null(place.layer), text_or_null(place.scope),
         text_or_null(place.op), place.is_backward};
  row.insert(row.end(), figures);
}

Table holding_lines_table(const MemoryUse& use) {
  Table table{{{"", "line", Style::name},
               {"file"},
               {"line"},
               {"function"},
               {"bytes", "held", Style::bytes},
               {"", "share", Style::share},
               {"blocks", "blocks", Style::count}},
              {}};
  for (const auto& [place, bytes, blocks] : use.holders) {
    std::vector<Cell>& row = table.rows.emplace_back();
    row = {"(no stack)", Cell(), Cell(), Cell()};
    if (const auto& source = place.source)
      row = {frame_text(*source), source->file, source->line, source->function};
    row.insert(row.end(), {bytes, share_of(bytes, use.peak_bytes), blocks});
  }
  return table;
}

Table holders_table(const MemoryUse& use) {
  if (use.allocator) return holding_lines_table(use);
  Table table = places_table(
      {{"bytes", "held", Style::bytes}, {"", "share", Style::share}, {"blocks", "blocks", Style::count}});
  for (const auto& [place, bytes, blocks] : use.holders)
    add_place(table, place, {bytes, share_of(bytes, use.peak_bytes), blocks});
  return table;
}

Table growers_table(const MemoryUse& use) {
  Table table =
      places_table({{"bytes_per_step", "each step", Style::bytes}, {"bytes", "held", Style::bytes}});
  for (const auto& [place, bytes_per_step, bytes] : use.growers)
    add_place(table, place, {bytes_per_step, bytes});
  return table;
}

Table uses_table(const std::vector<MemoryUse>& uses, bool shows_ranks) {
  Table table{{{"rank", shows_ranks ? "rank" : "", Style::number},
               {"device"},
               {"", "memory"},
               {"allocations"},
               {"peak_bytes", "peak", Style::bytes},
               {"peak_time_ns"},
               {"peak_step", "in step", Style::number},
               {"peak_layer"},
               {"peak_scope"},
               {"peak_op"},
               {"peak_backward"},
               {"earlier_bytes"},
               {"end_bytes", "at the end", Style::bytes},
               {"growth_bytes_per_step", "growth a step", Style::bytes}},
              {}};
  for (const MemoryUse& use : uses) {
    const bool is_host = use.device == Allocation::kHost;
    table.rows.push_back({use.rank, is_host ? Cell() : Cell(use.device),
                          is_host ? "host" : fmt::format("device {}", use.device), use.allocations,
                          use.peak_bytes, use.peak_ns, use.peak_step, text_or_null(use.peak_place.layer),
                          text_or_null(use.peak_place.scope), text_or_null(use.peak_place.op),
                          use.peak_place.is_backward, use.earlier_bytes, use.end_bytes,
                          use.growth_bytes_per_step});
  }
  return table;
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
      Table steps{{{"step"}, {"peak_bytes"}, {"end_bytes"}, {"growth_bytes"}}, {}};
      for (const auto& [index, peak_bytes, end_bytes, growth_bytes, is_warm] : uses[at].steps)
        steps.rows.push_back({index, peak_bytes, end_bytes, growth_bytes});
      json.begin_object();
      json.put_fields(table, at);
      json.put("holders", holders_table(uses[at]));
      json.put("growing", growers_table(uses[at]));
      json.put("steps", steps);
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
