#include "import/native/windows/survey.hpp"

#include <algorithm>
#include <set>

#include "import/native/windows/segment_links.hpp"

namespace opscope {
namespace {

using format::Extra;
using format::ExtraRole;

constexpr auto kShortRow = ScopeId{0};
// Scopes that each end inside the next would make a chain as long as the recording.
constexpr int kMostEndedParents = 16;
constexpr uint32_t kMostTasksInRun = 1024;
constexpr size_t kMostUnanswered = 1 << 18;

// Ids of 32 bits wrap around. CUDA's are one higher, as 0 is none.
bool is_later_id(uint64_t id, uint64_t other) {
  return std::max(id, other) > uint64_t{1} << 32 ? id > other : static_cast<int32_t>(id - other) > 0;
}

// A longer pause ends a run of tasks, and so do four times as many ticks in all.
uint64_t most_pause_ticks(const format::DeviceRecord& device) {
  return (device.ticks_per_second != 0 ? device.ticks_per_second : 1'000'000'000) / 20;
}

}  // namespace

EventSurvey::EventSurvey(RecordingTables& tables, int64_t pid, uint64_t segment_events)
    : EventWalk(tables.builder, tables.sites, tables.clock, pid),
      devices_(tables.devices),
      segment_events_(segment_events) {
  map_.segments.emplace_back();
  builder_.pack_steps();
}

void EventSurvey::pass_gap() { follows_gap_ = true; }

bool EventSurvey::can_use_sketch(std::string_view start) {
  if (follows_each_launch_) return false;
  bool is_enough = true;
  format::for_each_record(start, [&](format::RecordType type, format::ByteReader in) {
    if (type != format::RecordType::sketch) return;
    for (in = format::sketches_of_runs(in); !in.empty();) {
      format::read_run_sketch(in, 0, sketch_);
      for (const format::TaskTally& tasks : sketch_.tasks) {
        const format::DeviceRecord* const device = devices_.device_of(tasks.opening);
        if (device != nullptr && tasks.last_ticks - tasks.first_ticks > 4 * most_pause_ticks(*device))
          is_enough = false;
        if (IdRanges::may_wrap(tasks.launches, tasks.count)) is_enough = false;
      }
      for (const format::LaunchTally& launches : sketch_.launches) {
        if (IdRanges::may_wrap(launches.ids, launches.count)) is_enough = false;
      }
    }
  });
  return is_enough;
}

std::array<uint32_t, 4> EventSurvey::take_run(const format::RunRecord& run, Columns& columns, bool racy) {
  const auto [writer, known] = take_up(run, racy);
  if (!columns.sketch) {
    uint64_t ticks = pass_over(columns, run.ticks, known);
    const size_t extra_bytes = columns.extras.rest().size();
    for (const char head : columns.tick_heads.raw(run.count - known)) {
      if (columns.codes.empty()) break;
      ticks += elapsed_ticks(head, columns.tick_tails);
      take_event(*this, writer, columns.codes.number(), ticks, columns);
    }
    end_run(ticks);
    weigh_extras(run.count - known, extra_bytes - columns.extras.rest().size());
    return {};
  }
  format::read_run_sketch(*columns.sketch, run.ticks, sketch_);
  if (known == 0) {
    take_sketch(writer, run.ticks);
    weigh_extras(run.count, std::min<size_t>(sketch_.column_bytes.back(), 2 * format::kChunkBytes));
  }
  return sketch_.column_bytes;
}

// Counters and arguments become rows of their own, which take several times their bytes.
void EventSurvey::weigh_extras(uint32_t events, size_t bytes) {
  constexpr size_t kBytesAnEvent = 8;
  weight_ += std::max<size_t>(bytes / kBytesAnEvent, events) - events;
}

void EventSurvey::take_sketch(Writer& writer, uint64_t ticks) {
  for (Columns kept{.extras = format::ByteReader(sketch_.kept)}; !kept.extras.empty();) {
    const uint64_t code = kept.extras.number();
    ticks += kept.extras.number();
    take_event(*this, writer, code, ticks, kept);
  }
  end_run(sketch_.end_ticks);
  // A damaged count must not make a reader reserve the earth.
  const auto at_most = [](uint64_t& count) { count = std::min<uint64_t>(count, format::Chunk::kWords); };
  at_most(sketch_.host_events);
  events_ += sketch_.host_events;
  first_ticks_ = std::min(first_ticks_, sketch_.first_ticks);
  last_ticks_ = std::max(last_ticks_, sketch_.last_ticks);
  for (format::LaunchTally& launches : sketch_.launches) {
    at_most(launches.count);
    add_launches(launches);
  }
  for (format::TaskTally& tasks : sketch_.tasks) {
    at_most(tasks.count);
    add_tasks(tasks);
  }
}

void EventSurvey::decode(std::string_view payload, const BlockPlace& place) {
  map_.segments.back().blocks.push_back({place, follows_gap_, place.source ? "" : std::string(payload)});
  if (std::exchange(follows_gap_, false)) EventWalk::pass_gap();
  ++blocks_;
  const auto is_full = [this] { return events_ + weight_ - weight_before_ >= segment_events_; };
  Columns columns = take_columns(payload);
  if (columns.usage && place.first_run == 0) note_usage(columns.usage->number());
  const auto take = [&](const format::RunRecord& run) { return take_run(run, columns, place.is_racy); };
  walk(columns, place, take, [&](const BlockPlace& rest) {
    if (!rest.source || !is_full()) return;
    map_.segments.back().blocks.back().place.end_run = rest.first_run;
    end_segment();
    map_.segments.back().blocks.push_back({rest});
  });
  if (is_full()) end_segment();
}

void EventSurvey::note_data(uint32_t writer, const format::DataPiece& piece) {
  events_ += piece.offset + piece.bytes.size() == piece.total_bytes ? 1 : 0;
  const auto segment = static_cast<uint32_t>(map_.segments.size() - 1);
  uint32_t& begin = data_begins_.try_emplace(writer, segment).first->second;
  if (piece.offset == 0) begin = segment;
  std::vector<uint32_t>& rest = map_.segments[begin].data_segments;
  if (begin != segment && (rest.empty() || rest.back() != segment)) rest.push_back(segment);
}

void EventSurvey::note_usage(uint64_t ticks) {
  SurveyMap::Segment& segment = map_.segments.back();
  segment.first_usage_ticks = std::min(segment.first_usage_ticks, ticks);
  segment.last_usage_ticks = std::max(segment.last_usage_ticks, ticks);
  ++weight_;
}

ScopeId EventSurvey::open_row(Writer& /*writer*/, format::OpenScope scope) {
  ++events_;
  cover(scope.begin_ticks);
  return kShortRow;
}

void EventSurvey::close_row(ScopeId row, uint64_t ticks) {
  cover(ticks);
  if (row != kShortRow) map_.long_scopes[index_of(row) - 1].end_ticks = ticks;
}

void EventSurvey::discard_row(ScopeId row) {
  --events_;
  ++weight_;
  if (row != kShortRow) map_.long_scopes[index_of(row) - 1].is_discarded = true;
}

void EventSurvey::note(const Writer& writer, Extra type, std::string_view bytes) {
  if (writer.open.empty() || writer.open.back().row == ScopeId::none) return;
  const auto segment = static_cast<uint32_t>(map_.segments.size() - 1);
  const Frame& frame = writer.open.back();
  if (frame.row != kShortRow) {
    map_.long_scopes[index_of(frame.row) - 1].notes.push_back({segment, type, std::string(bytes)});
    return;
  }
  std::vector<Said>& by_depth = said_[writer.id];
  by_depth.resize(std::max(by_depth.size(), writer.open.size()));
  Said& said = by_depth[writer.open.size() - 1];
  if (said.scope.begin_ticks != frame.scope.begin_ticks || said.scope.site != frame.scope.site)
    said.count = 0;
  said.scope = frame.scope;
  if (said.count == said.notes.size()) said.notes.emplace_back();
  SurveyMap::LongScope::Note& spare = said.notes[said.count++];
  spare.segment = segment;
  spare.type = type;
  spare.bytes = bytes;
}

std::vector<SurveyMap::LongScope::Note> EventSurvey::notes_of(uint32_t writer, format::OpenScope scope) {
  for (const Said& said : said_[writer]) {
    if (said.scope.begin_ticks == scope.begin_ticks && said.scope.site == scope.site)
      return {said.notes.begin(), said.notes.begin() + static_cast<ptrdiff_t>(said.count)};
  }
  return {};
}

void EventSurvey::end_out_of_order(Writer& writer, size_t level, uint64_t ticks) {
  const Frame ended = writer.open[level];
  if (Frame& inside = writer.open[level + 1]; inside.row == kShortRow && ended.row != ScopeId::none) {
    ended_parents_.push_back({ended, ticks, notes_of(writer.id, ended.scope)});
    Frame* outermost = &inside;
    for (int turn = 0; turn < kMostEndedParents && outermost->ended_parent != 0; ++turn)
      outermost = &ended_parents_[outermost->ended_parent - 1].frame;
    if (outermost->ended_parent == 0) outermost->ended_parent = static_cast<uint32_t>(ended_parents_.size());
  }
  if (std::vector<Said>& by_depth = said_[writer.id]; level < by_depth.size())
    by_depth.erase(by_depth.begin() + static_cast<ptrdiff_t>(level));
}

ScopeId EventSurvey::make_long(const Frame& frame, std::vector<SurveyMap::LongScope::Note> notes,
                               ScopeId around) {
  const auto add = [&](SurveyMap::LongScope scope) {
    scope.segment = static_cast<uint32_t>(map_.segments.size() - 2);  // the next has been added
    scope.parent = around;
    map_.long_scopes.push_back(std::move(scope));
    return around = static_cast<ScopeId>(map_.long_scopes.size());
  };
  std::vector<EndedParent*> parents;
  for (uint32_t next = frame.ended_parent; next != 0 && std::ssize(parents) < kMostEndedParents;
       next = parents.back()->frame.ended_parent) {
    EndedParent& parent = ended_parents_[next - 1];
    if (parent.frame.row != kShortRow) {
      around = parent.frame.row;
      break;
    }
    parents.push_back(&parent);
  }
  for (; !parents.empty(); parents.pop_back()) {
    EndedParent& parent = *parents.back();
    add({.scope = parent.frame.scope, .end_ticks = parent.end_ticks, .notes = std::move(parent.notes)});
  }
  return add({.scope = frame.scope, .notes = std::move(notes)});
}

void EventSurvey::follow_launch(const format::LaunchRecord& launch, uint64_t ticks) {
  first_launches_.try_emplace(launch.backend, launch.id);
  if (unanswered_ticks_.size() < kMostUnanswered) unanswered_ticks_[{launch.backend, launch.id}] = ticks;
}

void EventSurvey::follow_task(const format::TaskRecord& task, uint32_t backend, bool is_timed) {
  unanswered_ticks_.erase({backend, task.launch});
  if (!is_timed || task.launch == 0) return;
  const auto first = first_launches_.find(backend);
  if (first != first_launches_.end() && !is_later_id(first->second, task.launch)) return;
  uint64_t& until_ticks = orphans_until_ticks_[task.opening];
  until_ticks = std::max(until_ticks, task.end_ticks);
}

void EventSurvey::take_launch(const Writer& /*writer*/, const format::LaunchRecord& launch, uint64_t ticks) {
  add_launches({launch.backend, 1, {launch.id, launch.id, launch.id}});
  if (follows_each_launch_) follow_launch(launch, ticks);
  cover(ticks);
}

void EventSurvey::take_task(const format::SplitTask& split) {
  format::TaskRecord task{
      .start_ticks = split.start_ticks, .end_ticks = split.end_ticks, .launch = split.launch};
  format::ByteReader form(split.form);
  format::read_task_form(form, task);
  if (const format::DeviceRecord* const device = devices_.device_of(task.opening)) {
    if (follows_each_launch_) follow_task(task, device->backend, task.is_timed());
    if (!task.is_timed()) return builder_.quality().skip("untimed-task");
  }
  format::TaskTally one{task.opening, 1, task.start_ticks, task.end_ticks};
  if (task.launch != 0) one.launches.add(task.launch);
  add_tasks(one);
}

void EventSurvey::add_tasks(const format::TaskTally& tasks) {
  const format::DeviceRecord* const device = devices_.device_of(tasks.opening);
  if (device == nullptr) return builder_.quality().skip("device-lost", tasks.count);
  events_ += tasks.count;
  weight_ += (kTaskWeight - 1) * tasks.count;
  has_tasks_ = true;
  std::vector<SurveyMap::TaskRun>& runs = map_.segments.back().tasks;
  const uint64_t most_ticks = most_pause_ticks(*device);
  auto run = std::find_if(runs.rbegin(), runs.rend(),
                          [&](const auto& known) { return known.opening == tasks.opening; });
  if (run == runs.rend() || run->count >= kMostTasksInRun ||
      tasks.first_ticks > run->last_ticks + most_ticks ||
      tasks.first_ticks > run->first_ticks + 4 * most_ticks) {
    runs.push_back({tasks.opening, device->backend});
    run = runs.rbegin();
  }
  run->count += tasks.count;
  run->first_ticks = std::min(run->first_ticks, tasks.first_ticks);
  run->last_ticks = std::max(run->last_ticks, tasks.last_ticks);
  if (tasks.launches.empty()) return;
  run->launches.add(tasks.launches);
  uint64_t& answered = last_answered_[device->backend];
  for (const uint64_t id : {tasks.launches.most, tasks.launches.last}) {
    if (answered == 0 || is_later_id(id, answered)) answered = id;
  }
}

void EventSurvey::add_launches(const format::LaunchTally& launches) {
  map_.segments.back().launches[launches.backend].add(launches.ids);
  weight_ += launches.count;
}

void EventSurvey::take_extra(Writer& writer, Extra type, std::string_view bytes, uint64_t ticks) {
  const format::ByteReader in(bytes);
  switch (format::role_of(type)) {
    case ExtraRole::of_scope:
      return note(writer, type, bytes);
    case ExtraRole::of_span:
      spans_.add(type, in, ticks);
      ++weight_;
      return cover(ticks);
    case ExtraRole::data:
      note_data(writer.id, format::read_data_piece(in));
      return cover(ticks);
    case ExtraRole::point:
      ++events_;
      return cover(ticks);
    case ExtraRole::usage:
      return note_usage(ticks);
    case ExtraRole::of_device:
      return devices_.add(type, in, {writer.id, writer.thread, ScopeId::none, clock_(ticks)});
    case ExtraRole::cancel:  // it changes no count
    case ExtraRole::clock:   // the walk has taken these
    case ExtraRole::inner_end:
    case ExtraRole::launch:
    case ExtraRole::task:
    case ExtraRole::unknown:
      return;
  }
}

void EventSurvey::end_segment() {
  spans_.end_segment([&](const SpanTables::Events& events) {
    ++events_;
    cover(events.span.begin_ticks);
  });
  map_.segments.back().events = events_ + weight_ - std::exchange(weight_before_, events_ + weight_);
  map_.segments.back().first_ticks = std::exchange(first_ticks_, UINT64_MAX);
  map_.segments.back().last_ticks = std::exchange(last_ticks_, 0);
  SurveyMap::Segment& next = map_.segments.emplace_back();
  for (auto& [id, writer] : writers_) {
    ScopeId around = ScopeId::none;
    for (Frame& frame : writer.open) {
      if (frame.row == kShortRow) frame.row = make_long(frame, notes_of(id, frame.scope), around);
      frame.ended_parent = 0;
      if (frame.row != ScopeId::none) around = frame.row;
    }
    // A thread with nothing open starts afresh with its next chunk. The pool may repeat the last that it
    // wrote.
    auto& [sequence, block] = sequences_[id];
    if (std::exchange(sequence, writer.sequence) != writer.sequence || block == 0) block = blocks_;
    if (!writer.open.empty() || !writer.sealed || blocks_ <= block + 1) next.writers.push_back(writer);
  }
  said_.clear();
  ended_parents_.clear();
}

void EventSurvey::finish() {
  if (follows_gap_) EventWalk::pass_gap();
  end_segment();
  EventWalk::finish();
}

bool EventSurvey::has_open_scope(uint64_t from_ticks, uint64_t until_ticks) const {
  return spans_.has_open_scope(from_ticks, until_ticks) ||
         std::ranges::any_of(writers_, [&](const auto& entry) {
           return std::ranges::any_of(entry.second.open, [&](const Frame& frame) {
             return frame.scope.begin_ticks >= from_ticks && frame.scope.begin_ticks <= until_ticks;
           });
         });
}

bool EventSurvey::awaits_tasks(uint64_t until_ticks) const {
  return std::ranges::any_of(unanswered_ticks_,
                             [&](const auto& entry) { return entry.second <= until_ticks; });
}

uint64_t EventSurvey::open_scopes() const {
  return std::ranges::count_if(map_.long_scopes, [](const SurveyMap::LongScope& scope) {
    return !scope.end_ticks && !scope.is_discarded;
  });
}

uint64_t EventSurvey::first_awaiting_ticks() const {
  uint64_t first_ticks = UINT64_MAX;
  std::set<uint32_t> settled;
  for (size_t at = map_.segments.size(); at-- > 0;) {
    const SurveyMap::Segment& segment = map_.segments[at];
    for (const auto& [backend, ids] : segment.launches) {
      const auto answered = last_answered_.find(backend);
      if (answered != last_answered_.end() && !is_later_id(ids.last(), answered->second))
        settled.insert(backend);
      if (!settled.contains(backend))
        first_ticks =
            std::min(first_ticks, at + 1 == map_.segments.size() ? first_ticks_ : segment.first_ticks);
    }
  }
  return first_ticks;
}

int64_t EventSurvey::orphans_until_ns() const {
  int64_t until_ns = -kTimeLimitNs;
  for (const auto& [opening, ticks] : orphans_until_ticks_)
    until_ns = std::max(until_ns, devices_.host_time_ns(opening, ticks));
  return until_ns;
}

void EventSurvey::time_segments() {
  const auto widen = [](Interval& range, Interval more) {
    range = {std::min(range.start_ns, more.start_ns), std::max(range.end_ns, more.end_ns)};
  };
  for (SurveyMap::Segment& segment : map_.segments) {
    if (segment.first_ticks <= segment.last_ticks)
      segment.time = {clock_(segment.first_ticks), clock_(segment.last_ticks)};
    segment.scopes_until_ns = segment.time.end_ns;
    widen(extent_, segment.time);
    for (SurveyMap::TaskRun& run : segment.tasks) {
      run.time = {devices_.host_time_ns(run.opening, run.first_ticks),
                  devices_.host_time_ns(run.opening, run.last_ticks)};
      widen(extent_, run.time);
    }
  }
  // A reading of usage does not lengthen the recording, and its row is moved inside it.
  const auto inside = [&](uint64_t ticks) {
    return std::clamp(clock_(ticks), extent_.start_ns, extent_.end_ns);
  };
  for (SurveyMap::Segment& segment : map_.segments) {
    if (segment.first_usage_ticks > segment.last_usage_ticks || extent_.start_ns > extent_.end_ns) continue;
    widen(segment.time, {inside(segment.first_usage_ticks), inside(segment.last_usage_ticks)});
    segment.scopes_until_ns = segment.time.end_ns;
  }
  for (const SurveyMap::LongScope& scope : map_.long_scopes) {
    int64_t& until_ns = map_.segments[scope.segment].scopes_until_ns;
    if (!scope.is_discarded)
      until_ns = std::max(until_ns, scope.end_ticks ? clock_(*scope.end_ticks) : kTimeLimitNs);
  }
}

SurveyMap EventSurvey::conclude() {
  time_segments();
  link_segments(map_.segments);
  return std::move(map_);
}

}  // namespace opscope
