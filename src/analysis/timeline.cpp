#include "analysis/timeline.hpp"

#include "analysis/lanes.hpp"
#include "base/text.hpp"
#include "model/scans.hpp"
#include "model/task_class.hpp"

namespace opscope {
namespace {

// A parent is no shorter than its child, so what is kept still nests.
template <typename Item, typename Length>
void keep_longest(std::vector<Item>& items, Length length) {
  if (items.size() <= TimelineView::kMostBoxes) return;
  std::ranges::stable_sort(items, std::greater(), length);
  items.resize(TimelineView::kMostBoxes);
}

TimelineView::Track thread_track(const Tables& tables, ThreadId id) {
  const Thread& thread = tables.threads[id];
  const Process& process = tables.processes[thread.process];
  std::string name(tables.strings[thread.name]);
  if (name.find(std::to_string(thread.tid)) == std::string::npos)
    name = concat(name.empty() ? "thread" : name, " ", std::to_string(thread.tid));
  return {false, process.role == Process::Role::main ? 0 : 1, static_cast<int64_t>(id),
          process.role == Process::Role::main ? name : "helper: " + name};
}

}  // namespace

uint32_t TimelineView::track(const Track& wanted) {
  const auto found = std::ranges::find_if(tracks, [&](const Track& known) {
    return known.is_stream == wanted.is_stream && known.first == wanted.first &&
           known.second == wanted.second;
  });
  if (found != tracks.end()) return static_cast<uint32_t>(found - tracks.begin());
  tracks.push_back(wanted);
  return static_cast<uint32_t>(tracks.size() - 1);
}

void TimelineView::merge(TimelineView other) {
  std::vector<uint32_t> own;
  own.reserve(other.tracks.size());
  for (const Track& theirs : other.tracks) own.push_back(track(theirs));
  for (Box& box : other.boxes) {
    box.track = own[box.track];
    if (box.launch) box.launch->first = own[box.launch->first];
    boxes.push_back(std::move(box));
  }
  events += other.events;
  keep_longest(boxes, [](const Box& box) { return box.range.length_ns(); });
}

TimelineView view_timeline(const Tables& tables, Interval range, Shown shown) {
  struct Candidate {
    Interval range;
    ScopeId scope = ScopeId::none;
    TaskId task = TaskId::none;
    uint32_t depth = 0;  // from 1, or 0 if it does not nest
  };
  // What began before the range goes with the piece in which the range begins.
  const auto is_wanted = [&](Interval of, bool is_excluded) {
    return (shown == Shown::everything || !is_excluded) && of.start_ns < range.end_ns &&
           (of.end_ns > range.start_ns || of.start_ns == range.start_ns) &&
           tables.window.holds(std::max(of.start_ns, range.start_ns));
  };
  const ScopeTable& scopes = tables.scopes;
  const TaskTable& tasks = tables.tasks;
  std::vector<Candidate> candidates;
  DrawnStack stack;
  for (const ScopeId id : scopes_by_thread(tables)) {
    const bool nests = stack.enter(scopes, id, [](ScopeId) {});
    if (const Interval of{scopes.start_ns[id], scopes.end_ns[id]}; is_wanted(of, scopes.flags[id].excluded))
      candidates.push_back({of, id, TaskId::none, nests ? static_cast<uint32_t>(stack.depth()) : 0});
  }
  for (const TaskId id : tasks.ids()) {
    if (const Interval of{tasks.start_ns[id], tasks.end_ns[id]}; is_wanted(of, tasks.excluded[id] != 0))
      candidates.push_back({of, ScopeId::none, id});
  }
  TimelineView view{.events = candidates.size()};
  keep_longest(candidates, [](const Candidate& candidate) { return candidate.range.length_ns(); });

  Column<ThreadId, std::optional<uint32_t>> thread_tracks(tables.threads.size());
  const auto track_of = [&](ScopeId id) {
    std::optional<uint32_t>& known = thread_tracks[scopes.thread[id]];
    if (!known) known = view.track(thread_track(tables, scopes.thread[id]));
    return *known;
  };
  const auto text = [&](StringId id) { return std::string(tables.strings[id]); };
  for (const auto& [of, scope, task, depth] : candidates) {
    if (scope != ScopeId::none) {
      view.boxes.push_back({of, track_of(scope), depth > 0 ? depth - 1 : 0, depth > 0,
                            text(scopes.name[scope]), std::string(tables.kinds[scopes.kind[scope]]),
                            text(scopes.shape[scope])});
      continue;
    }
    const TaskRow row = tasks.row(task);
    const uint32_t track =
        view.track({true, row.device, row.stream,
                    concat("device ", std::to_string(row.device), ", stream ", std::to_string(row.stream))});
    view.boxes.push_back(
        {of, track, 0, false, text(row.name), std::string(class_name(row.task_class)), text(row.shape)});
    if (row.launch != ScopeId::none)
      view.boxes.back().launch = {track_of(row.launch), scopes.start_ns[row.launch]};
  }
  return view;
}

}  // namespace opscope
