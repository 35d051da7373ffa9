// opscope/c/stages.h

#include "recorder/write/this_thread.hpp"

using namespace opscope;
using namespace opscope::recorder;

namespace {

using StageType = format::StageRecord::Type;

void record_stage(const format::StageRecord& stage, std::string_view name, std::string_view flag = {}) {
  if (!is_recorded(OPSCOPE_KIND_STAGE)) return;
  record_extra(format::Extra::stage, [&](ThreadWriter& writer, auto& out) {
    write(out, stage);
    write(out, writer.label(site_table(), OPSCOPE_KIND_STAGE, name));
    if (stage.type == StageType::point) write(out, writer.label(site_table(), OPSCOPE_KIND_STAGE, flag));
  });
}

}  // namespace

int64_t opscope_stage_point(const char* stage, size_t stage_length, const char* flag, size_t flag_length) {
  const int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
  record_stage({StageType::point, now_ns}, text_of(stage, stage_length), text_of(flag, flag_length));
  return now_ns;
}

void opscope_stage_cost(const char* stage, size_t length, int64_t cost_ns) {
  record_stage({StageType::cost, 0, cost_ns}, text_of(stage, length));
}

void opscope_launch_time(const char* op, size_t length, int64_t start_ns, int64_t end_ns) {
  int64_t cost_ns = 0;
  if (__builtin_sub_overflow(end_ns, start_ns, &cost_ns)) cost_ns = -1;
  record_stage({StageType::launch_time, start_ns, cost_ns}, text_of(op, length));
}

void opscope_launch_cost(const char* op, size_t length, int64_t cost_ns) {
  record_stage({StageType::launch_cost, 0, cost_ns}, text_of(op, length));
}

// It must hold for what was recorded before, even if the kind is off now.
void opscope_stage_reset() {
  with_writer(
      [](ThreadWriter&) {
        record_extra(format::Extra::stage,
                     [](ThreadWriter&, auto& out) { write(out, format::StageRecord{StageType::reset}); });
      },
      MayOpen::no);
}
