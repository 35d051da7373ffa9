#include "analysis/steps/transfer_waits.hpp"

#include "analysis/ranks/collective_match.hpp"
#include "model/scans.hpp"

namespace opscope {

TransferWaits::TransferWaits(const Tables& tables) : scopes_(tables.scopes) {
  if (tables.has_device()) return;
  std::map<ThreadId, std::vector<ScopeId>> transfers;
  std::map<StringId, bool> is_transfer;
  for (const ScopeId id : scopes_of_kind(scopes_, ScopeKind::communication)) {
    const auto [name, is_new] = is_transfer.try_emplace(scopes_.name[id]);
    const std::string_view text = tables.strings[name->first];
    if (is_new) name->second = text.starts_with("gloo:") && direction_of(text) != Direction::none;
    if (name->second) transfers[scopes_.thread[id]].push_back(id);
  }
  if (transfers.empty()) return;
  std::map<ThreadId, std::vector<int64_t>> moments_ns;
  for (const ThreadRun& run : thread_runs(tables)) {
    if (!transfers.contains(run.thread)) continue;
    std::vector<int64_t>& own_ns = moments_ns[run.thread];
    for (size_t row = run.first; row < run.end; ++row) {
      const auto id = static_cast<ScopeId>(row);
      own_ns.push_back(scopes_.start_ns[id]);
      if (!scopes_.flags[id].asynchronous) own_ns.push_back(scopes_.end_ns[id]);
    }
  }
  for (auto& [thread, own_ns] : moments_ns) {
    std::ranges::sort(own_ns);
    for (const ScopeId id : transfers[thread]) {
      const auto after = std::ranges::lower_bound(own_ns, scopes_.end_ns[id]);
      if (after != own_ns.begin() && after[-1] > scopes_.start_ns[id]) starts_ns_[id] = after[-1];
    }
  }
}

}  // namespace opscope
