#include "analysis/stacks/lines.hpp"

#include <cmath>

#include "analysis/durations.hpp"
#include "analysis/origins.hpp"
#include "analysis/scopes/passes.hpp"
#include "analysis/stacks/sightings.hpp"
#include "analysis/steps/step_bounds.hpp"
#include "base/text.hpp"

namespace opscope {
namespace {

// Autograd's threads run no Python, and work for the line that called backward().
constexpr const char* kBackwardKey = "";

bool is_backward(const Tables& tables, ScopeId scope) {
  for (; scope != ScopeId::none; scope = tables.scopes.parent[scope]) {
    if (is_engine_range(tables.strings[tables.scopes.name[scope]])) return true;
  }
  return false;
}

bool runs_backward(const StackTree& tree, uint32_t node) {
  const StackTree::Place& place = tree.place_of(node);
  return place.owner == CodeOwner::pytorch && place.source.function.ends_with("backward");
}

class LineCounter {
 public:
  LineCounter(const Tables& tables, const Tables& rank, WhichThreads threads)
      : tables_(tables),
        rank_(rank),
        threads_(threads),
        since_ns_(end_of_warmup_ns(rank).value_or(INT64_MIN)) {
    result_.follows_warmup = since_ns_ != INT64_MIN;
  }

  LinesResult count() && {
    const TracedCalls calls(tables_, result_.tree);
    result_.is_sampled = !tables_.samples.empty();
    result_.has_calls = !calls.empty();
    if (result_.is_sampled) add_samples();
    if (result_.has_calls) add_calls(calls);
    add_tasks(calls);
    return std::move(result_);
  }

 private:
  bool is_wanted(ThreadRole role, bool is_idle) const {
    return threads_ == WhichThreads::all ||
           (threads_ == WhichThreads::steps ? role == ThreadRole::steps : !is_idle);
  }

  // The same for the calls that do the same work on the device.
  std::string key_of(ScopeId op) const {
    const ScopeTable& scopes = tables_.scopes;
    return concat(tables_.strings[scopes.name[op]], "(", tables_.strings[scopes.shape[op]], ")");
  }

  void add_samples() {
    for (const Sighting& seen : sightings_of(tables_, rank_, result_.tree, since_ns_)) {
      const StackSample& sample = seen.sample;
      if (sample.time_ns <= since_ns_) continue;
      if (!is_wanted(seen.role, seen.is_idle)) {
        accumulate(result_.left_out_ns, sample.duration_ns);
        continue;
      }
      if (seen.node == 0) {
        result_.torn_samples += sample.count;
        continue;
      }
      const int64_t each_us = std::min<int64_t>(sample.duration_ns / 1000 / sample.count, 1'000'000);
      result_.by_node[seen.node].add({sample.duration_ns, is_waiting(sample.state) ? sample.duration_ns : 0,
                                      0, sample.count,
                                      each_us * each_us * std::min<int64_t>(sample.count, 1'000'000)});
      if (!tables_.has_device()) continue;
      if (runs_backward(result_.tree, seen.node)) {
        accumulate(result_.launches[kBackwardKey].seen_ns[seen.node], sample.duration_ns);
      } else if (const ScopeId op = operator_around(tables_, seen.scope); op != ScopeId::none) {
        accumulate(result_.launches[key_of(op)].seen_ns[seen.node], sample.duration_ns);
      }
    }
  }

  void add_calls(const TracedCalls& calls) {
    const ScopeTable& scopes = tables_.scopes;
    const ThreadRoles roles(rank_);
    Column<ScopeId, int64_t> self_ns(scopes.size());
    for (const ScopeId id : scopes.ids()) {
      if (calls.call[id] != id) continue;
      const int64_t time_ns =
          tables_.window
              .clip({std::max(scopes.start_ns[id], since_ns_), std::max(scopes.end_ns[id], since_ns_)})
              .length_ns();
      self_ns[id] += time_ns;
      const ScopeId caller =
          scopes.parent[id] != ScopeId::none ? calls.call[scopes.parent[id]] : ScopeId::none;
      if (caller != ScopeId::none) self_ns[caller] = std::max<int64_t>(self_ns[caller] - time_ns, 0);
    }
    for (const ScopeId id : scopes.ids()) {
      if (self_ns[id] == 0 || scopes.flags[id].excluded) continue;
      const Thread& thread = tables_.threads[scopes.thread[id]];
      const ThreadRole role = roles.of(thread.process, thread.tid, scopes.start_ns[id]);
      const uint32_t node = calls.node[id];
      accumulate(is_wanted(role, looks_idle(result_.tree, node, role)) ? result_.by_node[node].time_ns
                                                                       : result_.left_out_ns,
                 self_ns[id]);
      if (runs_backward(result_.tree, node))
        accumulate(result_.launches[kBackwardKey].seen_ns[node], self_ns[id]);
    }
  }

  void add_tasks(const TracedCalls& calls) {
    const TaskTable& tasks = tables_.tasks;
    std::map<std::pair<StringId, StringId>, LinesResult::Launches*> by_op;
    const bool has_backward = has_backward_work(tables_);
    for (const TaskId id : tasks.ids()) {
      const ScopeId launch = tasks.launch[id];
      if (!is_selected(tables_, id) ||
          (launch != ScopeId::none ? tables_.scopes.start_ns[launch] : tasks.start_ns[id]) <= since_ns_)
        continue;
      const uint32_t node = launch != ScopeId::none && !calls.empty() ? calls.node[launch] : 0;
      const ScopeId op = operator_around(tables_, launch);
      if (node == 0 && has_backward && is_backward(tables_, launch)) {
        accumulate(result_.launches[kBackwardKey].device_ns, tasks.duration_ns(id));
      } else if (node != 0 || op == ScopeId::none) {
        accumulate(result_.by_node[node].device_ns, tasks.duration_ns(id));
      } else {
        LinesResult::Launches*& launches = by_op[{tables_.scopes.name[op], tables_.scopes.shape[op]}];
        if (launches == nullptr) launches = &result_.launches[key_of(op)];
        accumulate(launches->device_ns, tasks.duration_ns(id));
      }
    }
  }

  const Tables &tables_, &rank_;
  WhichThreads threads_;
  int64_t since_ns_;
  LinesResult result_;
};

}  // namespace

void StackTime::add(const StackTime& more) {
  for (const auto field : {&StackTime::time_ns, &StackTime::waiting_ns, &StackTime::device_ns,
                           &StackTime::samples, &StackTime::squares_us2})
    accumulate(this->*field, more.*field);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): results of pieces are handed over
void LinesResult::merge(LinesResult other) {
  const std::vector<uint32_t> nodes = tree.absorb(other.tree);
  for (const auto& [node, time] : other.by_node) by_node[nodes[node]].add(time);
  for (const auto& [key, more] : other.launches) {
    Launches& own = launches[key];
    accumulate(own.device_ns, more.device_ns);
    for (const auto& [node, time_ns] : more.seen_ns) accumulate(own.seen_ns[nodes[node]], time_ns);
  }
  accumulate(torn_samples, other.torn_samples);
  accumulate(left_out_ns, other.left_out_ns);
  is_sampled = is_sampled || other.is_sampled;
  has_calls = has_calls || other.has_calls;
  follows_warmup = follows_warmup || other.follows_warmup;
}

LinesResult analyse_lines(const Tables& tables, const Tables& rank, WhichThreads threads) {
  return LineCounter(tables, rank, threads).count();
}

int64_t settle_device_time(LinesResult& lines) {
  int64_t unplaced_ns = lines.by_node[0].device_ns;
  lines.by_node.erase(0);
  for (const auto& [key, launches] : std::exchange(lines.launches, {})) {
    int64_t all_ns = 0;
    for (const auto& entry : launches.seen_ns) accumulate(all_ns, entry.second);
    if (all_ns == 0) accumulate(unplaced_ns, launches.device_ns);
    for (const auto& [node, seen_ns] : launches.seen_ns) {
      if (all_ns > 0)
        accumulate(lines.by_node[node].device_ns,
                   static_cast<int64_t>(__int128_t{launches.device_ns} * seen_ns / all_ns));
    }
  }
  return unplaced_ns;
}

int64_t LineTable::error_ns(const StackTime& part) const {
  // The part's samples are a share of a whole that is known, so the rest's variance counts too.
  const double share =
      all.time_ns > 0 ? static_cast<double>(part.time_ns) / static_cast<double>(all.time_ns) : 0;
  const double variance_us2 = static_cast<double>(part.squares_us2) * (1 - share) * (1 - share) +
                              static_cast<double>(all.squares_us2 - part.squares_us2) * share * share;
  const double one_sample_ns =
      static_cast<double>(all.time_ns) / static_cast<double>(std::max<int64_t>(all.samples, 1));
  return std::llround(std::max(1.96 * 1000 * std::sqrt(variance_us2), one_sample_ns));
}

LineTable line_table(const LinesResult& lines, bool by_function, bool only_own) {
  const StackTree& tree = lines.tree;
  const auto row_of = [&](uint32_t node) {
    return by_function ? tree.place_of(node).function : tree.nodes[node].place;
  };
  const auto from = [&](uint32_t node) { return only_own ? tree.nodes[node].own : node; };
  std::map<uint32_t, LineTable::Row> rows;
  std::vector<uint32_t> counted_for(tree.places.size());
  LineTable table;
  for (const auto& [node, time] : lines.by_node) {
    table.all.add(time);
    if (from(node) != 0) rows[row_of(from(node))].self.add(time);
    for (uint32_t up = from(node); up != 0; up = from(tree.nodes[up].caller)) {
      if (std::exchange(counted_for[row_of(up)], node) != node) rows[row_of(up)].total.add(time);
    }
  }
  for (auto& [place, row] : rows) {
    row.source = tree.places[place].source;
    row.is_own = tree.places[place].owner == CodeOwner::own;
    table.rows.push_back(std::move(row));
  }
  std::ranges::sort(table.rows, [](const LineTable::Row& a, const LineTable::Row& b) {
    return std::tie(b.self.time_ns, b.total.time_ns, a.source) <
           std::tie(a.self.time_ns, a.total.time_ns, b.source);
  });
  return table;
}

}  // namespace opscope
