#include "import/native/decode/launch_list.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/search.hpp"

namespace opscope {
namespace {

auto key_of(const LaunchList::Launch& launch) { return std::pair(launch.backend, launch.id); }

}  // namespace

void LaunchList::reserve(size_t count) {
  launches_.reserve(count);
  prefer_huge_pages(launches_.data(), count * sizeof(Launch));
}

void LaunchList::change_writer(uint32_t writer) {
  if (last_writer_) last_launches_[*last_writer_] = launches_.size() - 1;
  last_writer_ = writer;
}

void LaunchList::name_node(Launch& launch, format::NodeName node, bool begins_run) {
  nodes_.push_back(node);
  launch.node = nodes_.size();
  launch.begins_run = begins_run;
}

void LaunchList::cancel(uint32_t writer) {
  if (last_writer_ == writer) {
    launches_.back().is_cancelled = true;
  } else if (const auto last = last_launches_.find(writer); last != last_launches_.end()) {
    launches_[last->second].is_cancelled = true;
  }
}

void LaunchList::sort() {
  if (do_ids_rise_) return;
  if (!std::ranges::is_sorted(launches_, {}, &Launch::place))
    std::ranges::sort(launches_, {}, &Launch::place);
  are_ids_distinct_ = std::ranges::adjacent_find(launches_, {}, key_of) == launches_.end();
}

LaunchList::Launch* LaunchList::search(uint32_t backend, uint64_t id, int64_t start_ns) {
  const std::pair wanted(backend, id);
  const size_t place =
      partition_near(launches_, next_, [&](const Launch& launch) { return key_of(launch) < wanted; });
  next_ = partition_near(launches_, place, [&](const Launch& launch) { return key_of(launch) <= wanted; });
  const auto first = launches_.begin() + static_cast<ptrdiff_t>(place);
  const auto last = launches_.begin() + static_cast<ptrdiff_t>(next_);
  const auto own = launch_of_task(first, last, start_ns, kMostLaunchSkewNs, &Launch::time_ns);
  return id != 0 && own != last ? &*own : nullptr;
}

void LaunchList::answer(uint32_t backend, uint64_t id) {
  const std::pair wanted(backend, id);
  for (auto at = std::ranges::lower_bound(launches_, wanted, {}, key_of);
       id != 0 && at != launches_.end() && key_of(*at) == wanted; ++at) {
    if (at->has_task || at->is_cancelled) continue;
    at->has_task = true;
    return;
  }
}

void LaunchList::add_pending(Tables& tables, int64_t since_ns, bool has_drops) const {
  // One call may launch under several ids, and any of them may be the one that its tasks carry.
  std::unordered_set<ScopeId> answered;
  const auto is_call = [&](ScopeId scope) {
    return scope != ScopeId::none && tables.scopes.kind[scope] == ScopeKind::runtime;
  };
  for (const Launch& launch : launches_) {
    if (launch.has_task && has_drops) since_ns = std::max(since_ns, launch.time_ns);
    if ((launch.has_task || launch.is_cancelled) && is_call(launch.scope)) answered.insert(launch.scope);
  }
  for (const Launch& launch : launches_) {
    if (launch.has_task || launch.is_cancelled || launch.time_ns < since_ns) continue;
    if (!is_call(launch.scope) || answered.insert(launch.scope).second)
      tables.pending_launches.push_back({launch.scope, launch.thread, launch.time_ns});
  }
  std::ranges::sort(tables.pending_launches, {}, &PendingLaunch::time_ns);
}

}  // namespace opscope
