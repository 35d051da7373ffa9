#include "import/native/decode/gap_rows.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "model/device_gaps.hpp"
#include "model/rank_steps.hpp"

namespace opscope {

void GapRows::define(format::ByteReader in) {
  const format::GapRecord gap = format::read_gap(in);
  const auto [known, is_new] = gaps_.try_emplace(gap.begin_ns, gap);
  if (!is_new && known->second.end_ns == 0) known->second.end_ns = gap.end_ns;
}

void GapRows::finish(RecordingTables& tables, ProcessId process) const {
  if (gaps_.empty()) return;
  Tables& rows = tables.builder.tables();
  const Process& life = rows.processes[process];
  int64_t last_ns = life.last_ns;
  for (const StepRow& step : all_steps(rows)) last_ns = std::max(last_ns, step.end_ns);
  struct Sum {
    double seconds = 0;
    size_t count = 0;
  };
  std::map<std::string_view, Sum> by_cause;
  for (const auto& [begin_ns, gap] : gaps_) {
    const int64_t start_ns = std::max(tables.clock.from_monotonic(begin_ns), life.first_ns);
    const int64_t end_ns = gap.end_ns != 0 ? tables.clock.from_monotonic(gap.end_ns) : last_ns;
    if (end_ns <= start_ns) continue;
    rows.device_gaps.push_back({process, start_ns, end_ns, gap.cause == format::kLightCause});
    if (rows.device_gaps.back().is_light) continue;
    by_cause[gap.cause].seconds += static_cast<double>(end_ns - start_ns) / 1e9;
    ++by_cause[gap.cause].count;
  }
  for (const auto& [cause, sum] : by_cause) {
    tables.builder.quality().note(
        fmt::format("process {}: device tasks were not recorded while {} ({:.3f} s{}); the steps of that "
                    "time have no parts",
                    life.pid, to_valid_utf8(cause), sum.seconds,
                    sum.count > 1 ? fmt::format(" in {} gaps", sum.count) : ""));
  }
  mark_steps_in_gaps(rows);
}

}  // namespace opscope
