#include "questions/requests/request_detail.hpp"

#include "analysis/pieces.hpp"
#include "analysis/stacks/sightings.hpp"
#include "analysis/steps/step_bounds.hpp"

namespace opscope {
namespace {

RequestDetail joins_in(const Tables& tables, const Request& request) {
  RequestDetail detail;
  const StepFinder finder(tables);
  for (const RequestEvent& event : tables.request_events) {
    if (event.type != RequestEvent::Type::join || !tables.window.holds(event.time_ns) ||
        tables.threads[event.thread].process != request.process)
      continue;
    const std::optional<size_t> open = finder.find(event.thread, event.time_ns);
    const auto step = open ? tables.steps.begin() + static_cast<ptrdiff_t>(*open)
                           : std::ranges::upper_bound(tables.steps, event.time_ns, {}, &StepRow::start_ns);
    if (step == tables.steps.end() || step->end_ns < request.start_ns || step->start_ns > request.end_ns)
      continue;
    const RequestDetail::Step row{step->index, std::string(tables.strings[step->label]),
                                  step->end_ns - step->start_ns};
    detail.steps.try_emplace(step->start_ns, row).first->second.requests.push_back(event.id);
  }
  return detail;
}

RequestDetail work_in(const Tables& tables, const Tables& rank, const StepSets& sets) {
  RequestDetail detail{.work = profile_steps(tables, sets)};
  const StepFinder finder(tables);
  StackTree tree;
  for (const Sighting& seen : sightings_of(tables, rank, tree)) {
    const std::optional<size_t> row = finder.find(seen.thread, seen.sample.time_ns);
    const uint32_t own = tree.nodes[seen.node].own;
    if (!row || own == 0 || tables.steps[*row].thread != seen.thread ||
        !tables.window.holds(seen.sample.time_ns) ||
        !sets.contains({tables.rank.value_or(0), tables.steps[*row].start_ns}))
      continue;
    const Source& source = tree.place_of(own).source;
    accumulate(detail.lines_ns[{source.file, source.line, source.function}], seen.sample.duration_ns);
  }
  return detail;
}

}  // namespace

void RequestDetail::merge(RequestDetail later) {
  steps.merge(later.steps);
  for (const auto& [start_ns, step] : later.steps) {
    std::vector<uint64_t>& own = steps[start_ns].requests;
    own.insert(own.end(), step.requests.begin(), step.requests.end());
  }
  work.merge(std::move(later.work));
  for (const auto& [line, time_ns] : later.lines_ns) accumulate(lines_ns[line], time_ns);
}

RequestDetail detail_of_request(const Trace& trace, const RequestsResult& requests, std::string_view name) {
  std::optional<Request> found;
  for (const Request& row : requests.rows) {
    if (row.name == name && (!found || row.duration_ns() > found->duration_ns())) found = row;
  }
  if (!found) return {};
  const auto rank =
      std::ranges::find(trace.ranks, found->rank, [](const Tables& own) { return own.rank.value_or(0); });
  std::vector<Piece> pieces = pieces_of(trace);
  std::erase_if(pieces, [&](const Piece& piece) {
    return piece.rank != &*rank || !piece.window.touches({found->start_ns, found->end_ns});
  });
  RequestDetail detail = merged(pieces, [&](const Tables& tables) { return joins_in(tables, *found); });
  std::erase_if(detail.steps,
                [&](const auto& entry) { return std::ranges::count(entry.second.requests, found->id) == 0; });
  StepSets sets;
  for (const auto& entry : detail.steps) sets[{found->rank, entry.first}] = 0;
  detail.merge(merged(
      pieces, [&](const Tables& tables, const Tables& whole) { return work_in(tables, whole, sets); }));
  detail.request = found;
  return detail;
}

}  // namespace opscope
