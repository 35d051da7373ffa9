#include "import/native/decode/recording_state.hpp"

#include <fmt/format.h>

#include <cstring>

#include "base/secrets.hpp"

namespace opscope {
namespace {

using How = format::EndRecord::How;

// Only a look at the heartbeat a little later could tell more; `status` takes one.
Process::State state_of(const std::optional<format::EndRecord>& end, bool is_alive) {
  using State = Process::State;
  if (!end) return is_alive ? State::running : State::silent;
  constexpr State kStates[] = {State::finished, State::vanished, State::exited, State::signalled,
                               State::copied};
  return index_of(end->how) < std::size(kStates) ? kStates[index_of(end->how)] : State::vanished;
}

uint64_t complete_ticks(const RecordingFiles& files, const EventWalk& walk) {
  return std::max(walk.state().complete_ticks, files.beat ? files.beat->complete_ticks : 0);
}

}  // namespace

ProcessId describe_process(const RecordingFiles& files, const EventWalk& walk, RecordingTables& tables) {
  TablesBuilder& builder = tables.builder;
  TickConverter& clock = tables.clock;
  Tables& rows = builder.tables();
  const ProcessId id = builder.process(files.pid());
  Process& process = rows.processes[id];
  // Earlier releases stored the whole command.
  process.name = builder.intern(shown_command(files.process.command));
  process.host = builder.intern(files.process.host);
  process.state = state_of(walk.end(), files.alive);
  process.code = walk.end() ? walk.end()->code : 0;
  process.paused = files.beat && files.beat->paused != 0;
  process.first_ns = clock(files.process.first_clock.ticks);
  const uint64_t known_ticks = complete_ticks(files, walk);
  process.last_ns =
      files.alive && !walk.end() ? clock_ns(CLOCK_REALTIME) : std::max(process.first_ns, clock(known_ticks));
  if (known_ticks != 0 || files.alive) builder.known_until(process.last_ns);
  rows.world_size = std::max(files.process.world_size, 0);
  for (const format::GroupState& group : walk.state().groups) {
    rows.groups.push_back({id, builder.intern(group.group), builder.intern(group.name), group.size,
                           group.on_device, group.entered, group.left, clock(group.entered_ticks)});
    rows.world_size = std::max(rows.world_size, group.size);
  }
  return id;
}

void report_drops(const RecordingFiles& files, const format::StateRecord& state, Quality& quality) {
  for (size_t cause = 0; cause < format::kDropCauses; ++cause) {
    quality.drop(cause < std::size(format::kDropCauseNames) ? format::kDropCauseNames[cause] : "other",
                 state.dropped[cause]);
  }
  if (state.dropped[index_of(format::DropCause::lost_pool)] > 0) {
    quality.mark_incomplete(
        fmt::format("{}: its pool was cut short, so its newest events may be missing", files.path.string()));
  }
  if (state.shortened > 0) {
    quality.note(fmt::format("{}: the names or arguments of {} events were too long to keep whole",
                             files.path.string(), state.shortened));
  }
}

void report_pending_launches(const RecordingFiles& files, RecordingTables& tables, std::string_view how_many,
                             int64_t first_ns) {
  if (files.alive) return;
  tables.builder.quality().mark_incomplete(fmt::format(
      "process {} ended before the tasks of {} launches were reported; its device data is complete for its "
      "first {:.3f} s",
      files.pid(), how_many,
      static_cast<double>(first_ns - tables.clock(files.process.first_clock.ticks)) / 1e9));
}

void report_missing_end(const RecordingFiles& files, const EventWalk& walk, RecordingTables& tables) {
  const uint64_t first_ticks = files.blocks.empty() ? 0 : files.blocks.front().header.contents.clock.ticks;
  const uint64_t last_ticks = std::max(complete_ticks(files, walk), first_ticks);
  if (files.has_lost_pool) tables.builder.quality().drop("lost-pool");
  tables.builder.quality().mark_incomplete(fmt::format(
      "{}: it has no end, and no pool is in reach; it is complete for its first {:.3f} s",
      files.path.string(), static_cast<double>(tables.clock(last_ticks) - tables.clock(first_ticks)) / 1e9));
}

std::string describe_default_cap(const RecordingFiles& files) {
  const auto cap = files.options.find("max_size");
  return fmt::format(
      "the trace met the default cap of {}, so it has its first and newest events, and only the times of the "
      "steps between; --max-size sets another",
      cap != files.options.end() ? cap->second : "its directory");
}

std::string name_process(const RecordingFiles& files) {
  return fmt::format("process {} on {}", files.pid(), files.process.host);
}

std::string describe_unclean_end(const format::EndRecord& end) {
  if (end.how == How::signalled)
    return fmt::format("was killed by signal {} ({})", end.code, strsignal(end.code));
  if (end.how == How::exited)
    return fmt::format("exited with status {} without running its exit handlers", end.code);
  if (end.how == How::snapshot) return "was running when this snapshot was taken";
  return "ended without stopping its recording (a kill, a crash, _exit or exec)";
}

}  // namespace opscope
