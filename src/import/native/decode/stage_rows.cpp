#include "import/native/decode/stage_rows.hpp"

namespace opscope {

void add_stage_row(TablesBuilder& builder, SiteNames& sites, const TickConverter& clock,
                   format::ByteReader in, ThreadId thread, int64_t time_ns) {
  using Type = format::StageRecord::Type;
  static_assert(index_of(Type::reset) == index_of(StageRow::Type::reset));
  const format::StageRecord record = format::read_stage(in);
  if (record.type > Type::reset) return;
  if (record.cost_ns < 0 || record.cost_ns >= kTimeLimitNs) return builder.quality().skip("bad-time");
  StageRow row{.time_ns = time_ns,
               .type = static_cast<StageRow::Type>(record.type),
               .thread = thread,
               .cost_ns = record.cost_ns};
  if (record.type != Type::reset) row.name = sites.resolve(format::read_label(in)).name;
  if (record.type == Type::point) row.flag = sites.resolve(format::read_label(in)).name;
  const bool is_timed = record.type == Type::point || record.type == Type::launch_time;
  row.start_ns = is_timed ? clock.from_monotonic(record.start_ns) : time_ns;
  builder.tables().stages.push_back(row);
}

}  // namespace opscope
