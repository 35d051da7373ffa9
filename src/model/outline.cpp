#include "model/outline.hpp"

#include <cstdlib>
#include <mutex>

#include "base/parallel.hpp"
#include "base/text.hpp"
#include "model/scans.hpp"

namespace opscope {
namespace {

std::optional<uint64_t> chosen_piece_events() {
  const char* const given = std::getenv("OPSCOPE_PIECE_EVENTS");
  const std::optional<uint64_t> events = parse_integer<uint64_t>(given != nullptr ? given : "");
  return events ? std::optional(std::clamp<uint64_t>(*events, 1, uint64_t{1} << 40)) : std::nullopt;
}

Interval whole_range(const StepRow& step) {
  if (!step.device_times) return {step.start_ns, step.end_ns};
  return {std::min(step.start_ns, step.device_times->start_ns),
          std::max(step.end_ns, step.device_times->end_ns)};
}

// The last that begins no later than the time, or the first.
std::vector<Stretch>::const_iterator stretch_at(const Tables& outline, int64_t time_ns) {
  const auto after = std::ranges::upper_bound(outline.stretches, time_ns, {},
                                              [](const Stretch& at) { return at.window.start_ns; });
  return after == outline.stretches.begin() ? after : after - 1;
}

size_t steps_begun_by(const RowView<StepRow>& steps, int64_t time_ns) {
  return steps.partition_point([&](const StepRow& step) { return step.start_ns <= time_ns; });
}

// Steps count apart, as they may have outlived their events.
std::vector<int64_t> choose_cuts(const Tables& outline, std::vector<Stretch> parts) {
  const RowView<StepRow> steps = all_steps(outline);
  const size_t page_rows = rows_a_page();
  for (size_t row = page_rows; row < steps.size(); row += page_rows)
    parts.push_back({{steps[row].start_ns, steps[row].start_ns}, 0, page_rows * kStepWeight});
  std::ranges::stable_sort(parts, {}, [](const Stretch& part) { return part.window.end_ns; });
  constexpr uint64_t kLeastLastEvents = 1 << 18;
  const uint64_t cores = usable_cores();
  uint64_t most_events = piece_events(), left = 0;
  for (const Stretch& part : parts) left += part.events;
  std::vector<int64_t> cuts{INT64_MIN};
  uint64_t events = 0;
  int64_t half_full_ns = INT64_MIN;
  for (size_t at = 0; at + 1 < parts.size(); ++at) {
    int64_t cut_ns = parts[at].window.end_ns;
    if (events < most_events / 2) half_full_ns = parts[at].window.start_ns;
    events += parts[at].events;
    if (events < most_events || cut_ns >= outline.end_ns) continue;
    const size_t begun = steps_begun_by(steps, cut_ns);
    if (begun > 0 && steps[begun - 1].start_ns >= half_full_ns) cut_ns = steps[begun - 1].start_ns;
    if (cut_ns <= std::max(cuts.back(), outline.start_ns)) continue;
    cuts.push_back(cut_ns);
    left -= std::exchange(events, 0);
    // The last pieces are smaller, so that all cores finish together.
    most_events = std::min(std::max(left / (2 * cores - 1), kLeastLastEvents), piece_events());
  }
  cuts.push_back(INT64_MAX);
  return cuts;
}

}  // namespace

uint64_t piece_events() {
  static const uint64_t kByCores = std::clamp<uint64_t>((1 << 21) / usable_cores(), 1 << 17, 1 << 21);
  return chosen_piece_events().value_or(kByCores);
}

uint64_t most_whole_events() { return chosen_piece_events().value_or(1 << 21); }

void make_outline(Tables& tables, std::function<Tables(Window)> load) {
  Tables outline{.rank = tables.rank,
                 .world_size = tables.world_size,
                 .producer = tables.producer,
                 .worker = tables.worker,
                 .quality = tables.quality,
                 .kinds = tables.kinds,
                 .processes = tables.processes,
                 .threads = tables.threads,
                 .devices = tables.devices,
                 .groups = tables.groups,
                 .device_gaps = tables.device_gaps,
                 .start_ns = tables.start_ns,
                 .end_ns = tables.end_ns,
                 .has_other_tasks = tables.has_device(),
                 .stretches = {{{tables.start_ns, tables.end_ns}, tables.end_ns, tables.quality.events}},
                 .packed_steps = tables.steps.empty() ? std::move(tables.packed_steps)
                                                      : PackedRows<StepRow>(tables.steps)};
  const auto keep = [&](auto&... ids) { ((ids = outline.strings.intern(tables.strings[ids])), ...); };
  for (Process& row : outline.processes) keep(row.name, row.host);
  for (Thread& row : outline.threads) keep(row.name);
  for (Device& row : outline.devices) keep(row.name);
  std::vector<StringId> kept(tables.strings.size());
  const auto keep_often = [&](StringId& id) {
    if (StringId& known = kept[index_of(id)]; id != StringId::empty)
      id = known != StringId::empty ? known : known = outline.strings.intern(tables.strings[id]);
  };
  change_steps(outline, [&](StepRow& row) {
    keep_often(row.label);
    keep_often(row.name);
  });
  outline.packed_steps.shrink();
  for (GroupProgress& row : outline.groups) keep(row.group, row.name);
  if (!tables.call_groups.empty()) {
    outline.call_groups = std::move(tables.call_groups);
    outline.collective_calls = std::move(tables.collective_calls);
    outline.frames = std::move(tables.frames);
    for (CallGroup& row : outline.call_groups) keep(row.group, row.purpose, row.members);
    for (CollectiveCall& row : outline.collective_calls)
      keep(row.group, row.name, row.inputs, row.element_type);
    for (StackFrame& row : outline.frames) keep(row.function, row.file);
  }
  outline.load = [load = std::move(load)](const Tables& /*outline*/, Window window) { return load(window); };
  tables = std::move(outline);
}

void plan_windows(Tables& outline) {
  const std::vector<Stretch> parts = std::exchange(outline.stretches, {});
  const std::vector<int64_t> cuts = choose_cuts(outline, parts);
  for (size_t at = 0; at + 1 < cuts.size(); ++at)
    outline.stretches.push_back({{cuts[at], cuts[at + 1]}, cuts[at + 1]});
  for (const Stretch& part : parts) {
    auto at =
        outline.stretches.begin() + (stretch_at(outline, part.window.start_ns) - outline.stretches.cbegin());
    for (; at != outline.stretches.end() && at->window.start_ns <= part.window.end_ns; ++at)
      at->reach_ns = std::max(at->reach_ns, part.reach_ns);
  }
  index_steps(outline);
}

void index_steps(Tables& outline) {
  const RowView<StepRow> steps = all_steps(outline);
  size_t row = 0;
  for (Stretch& stretch : outline.stretches) {
    while (row < steps.size() && whole_range(steps[row]).end_ns < stretch.window.start_ns) ++row;
    stretch.first_step = row;
  }
  outline.census.reset();
  outline.census = census_of(outline);
}

Window with_its_steps(const Tables& outline, Window window) {
  const auto own = stretch_at(outline, window.start_ns);
  const Window limit{own == outline.stretches.begin() ? own->window.start_ns : own[-1].window.start_ns,
                     own + 1 == outline.stretches.end() ? own->window.end_ns : own[1].window.end_ns};
  Window wide = window;
  const RowView<StepRow> steps = all_steps(outline);
  for (size_t row = own->first_step; row < steps.size() && steps[row].start_ns < window.end_ns; ++row) {
    const StepRow& step = steps[row];
    if (step.end_ns > window.start_ns && limit.holds(step.start_ns) && limit.holds(step.end_ns))
      wide = {std::min(wide.start_ns, step.start_ns), std::max(wide.end_ns, step.end_ns)};
  }
  return wide;
}

void copy_steps(const Tables& outline, Tables& piece) {
  // Steps of several threads may lie across each other.
  constexpr size_t kMostBeside = 16;
  const RowView<StepRow> steps = all_steps(outline);
  const auto after = [&](int64_t time_ns) { return steps_begun_by(steps, time_ns); };
  std::vector<size_t> rows;
  Interval known{1, 0};
  NumberRange added{0, 0};
  const auto add_around = [&](int64_t time_ns) {
    if (time_ns >= known.start_ns && time_ns < known.end_ns) return;
    const size_t next = after(time_ns);
    const NumberRange before = std::exchange(added, {static_cast<int64_t>(next - std::min(next, kMostBeside)),
                                                     static_cast<int64_t>(std::min(next + 1, steps.size()))});
    for (int64_t row = added.first; row < added.last; ++row) {
      if (!before.holds(row)) rows.push_back(static_cast<size_t>(row));
    }
    known = {next > 0 ? steps[next - 1].start_ns : INT64_MIN,
             next < steps.size() ? steps[next].start_ns : INT64_MAX};
  };
  const size_t first = stretch_at(outline, piece.window.start_ns)->first_step;
  const size_t inside = after(piece.window.start_ns), last = after(piece.window.end_ns);
  for (size_t row = first; row < inside; ++row) {
    if (whole_range(steps[row]).end_ns >= piece.window.start_ns) rows.push_back(row);
  }
  add_around(piece.window.start_ns);
  add_around(piece.window.end_ns);
  for (const ScopeId id : scopes_starting_outside(piece, piece.window)) add_around(piece.scopes.start_ns[id]);
  std::ranges::sort(rows);
  const auto beside = std::ssize(rows);
  for (size_t row = inside; row < last; ++row) rows.push_back(row);
  std::inplace_merge(rows.begin(), rows.begin() + beside, rows.end());
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());

  const uint64_t finished = census_of(outline)->finished;
  piece.steps.clear();
  piece.steps.reserve(rows.size());
  for (const size_t row : rows) {
    StepRow& step = piece.steps.emplace_back(steps[row]);
    for (StringId* const text : {&step.label, &step.name}) {
      if (*text != StringId::empty) *text = piece.strings.intern(outline.strings[*text]);
    }
    step.warmup = step.warmup && finished > 1;
  }
}

PackedRows<StepRow> pick_steps(Tables& tables, const std::function<std::vector<StepRow>(Tables&)>& pick) {
  if (!tables.is_outline()) return PackedRows<StepRow>(pick(tables));
  PackedRows<StepRow> all;
  StringPool labels;
  std::mutex mutex;
  parallel_for(tables.stretches.size(), [&](size_t at) {
    Tables piece = tables.load(tables, tables.stretches[at].window);
    piece.window = tables.stretches[at].window;
    std::vector<StepRow> picked = pick(piece);
    const std::lock_guard lock(mutex);
    for (StepRow& step : picked) {
      if (!piece.window.holds(step.start_ns)) continue;
      step.label = labels.intern(piece.strings[step.label]);
      all.push_back(step);
    }
  });
  all.change_each([&](StepRow& step) { step.label = tables.strings.intern(labels[step.label]); });
  return all;
}

}  // namespace opscope
