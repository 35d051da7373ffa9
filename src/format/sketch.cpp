#include "format/sketch.hpp"

#include <utility>

namespace opscope::format {
namespace {

constexpr size_t kMostSketchBytes = 64 << 10;
constexpr size_t kLeastSketchedBytes = 2 << 10;

std::string_view bytes_after(const uint64_t* word) {
  return {reinterpret_cast<const char*>(word + 1), word::extra_bytes(*word)};
}

template <typename Tally, typename Key>
Tally& tally_of(std::vector<Tally>& tallies, Key Tally::*key, Key value) {
  const auto found = std::ranges::find(tallies, value, key);
  return found != tallies.end() ? *found : tallies.emplace_back(Tally{value});
}

// Differences wrap around, so an empty range comes back as it was.
void write_ids(ByteWriter<std::string>& out, const LaunchIds& ids) {
  out.number(ids.least + 1).number(ids.most - ids.least).number(ids.most - ids.last);
}

LaunchIds read_ids(ByteReader& in) {
  LaunchIds ids{in.number() - 1};
  ids.most = ids.least + in.number();
  ids.last = ids.most - in.number();
  return ids;
}

}  // namespace

void read_run_sketch(ByteReader& runs, uint64_t run_ticks, RunSketch& sketch) {
  ByteReader in(runs.text());
  for (uint32_t& bytes : sketch.column_bytes) bytes = read_small(in);
  sketch.end_ticks = run_ticks + in.number();
  sketch.host_events = in.number();
  const bool has_times = in.number() != 0;
  sketch.first_ticks = has_times ? run_ticks + in.number() : UINT64_MAX;
  sketch.last_ticks = has_times ? sketch.end_ticks - in.number() : 0;
  sketch.launches.clear();
  read_list(in, [&] { sketch.launches.push_back({read_small(in), in.number(), read_ids(in)}); });
  sketch.tasks.clear();
  read_list(in, [&] {
    TaskTally& tally = sketch.tasks.emplace_back(TaskTally{read_small(in), in.number(), in.number()});
    tally.last_ticks = tally.first_ticks + in.number();
    tally.launches = read_ids(in);
  });
  sketch.kept = in.text();
}

uint64_t sketched_bytes(std::string_view head) {
  ByteReader in(head);
  if (in.number() != static_cast<uint64_t>(RecordType::sketch)) return 0;
  const uint64_t own_bytes = read_small(in);
  const size_t header_bytes = head.size() - in.rest().size();
  return header_bytes + own_bytes + read_small(in);
}

SketchMaker::Fate SketchMaker::take_task(ByteReader in) {
  TaskRecord task;
  read_task(in, task);
  if (!task.is_timed()) return Fate::kept;
  TaskTally& tally = tally_of(tasks_, &TaskTally::opening, task.opening);
  ++tally.count;
  tally.first_ticks = std::min(tally.first_ticks, task.start_ticks);
  tally.last_ticks = std::max(tally.last_ticks, task.end_ticks);
  if (task.launch != 0) tally.launches.add(task.launch);
  return Fate::left_out;
}

SketchMaker::Fate SketchMaker::take_extra(const uint64_t* word) {
  switch (role_of(word::extra_type(*word))) {
    case ExtraRole::task:
      return take_task(ByteReader(bytes_after(word)));
    case ExtraRole::launch: {
      LaunchRecord launch;
      read_launch(ByteReader(bytes_after(word)), launch);
      LaunchTally& tally = tally_of(launches_, &LaunchTally::backend, launch.backend);
      ++tally.count;
      tally.ids.add(launch.id);
      return Fate::covered;
    }
    case ExtraRole::point:
      return Fate::counted;
    case ExtraRole::of_scope:
      return Fate::with_its_scope;
    case ExtraRole::clock:
    case ExtraRole::cancel:
      return Fate::left_out;
    case ExtraRole::inner_end:
    case ExtraRole::of_span:
    case ExtraRole::of_device:
    case ExtraRole::data:
    case ExtraRole::usage:
    case ExtraRole::unknown:
      break;
  }
  return Fate::kept;
}

void SketchMaker::end_run(Run run, uint64_t from_ticks, uint64_t end_ticks,
                          std::array<uint32_t, 4> column_bytes) {
  run_.clear();
  ByteWriter out(run_);
  for (const uint32_t bytes : column_bytes) out.number(bytes);
  const bool has_times = run.first_ticks_ <= run.last_ticks_;
  out.number(end_ticks - from_ticks).number(run.events_).number(has_times ? 1 : 0);
  if (has_times) out.number(run.first_ticks_ - from_ticks).number(end_ticks - run.last_ticks_);
  out.number(launches_.size());
  for (const LaunchTally& tally : launches_)
    write_ids(out.number(tally.backend).number(tally.count), tally.ids);
  out.number(tasks_.size());
  for (const TaskTally& tally : tasks_) {
    out.number(tally.opening).number(tally.count).number(tally.first_ticks);
    write_ids(out.number(tally.last_ticks - tally.first_ticks), tally.launches);
  }
  launches_.clear();
  tasks_.clear();
  if (runs_.size() > kMostSketchBytes) return;

  std::string events;
  ByteWriter kept(events);
  for (const auto& [word, ticks] : std::span(kept_.get(), run.next_)) {
    const uint64_t tag = word::tag(*word);
    const bool is_extra = tag != word::kBegin && tag != word::kEnd;
    kept.number(is_extra ? kExtraCode : tag == word::kEnd ? kEndCode : kFirstBeginCode + word::site(*word));
    kept.number(ticks - std::exchange(from_ticks, ticks));
    if (is_extra) kept.raw(bytes_of(word::extra_type(*word))).text(bytes_after(word));
  }
  out.text(events);
  ByteWriter(runs_).text(run_);
}

void SketchMaker::append_to(std::string& payload, size_t records_bytes, size_t column_bytes) const {
  if (column_bytes < kLeastSketchedBytes || runs_.size() > std::min(kMostSketchBytes, column_bytes / 8))
    return;
  append_filled(payload, RecordType::sketch, [&](auto& out) { out.number(records_bytes).raw(runs_); });
}

}  // namespace opscope::format
