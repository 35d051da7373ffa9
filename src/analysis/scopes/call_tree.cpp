#include "analysis/scopes/call_tree.hpp"

#include <unordered_map>

#include "analysis/durations.hpp"
#include "analysis/origins.hpp"
#include "model/task_class.hpp"

namespace opscope {
namespace {

// Finds frames by the numbers of one rank's names.
class FrameFinder {
 public:
  FrameFinder(const Tables& tables, CallTree& tree) : tables_(tables), names_(tables), tree_(tree) {
    tree.families = names_.families();
  }

  uint32_t scope(uint32_t parent, StringId name, ScopeKind kind) {
    return find(parent, names_[name], index_of(kind),
                [=, this] { return tree_.frame(parent, names_.text(name), tables_.kinds[kind]); });
  }
  uint32_t task(uint32_t parent, StringId name, TaskClass of) {
    return find(parent, name, 256 + index_of(of),
                [=, this] { return tree_.frame(parent, tables_.strings[name], class_name(of), true); });
  }

 private:
  using Place = std::pair<uint64_t, StringId>;  // the parent with the kind, and the name
  struct Hash {
    size_t operator()(const Place& place) const { return place.first * 1'000'003 + index_of(place.second); }
  };

  struct Found {
    Place place{UINT64_MAX, {}};
    uint32_t frame = 0;
  };

  // Steps repeat, so a frame is mostly followed by the one that followed it last time.
  template <typename Make>
  uint32_t find(uint32_t parent, StringId name, size_t kind, Make make) {
    const Place place{uint64_t{parent} << 9 | kind, name};
    const Found& guess = next_[last_];
    return last_ = guess.place == place ? guess.frame : look_up(place, make);
  }

  template <typename Make>
  [[gnu::noinline]] uint32_t look_up(Place place, Make make) {
    uint32_t& frame = known_[place];
    if (frame == 0) frame = make();
    next_.resize(tree_.frames.size());
    next_[last_] = {place, frame};
    return frame;
  }

  const Tables& tables_;
  FoldedNames names_;
  CallTree& tree_;
  uint32_t last_ = 0;
  std::vector<Found> next_{1};  // by frame
  std::unordered_map<Place, uint32_t, Hash> known_;
};

[[gnu::noinline]] void count_scopes(const Tables& tables, const ScopeTable::Of<uint32_t>& frames,
                                    const SelfTimes& self_ns, int64_t since_ns, CallTree& tree) {
  const ScopeTable& scopes = tables.scopes;
  const Window window = tables.window;
  CallTree::Frame* const all = tree.frames.data();
  for (const ScopeId id : scopes.ids()) {
    if (scopes.flags[id].excluded || scopes.end_ns[id] <= since_ns) continue;
    CallTree::Frame& frame = all[frames[id]];
    frame.count += window.holds(scopes.start_ns[id]) ? 1 : 0;
    accumulate(frame.self_ns, self_ns[id]);
  }
}

void add_frames(const CallTree& from, CallTree& into) {
  std::vector<uint32_t> own{0};
  for (const CallTree::Frame& more : std::span(from.frames).subspan(1)) {
    own.push_back(into.frame(own[more.parent], into.families.shown(more.name), more.kind, more.is_task));
    into.frames[own.back()].count += more.count;
    accumulate(into.frames[own.back()].self_ns, more.self_ns);
  }
}

}  // namespace

uint32_t CallTree::frame(uint32_t parent, std::string_view name, std::string_view kind, bool is_task) {
  const size_t hash = std::hash<std::string_view>()(name) * 31 + parent;
  for (auto [known, end] = by_hash.equal_range(hash); known != end; ++known) {
    const Frame& one = frames[known->second];
    if (one.parent == parent && one.name == name && one.kind == kind && one.is_task == is_task)
      return known->second;
  }
  frames.push_back({parent, std::string(name), std::string(kind), is_task});
  return by_hash.emplace(hash, static_cast<uint32_t>(frames.size() - 1))->second;
}

void CallTree::merge(const CallTree& other) {
  const size_t known = families.names.size();
  families.names.insert(other.families.names.begin(), other.families.names.end());
  add_frames(other, *this);
  if (frames.size() > kMostFamilyMembers) {
    std::vector<std::string_view> names;
    names.reserve(frames.size());
    for (const Frame& one : frames) names.push_back(one.name);
    families.find_among(std::move(names));
  }
  if (families.names.size() == known) return;
  const CallTree unfolded = std::exchange(*this, {.families = families});
  add_frames(unfolded, *this);
}

CallTree analyse_calls(const Tables& tables, const SelfTimes& self_ns, int64_t since_ns) {
  CallTree tree;
  FrameFinder finder(tables, tree);
  const ScopeTable& scopes = tables.scopes;
  Column<ThreadId, uint32_t> roots;
  for (const Thread& thread : tables.threads) {
    const bool is_main = tables.processes[thread.process].role == Process::Role::main;
    roots.push_back(is_main ? 0 : tree.frame(0, "(helper processes)", "user"));
  }
  ScopeTable::Of<uint32_t> frames(scopes.size());
  // Through pointers, which the stores cannot be taken to change.
  const ScopeId* const parents = scopes.parent.data();
  const StringId* const names = scopes.name.data();
  const ScopeKind* const kinds = scopes.kind.data();
  uint32_t* const own = frames.data();
  for (size_t row = 0, rows = scopes.size(); row < rows; ++row) {
    const uint32_t parent =
        parents[row] != ScopeId::none ? own[index_of(parents[row])] : roots[scopes.thread.data()[row]];
    own[row] = finder.scope(parent, names[row], kinds[row]);
  }
  count_scopes(tables, frames, self_ns, since_ns, tree);
  const TaskTable& tasks = tables.tasks;
  const Column<TaskId, OriginId> origins = origins_by_task(tables);
  std::vector<OriginId> path;
  for (const TaskId id : tasks.ids()) {
    const ScopeId launch = tasks.launch[id];
    if (!is_selected(tables, id) ||
        (launch != ScopeId::none ? scopes.end_ns[launch] : tasks.end_ns[id]) <= since_ns)
      continue;
    uint32_t frame = launch != ScopeId::none ? frames[launch] : 0;
    for (OriginId at = origins.empty() ? OriginId::none : origins[id]; at != OriginId::none;
         at = tables.origins[at].parent)
      path.push_back(at);
    for (; !path.empty(); path.pop_back())
      frame = finder.scope(frame, tables.origins[path.back()].name, tables.origins[path.back()].kind);
    frame = finder.task(frame, tasks.name[id], tasks.task_class[id]);
    ++tree.frames[frame].count;
    accumulate(tree.frames[frame].self_ns, tasks.duration_ns(id));
  }
  return tree;
}

}  // namespace opscope
