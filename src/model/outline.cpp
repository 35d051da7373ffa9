#include "model/outline.hpp"

#include <cstdlib>
#include <mutex>
#include <set>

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

std::vector<int64_t> choose_cuts(const Tables& outline, std::vector<Stretch>& parts) {
  std::ranges::stable_sort(parts, {}, [](const Stretch& part) { return part.window.end_ns; });
  const uint64_t most_events = piece_events();
  std::vector<int64_t> cuts{INT64_MIN};
  uint64_t events = 0;
  int64_t half_full_ns = INT64_MIN;
  for (size_t at = 0; at + 1 < parts.size(); ++at) {
    int64_t cut_ns = parts[at].window.end_ns;
    if (events < most_events / 2) half_full_ns = parts[at].window.start_ns;
    events += parts[at].events;
    if (events < most_events || cut_ns >= outline.end_ns) continue;
    const auto after = std::ranges::upper_bound(outline.steps, cut_ns, {}, &StepRow::start_ns);
    if (after != outline.steps.begin() && after[-1].start_ns >= half_full_ns) cut_ns = after[-1].start_ns;
    if (cut_ns <= std::max(cuts.back(), outline.start_ns)) continue;
    cuts.push_back(cut_ns);
    events = 0;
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
                 .steps = std::move(tables.steps),
                 .groups = tables.groups,
                 .device_gaps = tables.device_gaps,
                 .start_ns = tables.start_ns,
                 .end_ns = tables.end_ns,
                 .has_other_tasks = tables.has_device(),
                 .stretches = {{{tables.start_ns, tables.end_ns}, tables.end_ns, tables.quality.events}}};
  const auto keep = [&](auto&... ids) { ((ids = outline.strings.intern(tables.strings[ids])), ...); };
  for (Process& row : outline.processes) keep(row.name, row.host);
  for (Thread& row : outline.threads) keep(row.name);
  for (Device& row : outline.devices) keep(row.name);
  for (StepRow& row : outline.steps) keep(row.label, row.name);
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
  std::vector<Stretch> parts = std::exchange(outline.stretches, {});
  const std::vector<int64_t> cuts = choose_cuts(outline, parts);
  for (size_t at = 0; at + 1 < cuts.size(); ++at)
    outline.stretches.push_back({{cuts[at], cuts[at + 1]}, cuts[at + 1]});
  for (const Stretch& part : parts) {
    auto at =
        outline.stretches.begin() + (stretch_at(outline, part.window.start_ns) - outline.stretches.cbegin());
    at->events += part.events;
    for (; at != outline.stretches.end() && at->window.start_ns <= part.window.end_ns; ++at)
      at->reach_ns = std::max(at->reach_ns, part.reach_ns);
  }
  index_steps(outline);
}

void index_steps(Tables& outline) {
  size_t row = 0;
  for (Stretch& stretch : outline.stretches) {
    while (row < outline.steps.size() && whole_range(outline.steps[row]).end_ns < stretch.window.start_ns)
      ++row;
    stretch.first_step = row;
  }
}

Window with_its_steps(const Tables& outline, Window window) {
  const auto own = stretch_at(outline, window.start_ns);
  const Window limit{own == outline.stretches.begin() ? own->window.start_ns : own[-1].window.start_ns,
                     own + 1 == outline.stretches.end() ? own->window.end_ns : own[1].window.end_ns};
  Window wide = window;
  for (size_t row = own->first_step;
       row < outline.steps.size() && outline.steps[row].start_ns < window.end_ns; ++row) {
    const StepRow& step = outline.steps[row];
    if (step.end_ns > window.start_ns && limit.holds(step.start_ns) && limit.holds(step.end_ns))
      wide = {std::min(wide.start_ns, step.start_ns), std::max(wide.end_ns, step.end_ns)};
  }
  return wide;
}

void copy_steps(const Tables& outline, Tables& piece) {
  // Steps of several threads may lie across each other.
  constexpr size_t kMostBeside = 16;
  const std::vector<StepRow>& steps = outline.steps;
  const auto after = [&](int64_t time_ns) {
    return static_cast<size_t>(std::ranges::upper_bound(steps, time_ns, {}, &StepRow::start_ns) -
                               steps.begin());
  };
  std::set<size_t> rows;
  Interval known{1, 0};
  const auto add_around = [&](int64_t time_ns) {
    if (time_ns >= known.start_ns && time_ns < known.end_ns) return;
    const size_t next = after(time_ns);
    for (size_t row = next - std::min(next, kMostBeside); row < std::min(next + 1, steps.size()); ++row)
      rows.insert(row);
    known = {next > 0 ? steps[next - 1].start_ns : INT64_MIN,
             next < steps.size() ? steps[next].start_ns : INT64_MAX};
  };
  const size_t first = stretch_at(outline, piece.window.start_ns)->first_step;
  const size_t inside = after(piece.window.start_ns), last = after(piece.window.end_ns);
  for (size_t row = first; row < inside; ++row) {
    if (whole_range(steps[row]).end_ns >= piece.window.start_ns) rows.insert(row);
  }
  add_around(piece.window.start_ns);
  add_around(piece.window.end_ns);
  for (const ScopeId id : scopes_starting_outside(piece, piece.window)) add_around(piece.scopes.start_ns[id]);
  for (size_t row = inside; row < last; ++row) rows.insert(rows.end(), row);

  size_t finished = 0;
  for (size_t row = 0; row < steps.size() && finished < 2; ++row) finished += steps[row].unfinished ? 0 : 1;
  piece.steps.clear();
  for (const size_t row : rows) {
    StepRow& step = piece.steps.emplace_back(steps[row]);
    step.label = piece.strings.intern(outline.strings[step.label]);
    step.name = piece.strings.intern(outline.strings[step.name]);
    step.warmup = step.warmup && finished > 1;
  }
}

std::vector<StepRow> pick_steps(Tables& tables, const std::function<std::vector<StepRow>(Tables&)>& pick) {
  if (!tables.is_outline()) return pick(tables);
  std::vector<std::vector<StepRow>> picked(tables.stretches.size());
  StringPool labels;
  std::mutex mutex;
  parallel_for(picked.size(), [&](size_t at) {
    Tables piece = tables.load(tables, tables.stretches[at].window);
    piece.window = tables.stretches[at].window;
    picked[at] = pick(piece);
    std::erase_if(picked[at], [&](const StepRow& step) { return !piece.window.holds(step.start_ns); });
    const std::lock_guard lock(mutex);
    for (StepRow& step : picked[at]) step.label = labels.intern(piece.strings[step.label]);
  });
  std::vector<StepRow> all;
  for (const std::vector<StepRow>& of_piece : picked) all.insert(all.end(), of_piece.begin(), of_piece.end());
  for (StepRow& step : all) step.label = tables.strings.intern(labels[step.label]);
  return all;
}

}  // namespace opscope
