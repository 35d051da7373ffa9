#include "model/join.hpp"

#include <algorithm>
#include <memory>
#include <span>
#include <tuple>

#include "base/error.hpp"
#include "model/outline.hpp"
#include "model/row_fields.hpp"

namespace opscope {
namespace {

// Gives a source's ids their values in the tables that it is being appended to.
class Renumbering {
 public:
  Renumbering(Tables& into, const Tables& from)
      : processes_(into.processes.size()),
        threads_(into.threads.size()),
        scopes_(into.scopes.size()),
        tasks_(into.tasks.size()),
        nodes_(into.nodes.size()),
        origins_(into.origins.size()),
        geometries_(into.geometries.size()),
        frames_(into.frames.size()) {
    if (std::max(scopes_ + from.scopes.size(), tasks_ + from.tasks.size()) >= index_of(ScopeId::none)) {
      throw Error("more than 4 billion events in one rank");
    }
    for (const StringId id : from.strings.ids()) strings_.add(into.strings.intern(from.strings[id]));
  }

  template <typename... Fields>
  void operator()(Fields&... fields) const {
    (renumber(fields), ...);
  }

 private:
  template <typename Id>
  static void shift(Id& id, size_t by) {
    if (id != Id::none) id = static_cast<Id>(index_of(id) + by);
  }

  template <typename Other>
  void renumber(Other& /*field*/) const {}
  template <typename Id>
  void renumber(MaybeLink<Id>& link) const {
    renumber(link.id);
  }
  void renumber(StringId& id) const { id = strings_[id]; }
  void renumber(ProcessId& id) const { shift(id, processes_); }
  void renumber(ThreadId& id) const { shift(id, threads_); }
  void renumber(ScopeId& id) const { shift(id, scopes_); }
  void renumber(TaskId& id) const { shift(id, tasks_); }
  void renumber(NodeId& id) const { shift(id, nodes_); }
  void renumber(OriginId& id) const { shift(id, origins_); }
  void renumber(GeometryId& id) const { shift(id, geometries_); }
  void renumber(FrameId& id) const { shift(id, frames_); }

  Column<StringId, StringId> strings_;
  size_t processes_, threads_, scopes_, tasks_, nodes_, origins_, geometries_, frames_;
};

void append(Tables& into, const Tables& from) {
  const Renumbering renumber(into, from);
  const auto copy = [&](auto& table, const auto& more) {
    table.list_columns([&](auto, auto, auto column, auto) {
      auto& all = table.*column;
      const auto first = all.insert(all.end(), (more.*column).begin(), (more.*column).end());
      std::for_each(first, all.end(), [&](auto& field) { renumber(field); });
    });
  };
  copy(into.scopes, from.scopes);
  copy(into.tasks, from.tasks);
  into.tasks.excluded.resize(into.tasks.size(), 0);
  for_each_small_table(
      [&](std::string_view /*name*/, auto& rows, const auto& more) {
        for (auto row : more) {
          for_each_field(row, renumber);
          rows.push_back(std::move(row));
        }
      },
      into, from);
  PackedRows<StepRow> steps = from.packed_steps;
  steps.change_each([&](StepRow& step) { for_each_field(step, renumber); });
  into.packed_steps.append(steps);
  into.has_other_tasks = into.has_other_tasks || from.has_other_tasks;
  if (from.quality.events > 0) into.end_ns = std::max(into.end_ns, from.end_ns);
  into.world_size = std::max(into.world_size, from.world_size);
  into.quality.merge(from.quality);
}

// Processes may register their kinds in different orders.
void take_kinds(Tables& source, KindNames& all) {
  std::vector<ScopeKind> shared;
  for (const std::string& name : source.kinds.registered()) shared.push_back(all.intern(name));
  const auto share = [&](ScopeKind& kind) {
    if (const size_t at = index_of(kind) - kFirstRegisteredKind; at < shared.size()) kind = shared[at];
  };
  if (!shared.empty()) std::ranges::for_each(source.scopes.kind, share);
  for (Origin& origin : source.origins) share(origin.kind);
}

// Joins the sources' pieces as the sources were joined, so their processes and threads have the same rows.
auto load_of_all(std::vector<decltype(Tables::load)> loads) {
  return [loads = std::move(loads)](const Tables& outline, Window window) {
    const Window context = with_its_steps(outline, window);
    KindNames kinds = outline.kinds;
    Tables piece;
    for (const auto& load : loads) {
      Tables part = load(outline, context);
      take_kinds(part, kinds);
      if (&load == loads.data()) {
        piece = std::move(part);
      } else {
        append(piece, part);
      }
    }
    for (const ProcessId id : outline.processes.ids())
      piece.processes.at(index_of(id)).role = outline.processes[id].role;
    piece.device_gaps = outline.device_gaps;
    piece.quality.detail_every = outline.quality.detail_every;
    piece.quality.detail = outline.quality.detail;
    piece.rank = outline.rank;
    piece.kinds = std::move(kinds);
    piece.window = window;
    piece.whole_until_ns = context.end_ns;
    piece.has_other_tasks = outline.has_other_tasks;
    copy_steps(outline, piece);
    return piece;
  };
}

// Between two profiling cycles, or two recordings, nothing was being recorded.
void mark_breaks(std::span<Tables> sources) {
  std::optional<int64_t> until_ns;
  for (Tables& source : sources) {
    if (source.quality.events == 0) continue;
    if (until_ns && *until_ns < source.start_ns) {
      if (source.processes.empty() && !source.is_outline()) source.processes.add({});
      if (!source.processes.empty()) source.device_gaps.push_back({ProcessId{0}, *until_ns, source.start_ns});
    }
    until_ns = std::max(until_ns.value_or(source.end_ns), source.end_ns);
  }
}

// If one source is an outline, all become that.
Tables join_rank(std::span<Tables> sources) {
  mark_breaks(sources);
  std::vector<decltype(Tables::load)> loads;
  std::vector<Stretch> stretches;
  const bool is_outline = std::ranges::any_of(sources, &Tables::is_outline);
  for (Tables& source : sources) {
    if (is_outline && !source.is_outline()) {
      const auto held = std::make_shared<Tables>();
      append(*held, source);
      held->kinds = source.kinds;
      make_outline(source, [held](Window /*window*/) {
        Tables copy{.kinds = held->kinds};
        append(copy, *held);
        return copy;
      });
      source.stretches = {{}};
    }
    if (is_outline) loads.push_back(std::exchange(source.load, {}));
    stretches.insert(stretches.end(), source.stretches.begin(), source.stretches.end());
    if (&source == sources.data()) continue;
    append(sources.front(), source);
    source = Tables{};
  }
  Tables rank = std::move(sources.front());
  if (sources.size() > 1) sort_steps(rank);
  if (!is_outline) return rank;
  rank.load = load_of_all(std::move(loads));
  rank.stretches = std::move(stretches);
  plan_windows(rank);
  return rank;
}

}  // namespace

Trace join_ranks(std::vector<Tables> sources) {
  KindNames kinds;
  for (Tables& source : sources) take_kinds(source, kinds);
  for (Tables& source : sources) source.kinds = kinds;
  for (Tables& source : sources) source.rank = source.rank.value_or(0);
  const auto place = [](const Tables& source) {
    return std::tuple(*source.rank, source.quality.events == 0, source.start_ns);
  };
  // Tables are large, and slow to sort.
  std::vector<Tables*> order;
  order.reserve(sources.size());
  for (Tables& source : sources) order.push_back(&source);
  std::ranges::stable_sort(order, {}, [&](const Tables* source) { return place(*source); });
  Trace trace;
  trace.ranks.reserve(sources.size());
  for (const Tables* source : order) trace.quality.merge(source->quality);
  std::vector<Tables> of_rank;
  for (size_t at = 0; at < order.size(); ++at) {
    of_rank.push_back(std::move(*order[at]));
    if (at + 1 < order.size() && order[at + 1]->rank == of_rank.front().rank) continue;
    trace.ranks.push_back(join_rank(of_rank));
    of_rank.clear();
  }
  return trace;
}

}  // namespace opscope
