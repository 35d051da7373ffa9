#include "export/event_ids.hpp"

#include <xxhash.h>

namespace opscope {
namespace {

int64_t hash_of(const Tables& tables, StringId name, std::array<int64_t, 4> numbers) {
  const std::string_view text = tables.strings[name];
  const uint64_t seed =
      XXH3_64bits_withSeed(text.data(), text.size(), static_cast<uint64_t>(tables.rank.value_or(0)));
  return static_cast<int64_t>(XXH3_64bits_withSeed(numbers.data(), sizeof numbers, seed) >> 12 | uint64_t{1}
                                                                                                     << 52);
}

}  // namespace

EventIds::EventIds(const Tables& tables, Firsts firsts) : tables_(tables), firsts_(firsts) {
  if (tables.window.is_everything()) return;
  for (const ScopeId id : tables.scopes.ids())
    is_shared_.push_back(starts_here(tables, id) && tables.window.holds(tables.scopes.end_ns[id]) ? 0 : 1);
  for (const TaskId task : tables.tasks.ids()) {
    if (tables.tasks.launch[task] != ScopeId::none && !starts_here(tables, task))
      is_shared_[tables.tasks.launch[task]] = 1;
  }
}

int64_t EventIds::hash(ScopeId id) const {
  const ScopeTable& scopes = tables_.scopes;
  return hash_of(tables_, scopes.name[id],
                 {scopes.start_ns[id], scopes.end_ns[id], static_cast<int64_t>(scopes.thread[id])});
}

int64_t EventIds::operator()(TaskId id) const {
  const TaskTable& tasks = tables_.tasks;
  if (tables_.window.is_everything()) return firsts_.task + static_cast<int64_t>(id);
  return hash_of(tables_, tasks.name[id],
                 {tasks.start_ns[id], tasks.end_ns[id], tasks.device[id], tasks.stream[id]});
}

}  // namespace opscope
