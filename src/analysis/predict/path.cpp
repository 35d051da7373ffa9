#include "analysis/predict/path.hpp"

#include <unordered_map>

#include "analysis/durations.hpp"
#include "analysis/pieces.hpp"
#include "analysis/predict/slice_stacks.hpp"
#include "analysis/steps/step_bounds.hpp"
#include "base/text.hpp"
#include "model/task_class.hpp"

namespace opscope {
namespace {

// A stretch, with the rows that it came from. A thread's has no name yet, and may cover many slices.
struct Owned {
  PathStretch stretch;
  bool is_inferred = false;
  ThreadId thread = ThreadId::none;
  TaskId task = TaskId::none;
};

PathStretch stretch_of(const Tables& tables, ScopeId id, Interval time) {
  if (id == ScopeId::none) return {time, kOutsideScopes, "other"};
  return {time, tables.strings[tables.scopes.name[id]], tables.kinds[tables.scopes.kind[id]]};
}

// Calls visit(place, part), backwards.
template <typename Visit>
void for_each_slice_back(const Slices& slices, Interval time, Visit visit) {
  for (size_t place = slices.at(time.end_ns - 1); time.length_ns() > 0; --place) {
    const int64_t start_ns = std::max(slices.time(place).start_ns, time.start_ns);
    visit(place, Interval{start_ns, std::exchange(time.end_ns, start_ns)});
  }
}

std::vector<Turn> turns_on_path(const Tables& tables, const Tables& rank) {
  std::vector<Turn> turns = turns_in(tables, rank);
  const bool has_warm = census_of(rank)->warm > 0;
  std::erase_if(turns, [&](const Turn& turn) {
    return (turn.step.warmup && has_warm) ||
           !(tables.window.touches(turn.bounds) || tables.window.holds(turn.step.start_ns));
  });
  return turns;
}

class PathWalker {
 public:
  // A light step has enough for a path by task or by function, and by scope if no step has more.
  PathWalker(const Tables& tables, const Dependencies& graph, PathBy by)
      : tables_(tables),
        graph_(graph),
        bindings_(graph.times_ns.size(), kNoLink),
        visits_(graph.times_ns.size()),
        needs_operators_(by != PathBy::function && tables.quality.detail.is_partial() &&
                         (by == PathBy::op || !tables.has_device())) {
    for (uint32_t row = 0; const Link& link : graph.links) {
      if (link.binds) bindings_[link.to] = row;
      ++row;
    }
  }

  // Calls visit(owned) for each stretch, from the last step's end backwards. The path goes on from step to
  // step, so tasks that end a step are not on it if the host has long begun the next.
  template <typename Visit>
  void walk(Visit visit) {
    int64_t reached_ns = INT64_MIN;
    for (size_t number = graph_.steps.size(); number > 0; --number) {
      const auto& [turn, begin, done] = graph_.steps[number - 1];
      left_ = tables_.window.clip(turn.bounds);
      if (reached_ns < left_.end_ns) start_from(done);
      const bool needs_detail = needs_operators_ || (tables_.has_device() && !turn.step.keeps_tasks);
      const bool is_light = needs_detail && tables_.quality.detail_every > 1 && !turn.step.detailed;
      if (!turn.step.bare && !is_light) follow(visit);
      const bool is_lost = left_.length_ns() > 0;
      const std::string_view rest = turn.step.bare ? "(not recorded)"
                                    : is_light     ? "(light steps)"
                                                   : "(unexplained)";
      if (is_lost) visit(Owned{{left_, rest, "gap"}});
      reached_ns = is_lost ? INT64_MIN : left_.start_ns;
    }
  }

 private:
  static constexpr uint32_t kNoLink = UINT32_MAX;

  void start_from(PointId point) {
    at_ = point;
    is_inferred_ = false;
    ++walks_;
  }

  Interval take(int64_t from_ns) {
    const Interval taken{std::clamp(from_ns, left_.start_ns, left_.end_ns), left_.end_ns};
    left_.end_ns = taken.start_ns;
    return taken;
  }

  // Skewed clocks can make a cycle.
  template <typename Visit>
  void follow(Visit& visit) {
    while (left_.length_ns() > 0 && bindings_[at_] != kNoLink && visits_[at_] != walks_) {
      const Link& link = graph_.links[bindings_[at_]];
      const int64_t from_ns = graph_.times_ns[link.from];
      if (link.type >= LinkType::launch) is_inferred_ = link.is_inferred && link.type != LinkType::hand_over;
      if (const Interval time = take(from_ns + link.length_ns); time.length_ns() > 0)
        visit(Owned{{time, "(unexplained)", "gap"}});
      if (const Interval time = take(from_ns); time.length_ns() > 0)
        visit_link(link, time, is_inferred_, visit);
      if (from_ns < left_.start_ns) return;
      visits_[std::exchange(at_, link.from)] = walks_;
    }
  }

  template <typename Visit>
  void visit_link(const Link& link, Interval time, bool is_inferred, Visit& visit) {
    if (link.type == LinkType::task) {
      const auto task = static_cast<TaskId>(link.subject);
      visit(Owned{.stretch = {time, tables_.strings[tables_.tasks.name[task]],
                              class_name(tables_.tasks.task_class[task])},
                  .is_inferred = is_inferred,
                  .task = task});
    } else if (link.type == LinkType::collective) {
      visit(Owned{stretch_of(tables_, static_cast<ScopeId>(link.subject), time), is_inferred});
    } else if (link.type == LinkType::thread) {
      visit(Owned{{time}, is_inferred, static_cast<ThreadId>(link.subject)});
    } else {
      visit(Owned{{time, gap_name(link.type), link.type == LinkType::supply ? "data" : "gap"}, is_inferred});
    }
  }

  const Tables& tables_;
  const Dependencies& graph_;
  Column<PointId, uint32_t> bindings_;
  Column<PointId, uint32_t> visits_;  // the last walk that left each
  bool needs_operators_;
  uint32_t walks_ = 0;
  PointId at_ = PointId::none;
  bool is_inferred_ = false;
  Interval left_;  // of the step
};

// Sums the stretches. Their texts stay in place, so most are told apart by their addresses.
class PathSums {
 public:
  PathSums(const Tables& tables, const Tables& rank, const Dependencies& graph, PathBy by)
      : tables_(tables), graph_(graph), by_(by), stacks_(tables, rank, graph.slices, graph.range, tree_) {}

  void add(const Owned& owned) {
    if (owned.thread != ThreadId::none)
      return add_thread(owned.thread, owned.stretch.time, owned.is_inferred);
    add_to_its_row(owned, 0);
  }

  void put_into(PathResult& result) const {
    const auto put = [&](std::string name, std::string_view kind, PathResult::Row row) {
      if (row.path_ns > 0) result.rows[{std::move(name), std::string(kind)}].merge(row);
    };
    result.families = names_.families();
    for (const auto& [addresses, sum] : by_text_)
      put(std::string(sum.first.first), sum.first.second, sum.second);
    for (const auto& [node, row] : by_node_) {
      const Source& source = tree_.place_of(shown_node(node)).source;
      put(concat(source.function, " (", short_path(source.file), ")"), "function", row);
    }
  }

 private:
  using Addresses = std::pair<const char*, const char*>;  // of a name and a kind
  struct AddressHash {
    size_t operator()(const Addresses& key) const noexcept { return std::hash<const char*>()(key.first); }
  };

  static void count(PathResult::Row& row, bool is_inferred, int64_t part_ns) {
    accumulate(row.path_ns, part_ns);
    if (is_inferred) accumulate(row.inferred_ns, part_ns);
  }

  // Most slices are a scope's, whose row is then that of its name and kind.
  [[gnu::noinline]] void add_thread(ThreadId thread, Interval time, bool is_inferred) {
    const ScopeTable& scopes = tables_.scopes;
    const Slices& slices = graph_.slices[thread];
    for_each_slice_back(slices, time, [&](size_t place, Interval part) {
      const ScopeId scope = slices.scope(place);
      if (scope != ScopeId::none) {
        const auto [kind, row] = by_name_[scopes.name[scope]];
        if (row != nullptr && kind == scopes.kind[scope]) return count(*row, is_inferred, part.length_ns());
      }
      add_slice(thread, place, part, is_inferred);
    });
  }

  [[gnu::noinline]] void add_slice(ThreadId thread, size_t place, Interval part, bool is_inferred) {
    const ScopeId scope = graph_.slices[thread].scope(place);
    PathResult::Row* const row =
        add_to_its_row({stretch_of(tables_, scope, part), is_inferred, thread}, place);
    if (by_ == PathBy::name && scope != ScopeId::none)
      by_name_[tables_.scopes.name[scope]] = {tables_.scopes.kind[scope], row};
  }

  // Gives that, unless stacks share it out. A thread's stretch is within the slice.
  PathResult::Row* add_to_its_row(const Owned& owned, size_t slice) {
    const ScopeTable& scopes = tables_.scopes;
    auto [time, name, kind] = owned.stretch;
    const ScopeId scope = owned.thread != ThreadId::none ? graph_.slices[owned.thread].scope(slice)
                          : owned.task != TaskId::none   ? tables_.tasks.launch[owned.task]
                                                         : ScopeId::none;
    const NodeTimes* stacks = nullptr;
    if (by_ == PathBy::function && owned.task != TaskId::none) {
      stacks = scope != ScopeId::none ? stacks_.of_launch(scope) : nullptr;
    } else if (owned.thread != ThreadId::none && by_ != PathBy::kind &&
               (by_ == PathBy::function || scope == ScopeId::none)) {
      stacks = stacks_.of_slice(owned.thread, slice);
    }
    if (stacks != nullptr) {
      share_out(*stacks, time.length_ns(),
                [&](uint32_t node, int64_t part_ns) { count(by_node_[node], owned.is_inferred, part_ns); });
      return nullptr;
    }
    if (scope != ScopeId::none && name.data() == tables_.strings[scopes.name[scope]].data())
      name = names_.text(scopes.name[scope]);
    if (const ScopeId op = by_ == PathBy::op ? operator_around(tables_, scope) : ScopeId::none;
        op != ScopeId::none) {
      name = names_.text(scopes.name[op]);
      kind = tables_.kinds[scopes.kind[op]];
    }
    if (by_ == PathBy::kind) name = kind;
    auto& [texts, row] = by_text_[{name.data(), kind.data()}];
    texts = {name, kind};
    count(row, owned.is_inferred, time.length_ns());
    return &row;
  }

  // As a finding's source.
  uint32_t shown_node(uint32_t node) const {
    if (tree_.nodes[node].own != 0) return tree_.nodes[node].own;
    for (uint32_t at = node; at != 0; at = tree_.nodes[at].caller) {
      if (tree_.place_of(at).owner == CodeOwner::package) return at;
    }
    return node;
  }

  const Tables& tables_;
  const Dependencies& graph_;
  PathBy by_;
  FoldedNames names_{tables_};
  StackTree tree_;
  SliceStacks stacks_;
  std::unordered_map<Addresses, std::pair<std::pair<std::string_view, std::string_view>, PathResult::Row>,
                     AddressHash>
      by_text_;
  Column<StringId, std::pair<ScopeKind, PathResult::Row*>> by_name_{tables_.strings.size()};  // of those
  std::map<uint32_t, PathResult::Row> by_node_;
};

}  // namespace

std::string_view gap_name(LinkType type) {
  switch (type) {
    case LinkType::supply:
      return "(data workers)";
    case LinkType::stream:
      return "(between queued tasks)";
    case LinkType::launch:
      return "(from launch to start)";
    case LinkType::stream_wait:
      return "(from one stream to another)";
    case LinkType::hand_over:
    case LinkType::hand_back:
      return "(from one thread to another)";
    default:
      return "(unexplained)";
  }
}

std::vector<PathStretch> path_stretches(const Tables& tables, const Tables& rank, Interval range) {
  std::vector<PathStretch> stretches;
  std::vector<Turn> turns = turns_on_path(tables, rank);
  // What a step waits for shows in those that follow it.
  constexpr ptrdiff_t kLaterTurns = 2;
  const auto after =
      std::ranges::find_if(turns, [&](const Turn& turn) { return turn.bounds.start_ns >= range.end_ns; });
  turns.erase(after + std::min(kLaterTurns, turns.end() - after), turns.end());
  std::erase_if(turns, [&](const Turn& turn) { return turn.bounds.end_ns <= range.start_ns; });
  if (turns.empty()) return stretches;
  const Dependencies graph = find_dependencies(tables, turns);
  PathWalker(tables, graph, PathBy::function).walk([&](const Owned& owned) {
    if (owned.thread == ThreadId::none) return stretches.push_back(owned.stretch);
    const Slices& slices = graph.slices[owned.thread];
    for_each_slice_back(slices, owned.stretch.time, [&](size_t place, Interval part) {
      stretches.push_back(stretch_of(tables, slices.scope(place), part));
    });
  });
  std::erase_if(stretches, [&](const PathStretch& stretch) { return stretch.time.start_ns >= range.end_ns; });
  std::ranges::reverse(stretches);
  return stretches;
}

void PathResult::Row::merge(const Row& other) {
  accumulate(path_ns, other.path_ns);
  accumulate(inferred_ns, other.inferred_ns);
}

void PathResult::merge(const PathResult& later) {
  rank = later.rank;
  steps += later.steps;
  for (const auto& [key, more] : later.rows) rows[key].merge(more);
  families.fold(
      later.families, rows, [](auto& key) -> auto& { return key.first; }, std::mem_fn(&Row::merge));
}

PathResult analyse_path(const Tables& tables, const Tables& rank, PathBy by) {
  PathResult result{.rank = rank.rank.value_or(0)};
  const std::vector<Turn> turns = turns_on_path(tables, rank);
  if (turns.empty()) return result;
  if (census_of(rank)->finished > 0) {
    result.steps = static_cast<uint64_t>(std::ranges::count_if(
        turns, [&](const Turn& turn) { return tables.window.holds(turn.step.start_ns); }));
  }
  const Dependencies graph = find_dependencies(tables, turns);
  PathSums sums(tables, rank, graph, by);
  PathWalker(tables, graph, by).walk([&](const Owned& owned) { sums.add(owned); });
  sums.put_into(result);
  return result;
}

PathResult path_of_first_rank(const Trace& trace, PathBy by) {
  std::vector<Piece> pieces = pieces_of(trace);
  std::erase_if(pieces, [](const Piece& piece) { return piece.place > 0; });
  return merged(pieces,
                [&](const Tables& tables, const Tables& rank) { return analyse_path(tables, rank, by); });
}

}  // namespace opscope
