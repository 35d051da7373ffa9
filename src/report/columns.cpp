#include "report/columns.hpp"

namespace opscope {

void append_columns(Table& table, const Columns<std::vector<Cell>>& columns) {
  for (const auto& [field, get] : columns.all()) {
    table.fields.push_back(field);
    for (std::vector<Cell>& row : table.rows) row.push_back(get(row));
  }
}

Columns<Percentiles> percentile_columns() {
  return {{"min_ns", &Percentiles::min_ns},
          {"p50_ns", "median", Style::duration, Width::if_room, &Percentiles::p50_ns},
          {"p90_ns", &Percentiles::p90_ns},
          {"p99_ns", "p99", Style::duration, Width::if_room, &Percentiles::p99_ns},
          {"max_ns", &Percentiles::max_ns}};
}

std::optional<Percentiles> percentiles_of(const Durations& durations) {
  return durations.count() > 0 ? std::optional(durations.percentiles()) : std::nullopt;
}

Columns<FlopCount> flops_columns(bool is_titled) {
  const auto rate = [](const FlopCount& work) {
    const int64_t time_ns = work.device_ns > 0 ? work.device_ns : work.host_ns;
    return work.flops > 0 && time_ns > 0 ? Cell(work.flops * 1e9 / static_cast<double>(time_ns)) : Cell();
  };
  return {{"flops", [](const FlopCount& work) { return cell_if(work.flops > 0, work.flops); }},
          {"flops_per_second", title_if(is_titled, "FLOP/s"), Style::flops, Width::if_room, rate}};
}

}  // namespace opscope
