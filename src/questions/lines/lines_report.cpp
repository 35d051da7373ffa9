#include "questions/lines/lines_report.hpp"

#include <fmt/format.h>

#include "report/source_text.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

constexpr std::string_view kNoStacks =
    "The trace has no stacks. `opscope run` samples those of Python 3.10 to 3.14, and torch.profiler records "
    "them "
    "with with_stack=True.";

std::vector<std::string> remarks_on(const LinesResult& lines, int64_t samples, int64_t unplaced_ns) {
  if (!lines.has_stacks()) return {std::string(kNoStacks)};
  std::vector<std::string> remarks;
  const char* const when = lines.follows_warmup ? " after warm-up" : "";
  remarks.push_back(lines.is_sampled
                        ? fmt::format("From {}{}; ± is the 95% interval of self.",
                                      format_counted(static_cast<uint64_t>(samples), "sample"), when)
                        : fmt::format("From traced calls{}; a line is its function's first.", when));
  if (lines.torn_samples > 0)
    remarks.push_back(fmt::format("{} dropped as torn.",
                                  format_counted(static_cast<uint64_t>(lines.torn_samples), "sample")));
  if (lines.left_out_ns > 0)
    remarks.push_back(fmt::format("Other threads have {} more, which --threads all adds.",
                                  format_duration(lines.left_out_ns)));
  if (unplaced_ns > 0)
    remarks.push_back(
        fmt::format("No stack was seen to launch {} of the devices' time.", format_duration(unplaced_ns)));
  return remarks;
}

}  // namespace

Table lines_table(const LinesResult& lines, const LinesView& view) {
  const LineTable times = line_table(lines, view.by_function, view.only_own);
  const bool is_sampled = lines.is_sampled;
  SourceLines texts;
  const auto text_of = [&](auto& row) { return view.by_function ? std::nullopt : texts.text_of(row.source); };
  const bool has_text = std::ranges::any_of(times.rows, [&](auto& row) { return text_of(row).has_value(); });
  const Columns<LineTable::Row> columns{
      {"function", "function", Style::name, [](auto& row) { return row.source.function; }},
      {"file", [](auto& row) { return row.source.file; }},
      {"line", [](auto& row) { return row.source.line; }},
      {"", "where", Style::name, [](auto& row) { return place_text(row.source); }},
      {"own", &LineTable::Row::is_own},
      {"self_ns", "self", Style::duration, [](auto& row) { return row.self.time_ns; }},
      {"self_error_ns", title_if(is_sampled, "±"), Style::duration, Width::if_room,
       [&](auto& row) { return cell_if(is_sampled, times.error_ns(row.self)); }},
      {"", "self %", Style::share, [&](auto& row) { return share_of(row.self.time_ns, times.all.time_ns); }},
      {"total_ns", "total", Style::duration, [](auto& row) { return row.total.time_ns; }},
      {"total_error_ns", [&](auto& row) { return cell_if(is_sampled, times.error_ns(row.total)); }},
      {"waiting_ns", title_if(is_sampled, "waiting"), Style::duration,
       [](auto& row) { return row.total.waiting_ns; }},
      {"device_ns", title_if(times.all.device_ns > 0, "device"), Style::duration,
       [](auto& row) { return row.total.device_ns; }},
      {"samples", [&](auto& row) { return cell_if(is_sampled, row.total.samples); }},
      {"text", title_if(has_text, "code"), Style::name, Width::if_room, text_of}};
  Table table = columns.table(times.rows);
  sort_descending(table, view.sort_key);
  return table;
}

std::string report_lines(const LinesResult& lines, int64_t unplaced_ns, const LinesView& view,
                         const Quality& quality, const Output& output) {
  const Table table = lines_table(lines, view);
  if (output.format == Format::csv) return to_csv(table);
  StackTime all;
  for (const auto& entry : lines.by_node) all.add(entry.second);
  const std::string remarks = fmt::format("{}", fmt::join(remarks_on(lines, all.samples, unplaced_ns), " "));
  if (output.format == Format::table) {
    const Terminal& terminal = output.terminal;
    return (table.rows.empty() ? "" : top_rows_text(table, output) + '\n') +
           terminal.paint(lines.has_stacks() ? Ink::dim : Ink::plain, wrap(remarks, terminal.width)) + '\n';
  }
  JsonAnswer json(quality);
  json.put("stacks", lines.is_sampled ? Cell("sampled") : lines.has_calls ? Cell("traced") : Cell());
  json.put("message", remarks);
  json.put("after_warmup", lines.follows_warmup);
  json.put("time_ns", all.time_ns);
  json.put("samples", all.samples);
  json.put("torn_samples", lines.torn_samples);
  json.put("left_out_ns", lines.left_out_ns);
  json.put("unplaced_device_ns", unplaced_ns);
  json.put("rows", table);
  return std::move(json).finish();
}

}  // namespace opscope
