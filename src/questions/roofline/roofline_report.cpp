#include "questions/roofline/roofline_report.hpp"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <cmath>

#include "report/json.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

bool was_recorded_here(const RooflineFacts& facts) {
  utsname own{};
  return !facts.has_device && facts.hardware.size() == 1 && uname(&own) == 0 &&
         facts.hardware.contains(own.nodename);
}

double unmodelled_share(const RooflineFacts& facts) {
  int64_t modelled_ns = 0;
  for (const auto& [key, work] : facts.rows) accumulate(modelled_ns, work.time_ns);
  return facts.compute_ns > 0 ? std::max(1 - share_of(modelled_ns, facts.compute_ns), 0.0) : 1;
}

}  // namespace

Peaks peaks_for(const RooflineFacts& facts, const Peaks& given) {
  const bool is_given = given.of(kMemoryPeak) && given.rates.size() > 1;
  Peaks peaks = !is_given && !facts.rows.empty() && was_recorded_here(facts) ? measure_cpu_peaks()
                                                                             : peaks_of_devices(facts);
  for (const auto& [type, rate] : given.rates) peaks.rates[type] = rate;
  if (!given.rates.empty())
    peaks.source = peaks.source.empty() ? given.source : given.source + ", and else " + peaks.source;
  return peaks;
}

Table roofline_table(const RooflineFacts& facts, const Peaks& peaks) {
  const bool has_peaks = !peaks.rates.empty();
  // Whole numbers stay exact in JSON.
  const auto amount = [](double value) {
    return value < 9e18 ? Cell(static_cast<int64_t>(std::llround(value))) : Cell(value);
  };
  const auto seconds = [](auto& row) { return static_cast<double>(row.second.time_ns) / 1e9; };
  Columns<decltype(facts.rows)::value_type> columns{
      {"name", "name", Style::name, [](auto& row) { return row.first.first; }},
      {"shape", "shape", Style::name, [](auto& row) { return row.first.second; }},
      {"element_type", [](auto& row) { return row.second.element_type; }},
      {"count", "count", Style::count, [](auto& row) { return row.second.count; }},
      {"time_ns", "time", Style::duration, [](auto& row) { return row.second.time_ns; }},
      {"flops", [&](auto& row) { return amount(row.second.flops); }},
      {"bytes", [&](auto& row) { return cell_if(row.second.bytes > 0, amount(row.second.bytes)); }},
      {"flops_per_second", "FLOP/s", Style::flops,
       [&](auto& row) { return row.second.flops / seconds(row); }},
      {"bytes_per_second", "memory", Style::bandwidth,
       [&](auto& row) { return cell_if(row.second.bytes > 0, row.second.bytes / seconds(row)); }}};
  const Columns<Roof> of_roof{
      {"bound", title_if(has_peaks, "bound"), Style::word,
       [](auto& row) { return row.is_compute_bound ? "compute" : "memory"; }},
      {"share_of_peak", title_if(has_peaks, "of peak"), Style::share, &Roof::share_of_peak}};
  columns.add(of_roof, [&](auto& row) { return roof_of(row.second, peaks); });
  Table table = columns.table(facts.rows);
  sort_descending(table, "time_ns");
  return table;
}

std::string roofline_remarks(const RooflineFacts& facts, const Peaks& peaks) {
  if (!facts.has_shapes) {
    return "The trace has no shapes. `opscope run` records those of PyTorch's operators, and torch.profiler "
           "does "
           "with record_shapes=True.";
  }
  if (facts.rows.empty())
    return "No operator of the trace has both a shape and a formula. Those are PyTorch's aten:: operators.";
  const std::optional<double> mfu = mfu_of(facts, peaks);
  std::string text =
      mfu ? fmt::format("MFU is {}: matrix work at the peak would take that much of the steps. ",
                        format_share(*mfu))
          : "";
  text +=
      fmt::format("{} of the {} time{} has no formula. ", format_share(unmodelled_share(facts)),
                  facts.has_device ? "kernels'" : "operators'", facts.follows_warmup ? " after warm-up" : "");
  if (!peaks.rates.empty()) return text + fmt::format("The peaks are from {}.", peaks.source);
  const std::string name = facts.hardware.size() == 1 ? facts.hardware.begin()->first : "";
  return text + fmt::format("No peaks are known for {}; give them as --peak bfloat16=989T,memory=3.35T.",
                            !facts.has_device ? "another machine's CPU"
                            : name.empty()    ? "these devices"
                                              : printable(name));
}

std::string report_roofline(const RooflineFacts& facts, const Peaks& peaks, const Quality& quality,
                            const Output& output) {
  const Table table = roofline_table(facts, peaks);
  if (output.format == Format::csv) return to_csv(table);
  const std::string remarks = roofline_remarks(facts, peaks);
  if (output.format == Format::table)
    return (table.rows.empty() ? "" : top_rows_text(table, output) + '\n') +
           wrap(remarks, output.terminal.width) + '\n';
  JsonAnswer json(quality);
  json.put("mfu", mfu_of(facts, peaks));
  json.put("unmodelled_share", unmodelled_share(facts));
  json.put("message", remarks);
  json.put("peak_source", peaks.rates.empty() ? Cell() : Cell(peaks.source));
  const Columns<decltype(peaks.rates)::value_type> rates{
      {"type", [](auto& row) { return row.first; }}, {"per_second", [](auto& row) { return row.second; }}};
  json.put("peaks", rates.table(peaks.rates));
  json.put("rows", table);
  return std::move(json).finish();
}

}  // namespace opscope
