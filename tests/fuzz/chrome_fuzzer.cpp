// Any bytes as a Chrome trace, through the parser and the producers' handlers. The tables must be sound.
#include <cstdlib>

#include "base/error.hpp"
#include "support/chrome_text.hpp"

namespace {

using namespace opscope;

void require(bool holds) {
  if (!holds) std::abort();
}

void check(const Tables& tables) {
  const ScopeTable& scopes = tables.scopes;
  const auto is_range = [&](int64_t start_ns, int64_t end_ns) {
    return tables.start_ns <= start_ns && start_ns <= end_ns && end_ns <= tables.end_ns;
  };
  const auto is_link = [&](ScopeId id) { return id == ScopeId::none || index_of(id) < scopes.size(); };
  require(tables.start_ns > -kTimeLimitNs && tables.end_ns < kTimeLimitNs);
  for (const ScopeId id : scopes.ids()) {
    require(is_range(scopes.start_ns[id], scopes.end_ns[id]));
    require(scopes.parent[id] == ScopeId::none || scopes.parent[id] < id);
    require(index_of(scopes.thread[id]) < tables.threads.size());
    require(index_of(scopes.shape[id]) < tables.strings.size());
  }
  for (const TaskId id : tables.tasks.ids()) {
    require(is_range(tables.tasks.start_ns[id], tables.tasks.end_ns[id]) && is_link(tables.tasks.launch[id]));
  }
  for (const StepRow& step : tables.steps) require(is_range(step.start_ns, step.end_ns));
  for (const Collective& row : tables.collectives) require(is_link(row.scope));
  for (const BackwardLink& row : tables.backward_links)
    require(is_link(row.forward) && is_link(row.backward));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const std::string_view text(data, size);
  chrome::may_be_trace(text);
  try {
    const auto timeline = chrome::timeline_for(text);
    timeline->read("trace.json", test::bytes_from(text));
    for (const Tables& rank : timeline->finish_ranks()) check(rank);
  } catch (const Error&) {
    // Refusing is a right answer.
  }
  return 0;
}
