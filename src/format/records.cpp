#include "format/records.hpp"

namespace opscope::format {

Span read_span(ByteReader& in) {
  return {in.number(), read_small(in), read_small(in), in.signed_number(), in.signed_number(), in.number()};
}

StageRecord read_stage(ByteReader& in) {
  return {static_cast<StageRecord::Type>(in.number()), in.signed_number(), in.signed_number()};
}

void append_record(std::string& payload, RecordType type, std::string_view bytes) {
  ByteWriter(payload).number(static_cast<uint64_t>(type)).text(bytes);
}

void append_sites(std::string& payload, SiteId first, std::string_view sites) {
  append_filled(payload, RecordType::sites, [&](auto& out) { out.number(first).raw(sites); });
}

void append_record(std::string& payload, const ProcessRecord& process) {
  append_filled(payload, RecordType::process, [&](auto& out) {
    out.number(process.lineage.size());
    for (const auto& [pid, start_ticks] : process.lineage) out.signed_number(pid).number(start_ticks);
    out.text(process.host).text(process.command).text(process.job_id).text(process.pool_path);
    const ClockPair& clock = process.first_clock;
    out.text(process.clock_name)
        .number(clock.ticks)
        .signed_number(clock.monotonic_ns)
        .signed_number(clock.realtime_ns)
        .signed_number(process.world_size);
  });
}

ProcessRecord read_process(ByteReader in) {
  ProcessRecord process;
  read_list(in, [&] { process.lineage.push_back({in.signed_number(), in.number()}); });
  for (std::string* text :
       {&process.host, &process.command, &process.job_id, &process.pool_path, &process.clock_name}) {
    *text = in.text();
  }
  process.first_clock = {in.number(), in.signed_number(), in.signed_number()};
  process.world_size = static_cast<int32_t>(in.signed_number());
  return process;
}

void append_record(std::string& payload, const RunRecord& run) {
  append_filled(payload, RecordType::run, [&](auto& out) {
    out.number(run.writer).number(run.sequence).number(run.flags).number(run.first).number(run.count);
    out.signed_number(run.tid)
        .text(run.thread_name)
        .number(run.ticks)
        .number(run.depth)
        .number(run.open.size());
    for (const OpenScope& scope : run.open) out.number(scope.site).number(run.ticks - scope.begin_ticks);
  });
}

RunRecord read_run(ByteReader in) {
  RunRecord run{read_small(in),     read_small(in),         read_small(in), read_small(in), read_small(in),
                in.signed_number(), std::string(in.text()), in.number(),    read_small(in), {}};
  read_list(in, [&] { run.open.push_back({read_small(in), run.ticks - in.number()}); });
  return run;
}

void append_record(std::string& payload, const StateRecord& state) {
  append_filled(payload, RecordType::state, [&](auto& out) {
    out.number(state.dropped.size());
    for (const uint64_t count : state.dropped) out.number(count);
    out.number(state.shortened).number(static_cast<uint64_t>(state.rank_source)).signed_number(state.rank);
    out.number(state.complete_ticks).number(state.open_spans.size());
    for (const Span& span : state.open_spans) write(out, span);
    out.number(state.groups.size());
    for (const GroupState& group : state.groups) {
      out.text(group.group).text(group.name).signed_number(group.size).number(group.on_device ? 1 : 0);
      out.signed_number(group.entered).signed_number(group.left).number(group.entered_ticks);
    }
  });
}

StateRecord read_state(ByteReader in) {
  StateRecord state;
  size_t cause = 0;
  read_list(in, [&] { state.dropped[std::min(cause++, kDropCauses - 1)] += in.number(); });
  state.shortened = in.number();
  state.rank_source = static_cast<RankSource>(in.number());
  state.rank = static_cast<int32_t>(in.signed_number());
  state.complete_ticks = in.number();
  read_list(in, [&] { state.open_spans.push_back(read_span(in)); });
  read_list(in, [&] {
    state.groups.push_back({std::string(in.text()), std::string(in.text()),
                            static_cast<int32_t>(in.signed_number()), in.number() != 0, in.signed_number(),
                            in.signed_number(), in.number()});
  });
  return state;
}

// Each row is its difference from the row before, so that a steady loop compresses to little but its
// durations.
void append_step_rows(std::string& payload, std::span<const StepEnd> steps, uint64_t thinned_to) {
  append_filled(payload, RecordType::step_rows, [&](auto& out) {
    const auto change = [&](uint64_t value, uint64_t before) {
      out.signed_number(static_cast<int64_t>(value - before));
    };
    out.number(thinned_to).number(steps.size());
    StepEnd last;
    for (const StepEnd& step : steps) {
      out.number(step.span.flags).number(step.span.site).signed_number(step.span.tid);
      change(step.span.id, last.span.id);
      change(static_cast<uint64_t>(step.span.index), static_cast<uint64_t>(last.span.index));
      change(step.span.begin_ticks, last.end_ticks);
      out.number(step.end_ticks - step.span.begin_ticks);
      last = step;
    }
  });
}

uint64_t read_step_rows(ByteReader in, std::vector<StepEnd>& steps) {
  const auto changed = [&](uint64_t before) { return before + static_cast<uint64_t>(in.signed_number()); };
  const uint64_t thinned_to = in.number();
  StepEnd step;
  read_list(in, [&] {
    step.span.flags = read_small(in);
    step.span.site = read_small(in);
    step.span.tid = in.signed_number();
    step.span.id = changed(step.span.id);
    step.span.index = static_cast<int64_t>(changed(static_cast<uint64_t>(step.span.index)));
    step.span.begin_ticks = changed(step.end_ticks);
    step.end_ticks = step.span.begin_ticks + in.number();
    steps.push_back(step);
  });
  return thinned_to;
}

void append_record(std::string& payload, const EndRecord& end) {
  append_filled(payload, RecordType::end,
                [&](auto& out) { out.number(static_cast<uint64_t>(end.how)).signed_number(end.code); });
}

EndRecord read_end(ByteReader in) {
  return {static_cast<EndRecord::How>(in.number()), static_cast<int32_t>(in.signed_number())};
}

}  // namespace opscope::format
