#include "analysis/predict/excerpt.hpp"

#include <bit>
#include <map>

#include "analysis/durations.hpp"
#include "analysis/pieces.hpp"
#include "analysis/predict/scaler.hpp"
#include "analysis/step_bounds.hpp"
#include "model/device_gaps.hpp"

namespace opscope {
namespace {

// A job of more than eight ranks shares out eight times as many events.
constexpr uint64_t kMostExcerptEvents = 500'000, kMostExcerptSteps = 1024, kLeastExcerptSteps = 4;

struct StepsToReplay {
  StepChoice choice;
  StringId label{};
  uint64_t all_steps = 0;
  Window starts;  // of the steps; everything where there are none
  int64_t end_ns = INT64_MAX;

  bool counts(const StepRow& step) const {
    return all_steps == 0 ||
           (!step.excluded && !step.unfinished && step.label == label && choice.has_operators(step));
  }
};

// Their number is a power of two, so that ranks which choose apart choose the same.
StepsToReplay choose_excerpt(const Tables& rank, size_t ranks) {
  StepsToReplay chosen{choose_steps(rank)};
  std::map<StringId, int64_t> by_label;
  for (const StepRow& step : rank.steps) {
    if (!step.excluded && !step.unfinished && chosen.choice.has_operators(step))
      accumulate(by_label[step.label], step.end_ns - step.start_ns);
  }
  if (by_label.empty()) return chosen;
  chosen.label =
      std::ranges::max_element(by_label, {}, [](const auto& entry) { return entry.second; })->first;
  chosen.all_steps = 1;
  std::vector<size_t> rows;
  for (size_t row = 0; row < rank.steps.size(); ++row) {
    if (chosen.counts(rank.steps[row])) rows.push_back(row);
  }
  chosen.all_steps = rows.size();
  const uint64_t events = kMostExcerptEvents / std::max<uint64_t>(ranks / 8, 1);
  // The opening of a run that has turned light has most of its detail, and stands for it as a short run
  // would.
  if (chosen.choice.has_opening && chosen.choice.has_both) {
    const auto light = std::find_if(rank.steps.begin() + static_cast<ptrdiff_t>(rows.front()),
                                    rank.steps.end(), [](const StepRow& step) { return !step.detailed; });
    std::erase_if(rows, [&](size_t row) { return row > static_cast<size_t>(light - rank.steps.begin()); });
  }
  const uint64_t sampling = chosen.choice.has_opening ? 1 : std::max<uint64_t>(rank.quality.detail_every, 1);
  const uint64_t dense_steps = chosen.choice.has_opening
                                   ? std::ranges::count(rank.steps, true, &StepRow::detailed)
                                   : rank.steps.size();
  const uint64_t step_events = rank.quality.events / std::max<uint64_t>(dense_steps, 1) + 1;
  const size_t most =
      std::bit_floor(std::clamp(events / step_events, kLeastExcerptSteps, kMostExcerptSteps * sampling));
  size_t first = rows.front(), last = rows.back();
  if (last - first >= most) {
    const size_t middle = rows[rows.size() / 2];
    first = *std::ranges::lower_bound(rows, middle - std::min(middle, most / 2));
    last = std::ranges::lower_bound(rows, std::max(first + most, middle + 1))[-1];
  }
  chosen.starts = {rank.steps[first].start_ns, rank.steps[last].start_ns + 1};
  chosen.end_ns = rank.steps[last].end_ns + 1;
  return chosen;
}

bool is_collective_link(const Tables& tables, const Link& link) {
  return link.type == LinkType::collective ||
         (link.type == LinkType::task &&
          tables.tasks.task_class[static_cast<TaskId>(link.subject)] == TaskClass::communication);
}

// Sums each link's portions by their owners.
class PortionList {
 public:
  explicit PortionList(Excerpt& excerpt) : excerpt_(excerpt) {}

  void add(uint32_t link, std::string_view name, std::string_view kind, int64_t time_ns) {
    const auto [known, added] =
        owners_.try_emplace({name.data(), kind.data()}, Known{static_cast<uint32_t>(owners_.size())});
    auto& [owner, last] = known->second;
    if (added) excerpt_.owners.emplace_back(name, kind);
    if (added || excerpt_.portions[last].link != link) {
      last = excerpt_.portions.size();
      excerpt_.portions.push_back({link, owner});
    }
    accumulate(excerpt_.portions[last].time_ns, time_ns);
  }

 private:
  struct Known {
    uint32_t owner;
    size_t last_portion = 0;
  };

  Excerpt& excerpt_;
  std::map<std::pair<const char*, const char*>, Known> owners_;
};

void add_lengths(const Tables& tables, const Tables& rank, const Dependencies& graph,
                 std::span<const Scenario> scenarios, Explain explain, Excerpt& excerpt) {
  Scaler scaler(tables, rank, graph, scenarios);
  PortionList portions(excerpt);
  uint32_t row = 0;
  Scaler::Tell tell;
  if (explain == Explain::yes)
    tell = [&](std::string_view name, std::string_view kind, int64_t time_ns) {
      portions.add(row, name, kind, time_ns);
    };
  excerpt.lengths_ns.resize(scenarios.size());
  for (; row < graph.links.size(); ++row) {
    const std::span<const int64_t> lengths_ns = scaler.lengths_ns(graph.links[row], tell);
    for (size_t at = 0; at < scenarios.size(); ++at) excerpt.lengths_ns[at].push_back(lengths_ns[at]);
    if (is_collective_link(tables, graph.links[row])) excerpt.collectives.push_back(row);
  }
  for (size_t change = 0; change < scenarios[0].size() && explain == Explain::yes; ++change)
    excerpt.unmet.push_back(scaler.near_names(change));
}

Excerpt excerpt_of(const Tables& tables, const Tables& rank, const StepsToReplay& chosen,
                   std::span<const Scenario> scenarios, Explain explain) {
  Excerpt excerpt{.rank = rank.rank.value_or(0),
                  .label = std::string(rank.strings[chosen.label]),
                  .all_steps = chosen.all_steps,
                  .is_detailed = chosen.choice.is_sampled};
  std::vector<Turn> turns = turns_in(tables, rank);
  std::erase_if(turns, [&](const Turn& turn) { return !chosen.starts.holds(turn.step.start_ns); });
  if (turns.empty() || (chosen.all_steps == 0 && !std::ranges::all_of(rank.steps, &StepRow::unfinished)))
    return excerpt;
  Dependencies graph = find_dependencies(tables, turns);
  for (size_t at = 0; at < graph.steps.size(); ++at) {
    const auto& [turn, begin, done] = graph.steps[at];
    const bool is_chosen = chosen.all_steps == 0 || (chosen.choice.has_operators(turn.step) &&
                                                     tables.strings[turn.step.label] == excerpt.label);
    const Dependencies::Step* const last = at > 0 ? &graph.steps[at - 1] : nullptr;
    const bool follows = last != nullptr && last->turn.step.index + 1 == turn.step.index &&
                         last->turn.bounds.end_ns <= turn.bounds.start_ns;
    if (is_chosen) excerpt.steps.push_back({turn.step.index, begin, done, follows ? last->done : begin});
  }
  add_lengths(tables, rank, graph, scenarios, explain, excerpt);
  excerpt.times_ns = std::move(graph.times_ns);
  excerpt.links = std::move(graph.links);
  return excerpt;
}

}  // namespace

std::vector<Excerpt> excerpts_of(const Trace& trace, std::span<const Scenario> scenarios, Explain explain) {
  std::vector<Excerpt> excerpts(trace.ranks.size());
  parallel_for(trace.ranks.size(), [&](size_t place) {
    const Tables& rank = trace.ranks[place];
    const StepsToReplay chosen =
        choose_excerpt(rank, rank.world_size > 0 ? static_cast<size_t>(rank.world_size) : trace.ranks.size());
    Piece piece{&rank, place, {chosen.starts.start_ns, chosen.end_ns}};
    if (chosen.all_steps == 0 && !rank.stretches.empty())
      piece.window = rank.stretches[light_gap_times(rank).empty() ? rank.stretches.size() / 2 : 0].window;
    excerpts[place] = piece.with_tables(
        [&](const Tables& tables) { return excerpt_of(tables, rank, chosen, scenarios, explain); });
    excerpts[place].is_stretch = chosen.all_steps == 0 && rank.stretches.size() > 1;
  });
  return excerpts;
}

}  // namespace opscope
