#include "report/predict/roofline_report.hpp"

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
  Table table{{{"name", "name", Style::name},
               {"shape", "shape", Style::name},
               {"element_type"},
               {"count", "count", Style::count},
               {"time_ns", "time", Style::duration},
               {"flops"},
               {"bytes"},
               {"flops_per_second", "FLOP/s", Style::flops},
               {"bytes_per_second", "memory", Style::bandwidth},
               {"bound", has_peaks ? "bound" : ""},
               {"share_of_peak", has_peaks ? "of peak" : "", Style::share}},
              {}};
  // Whole numbers stay exact in JSON.
  const auto amount = [](double value) {
    return value < 9e18 ? Cell(static_cast<int64_t>(std::llround(value))) : Cell(value);
  };
  for (const auto& [key, work] : facts.rows) {
    const std::optional<Roof> roof = roof_of(work, peaks);
    const double seconds = static_cast<double>(work.time_ns) / 1e9;
    table.rows.push_back({key.first, key.second, work.element_type, work.count, work.time_ns,
                          amount(work.flops), work.bytes > 0 ? amount(work.bytes) : Cell(),
                          work.flops / seconds, work.bytes > 0 ? Cell(work.bytes / seconds) : Cell(),
                          roof ? Cell(roof->is_compute_bound ? "compute" : "memory") : Cell(),
                          roof ? Cell(roof->share_of_peak) : Cell()});
  }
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
  Table rates{{{"type"}, {"per_second"}}, {}};
  for (const auto& [type, rate] : peaks.rates) rates.rows.push_back({type, rate});
  json.put("peaks", rates);
  json.put("rows", table);
  return std::move(json).finish();
}

}  // namespace opscope
