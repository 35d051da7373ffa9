#include "analysis/predict/excerpt.hpp"

#include <map>

#include "analysis/durations.hpp"
#include "analysis/predict/scaler.hpp"
#include "analysis/predict/steps_to_replay.hpp"
#include "analysis/ranks/ranks.hpp"
#include "analysis/steps/step_sample.hpp"

namespace opscope {
namespace {

bool is_collective_link(const Tables& tables, const Link& link) {
  return link.type == LinkType::collective ||
         (link.type == LinkType::task &&
          tables.tasks.task_class[static_cast<TaskId>(link.subject)] == TaskClass::communication);
}

void add_transfers(const Tables& tables, const Dependencies& graph, Excerpt& excerpt) {
  std::map<ScopeId, int64_t> channels;
  for (const Argument& row : tables.arguments) {
    if (row.type == Argument::Type::integer && tables.strings[row.key] == "channel")
      channels[row.scope] = row.integer;
  }
  for (const uint32_t row : excerpt.collectives) {
    const Link& link = graph.links[row];
    Excerpt::Transfer own{.link = row, .posted = link.from};
    const auto describe = [&](const auto& event) {
      own.direction = direction_of(tables.strings[event.name]);
      own.time = {event.start_ns, event.end_ns};
    };
    if (link.type == LinkType::task) {
      describe(tables.tasks.row(static_cast<TaskId>(link.subject)));
    } else {
      describe(tables.scopes.row(static_cast<ScopeId>(link.subject)));
      own.channel = channels[static_cast<ScopeId>(link.subject)];
      for (auto before = std::ranges::lower_bound(graph.links, link.from, {}, &Link::to);
           before->to == link.from; ++before) {
        if (graph.times_ns[before->from] < graph.times_ns[own.posted]) own.posted = before->from;
      }
    }
    own.time.start_ns = std::min(own.time.start_ns, graph.times_ns[own.posted]);
    if (own.direction != Direction::none) excerpt.transfers.push_back(own);
  }
}

// Sums each link's ingredients by their owners.
class IngredientList {
 public:
  explicit IngredientList(Excerpt& excerpt) : excerpt_(excerpt) {}

  void add(uint32_t link, std::string_view name, std::string_view kind, int64_t time_ns) {
    const auto [known, added] =
        owners_.try_emplace({name.data(), kind.data()}, Known{static_cast<uint32_t>(owners_.size())});
    auto& [owner, last] = known->second;
    if (added) excerpt_.owners.emplace_back(name, kind);
    if (added || excerpt_.ingredients[last].link != link) {
      last = excerpt_.ingredients.size();
      excerpt_.ingredients.push_back({link, owner});
    }
    accumulate(excerpt_.ingredients[last].time_ns, time_ns);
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
  IngredientList ingredients(excerpt);
  uint32_t row = 0;
  Scaler::Tell tell;
  if (explain == Explain::yes)
    tell = [&](std::string_view name, std::string_view kind, int64_t time_ns) {
      ingredients.add(row, name, kind, time_ns);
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

// The few detailed steps among light ones may have it, and those are not what is predicted.
bool names_an_operator(const Tables& tables, const Change& change) {
  const ScopeTable& scopes = tables.scopes;
  if (change.of != Change::Of::name) return false;
  for (const ScopeId id : scopes.ids()) {
    const bool is_detail = scopes.kind[id] == ScopeKind::op || scopes.kind[id] == ScopeKind::module;
    if (is_detail && tables.strings[scopes.name[id]] == change.pattern) return true;
  }
  return false;
}

Excerpt excerpt_of(const Tables& tables, const Tables& rank, const StepsToReplay& chosen,
                   std::span<const Scenario> scenarios, Explain explain) {
  Excerpt excerpt{.rank = rank.rank.value_or(0),
                  .label = std::string(rank.strings[chosen.label]),
                  .all_steps = chosen.all_steps,
                  .kind = chosen.kind};
  std::vector<Turn> turns = turns_in(tables, rank);
  std::erase_if(turns, [&](const Turn& turn) { return !chosen.starts.holds(turn.step.start_ns); });
  if (turns.empty() || (chosen.all_steps == 0 && census_of(rank)->finished > 0)) return excerpt;
  const auto is_chosen = [&](const Turn& turn) {
    return chosen.all_steps == 0 ||
           (chosen.is_of_kind(turn.step) && tables.strings[turn.step.label] == excerpt.label);
  };
  if (chosen.all_steps == 0) {
    excerpt.is_stretch = shorten(turns[0], tables, rank.ranks_read);
  } else if (rank.is_outline() && !keep_what_fits(turns, is_chosen, tables, rank.ranks_read)) {
    return {.rank = excerpt.rank, .too_large = Excerpt::TooLarge::steps};
  }
  Dependencies graph = find_dependencies(tables, turns);
  for (size_t at = 0; at < graph.steps.size(); ++at) {
    const auto& [turn, begin, done] = graph.steps[at];
    const Dependencies::Step* const last = at > 0 ? &graph.steps[at - 1] : nullptr;
    const bool follows = last != nullptr && last->turn.step.index + 1 == turn.step.index &&
                         last->turn.bounds.end_ns <= turn.bounds.start_ns;
    if (is_chosen(turn))
      excerpt.steps.push_back({turn.step.index, begin, done, follows ? last->done : begin});
  }
  add_lengths(tables, rank, graph, scenarios, explain, excerpt);
  if (!excerpt.collectives.empty()) add_transfers(tables, graph, excerpt);
  for (const StringId name : tables.strings.ids()) {
    const std::string_view text = tables.strings[name];
    if (text.size() > excerpt.label.size() && call_of(text) == excerpt.label) excerpt.is_of_calls = true;
  }
  for (size_t change = 0; change < excerpt.unmet.size() && chosen.kind == Excerpt::Kind::light; ++change) {
    const bool names_the_call = excerpt.is_of_calls && call_of(scenarios[0][change].pattern) == excerpt.label;
    if (!names_the_call && names_an_operator(tables, scenarios[0][change])) excerpt.unmet[change].emplace();
  }
  excerpt.times_ns = std::move(graph.times_ns);
  excerpt.links = std::move(graph.links);
  return excerpt;
}

// Those from the excerpt's first moment to its last.
RankCollectives collectives_beside(const Excerpt& excerpt, const Tables& tables) {
  RankCollectives own = collectives_of(tables);
  const auto [first_ns, last_ns] = std::ranges::minmax(excerpt.times_ns);
  std::erase_if(own.parts, [first = first_ns, last = last_ns](const RankCollectives::Part& part) {
    return part.time.end_ns < first || part.time.start_ns > last;
  });
  own.parts.shrink_to_fit();
  return std::move(collectives_to_match(std::array{RankFacts{std::move(own), analyse_steps(tables)}})[0]);
}

Excerpt excerpt_to_match(const Trace& trace, const Tables& tables, const Tables& rank,
                         const StepsToReplay& chosen, std::span<const Scenario> scenarios, Explain explain) {
  Excerpt made = excerpt_of(tables, rank, chosen, scenarios, explain);
  const uint64_t parts_of_rank = rank.quality.events / (tables.scopes.size() + tables.tasks.size() + 1) + 1;
  const bool may_be_thinned =
      2 * tables.collectives.size() * parts_of_rank > most_collectives(rank.ranks_read);
  if (!made.collectives.empty() && (is_judged_by_sample(trace, rank) || may_be_thinned))
    made.to_match = collectives_beside(made, tables);
  return made;
}

// For a rank with no steps. It is the same time on all, unless this one was not running then.
Window stretch_to_load(const Trace& trace, const Tables& rank) {
  const std::optional<Interval>& common = trace.length.stretch;
  if (common && common->start_ns < rank.end_ns && rank.start_ns < common->end_ns)
    return {common->start_ns, common->end_ns};
  const auto first = std::ranges::find(rank.stretches, false, &Stretch::excluded);
  return first != rank.stretches.end() ? first->window : Window();
}

Excerpt take_excerpt(const Trace& trace, size_t place, std::span<const Scenario> scenarios, Explain explain,
                     bool needs_detail) {
  const Tables& rank = trace.ranks[place];
  const StepsToReplay chosen = choose_excerpt(rank, needs_detail);
  if (chosen.are_too_large) return {.rank = rank.rank.value_or(0), .too_large = Excerpt::TooLarge::steps};
  const bool goes_by_time = chosen.all_steps == 0 && rank.is_outline();
  Piece piece{&rank, place,
              goes_by_time ? stretch_to_load(trace, rank) : Window{chosen.starts.start_ns, chosen.end_ns}};
  const auto take = [&](const Tables& tables) {
    return excerpt_to_match(trace, tables, rank, chosen, scenarios, explain);
  };
  std::optional<int64_t> until_ns;
  Excerpt excerpt = piece.with_tables([&](const Tables& tables) {
    until_ns = queued_until(tables, rank, chosen);
    return until_ns ? Excerpt() : take(tables);
  });
  if (until_ns) {
    if (!fits_beside_steps(rank, {chosen.end_ns, *until_ns}))
      return {.rank = rank.rank.value_or(0), .too_large = Excerpt::TooLarge::queue};
    piece.window.end_ns = *until_ns;
    excerpt = piece.with_tables(take);
  }
  excerpt.is_stretch = excerpt.is_stretch || (goes_by_time && trace.length.stretch);
  return excerpt;
}

// Whether the first scenario names something that no rank's light steps have, as they have no operator.
bool lacks_a_name(std::span<const Excerpt> excerpts, const Scenario& scenario) {
  if (std::ranges::count(excerpts, Excerpt::Kind::light, &Excerpt::kind) == 0) return false;
  for (size_t change = 0; change < scenario.size(); ++change) {
    const auto has_met = [&](const Excerpt& own) { return change < own.unmet.size() && !own.unmet[change]; };
    if (scenario[change].of == Change::Of::name && std::ranges::none_of(excerpts, has_met)) return true;
  }
  return false;
}

}  // namespace

bool needs_detail(const Scenario& scenario, bool has_device) {
  return std::ranges::any_of(scenario, [&](const Change& change) {
    if (change.of == Change::Of::product || change.of == Change::Of::fusing) return true;
    if (change.of == Change::Of::name) return change.pattern.find_first_of("*?[") != std::string::npos;
    return !has_device && change.of != Change::Of::input && change.of != Change::Of::stacks &&
           change.of != Change::Of::compile;
  });
}

std::optional<Piece> piece_to_replay(const Trace& trace, size_t place) {
  const Tables& rank = trace.ranks[place];
  const StepsToReplay chosen = choose_excerpt(rank, false);
  if (chosen.kind != Excerpt::Kind::any || chosen.all_steps == 0) return std::nullopt;
  return Piece{&rank, place, {chosen.starts.start_ns, chosen.end_ns}};
}

Excerpt excerpt_in(const Trace& trace, const Tables& tables, const Tables& rank,
                   std::span<const Scenario> scenarios) {
  return excerpt_to_match(trace, tables, rank, choose_excerpt(rank, false), scenarios, Explain::no);
}

std::vector<Excerpt> excerpts_of(const Trace& trace, std::span<const Scenario> scenarios, Explain explain) {
  std::vector<Excerpt> excerpts(trace.ranks.size());
  const auto take_all = [&](bool insists_on_detail) {
    parallel_for(trace.ranks.size(), [&](size_t place) {
      const auto needs_it = [&](const Scenario& scenario) {
        return needs_detail(scenario, trace.ranks[place].has_device());
      };
      excerpts[place] = take_excerpt(trace, place, scenarios, explain,
                                     insists_on_detail || std::ranges::any_of(scenarios, needs_it));
      const auto needs_operators = [](const Scenario& scenario) { return needs_detail(scenario, true); };
      const Excerpt& own = excerpts[place];
      if ((!own.is_of_calls && !own.steps.empty()) || own.kind < Excerpt::Kind::detailed ||
          insists_on_detail || std::ranges::any_of(scenarios, needs_operators))
        return;
      if (Excerpt light = take_excerpt(trace, place, scenarios, explain, false); light.is_of_calls)
        excerpts[place] = std::move(light);
    });
  };
  take_all(false);
  if (explain == Explain::yes && lacks_a_name(excerpts, scenarios[0])) take_all(true);
  return excerpts;
}

}  // namespace opscope
