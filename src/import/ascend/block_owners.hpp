#pragma once

#include <algorithm>
#include <unordered_map>

#include "import/ascend/scope_index.hpp"

namespace opscope::ascend {

// A table of blocks names the operator that asked for a block, and not its thread.
class BlockOwners {
 public:
  explicit BlockOwners(const ScopeTable& scopes) : scopes_(scopes), index_(scopes) {
    for (const ScopeId id : scopes.ids()) {
      std::vector<ThreadId>& threads = threads_[scopes.name[id]];
      const bool known = std::find(threads.begin(), threads.end(), scopes.thread[id]) != threads.end();
      if (!known && threads.size() < kMaxThreads) threads.push_back(scopes.thread[id]);
    }
  }

  ThreadId thread_of(StringId name, int64_t time_ns) {
    for (const ThreadId thread : threads_[name]) {
      if (index_.find(thread, time_ns, [&](ScopeId id) { return scopes_.name[id] == name; }) != ScopeId::none)
        return thread;
    }
    return ThreadId::none;
  }

 private:
  static constexpr size_t kMaxThreads = 64;

  const ScopeTable& scopes_;
  ScopeIndex index_;
  std::unordered_map<StringId, std::vector<ThreadId>> threads_;
};

}  // namespace opscope::ascend
