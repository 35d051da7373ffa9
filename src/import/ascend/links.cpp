#include "import/ascend/links.hpp"

#include <xxhash.h>

namespace opscope::ascend {

size_t Links::PointHash::operator()(const Point& point) const { return XXH3_64bits(&point, sizeof point); }

void Links::Flows::add(char phase, std::string_view id, Point point) {
  // An id may be a number of 96 bits, or a time with decimals.
  const size_t key = XXH3_64bits(id.data(), id.size());
  if (phase == 's') starts_[key] = point;
  if (phase != 'f') return;
  const auto start = starts_.find(key);
  const End end{key, start == starts_.end() ? std::nullopt : std::optional(start->second)};
  if (by_end_.try_emplace(point, end).second) ends_.push_back(point);
}

const Point* Links::Flows::start_of(const Point& end) const {
  const auto flow = by_end_.find(end);
  if (flow == by_end_.end()) return nullptr;
  if (flow->second.start) return &*flow->second.start;
  const auto start = starts_.find(flow->second.id);
  return start == starts_.end() ? nullptr : &start->second;
}

void Links::add_flow(const chrome::Event& event, Point point) {
  const std::string_view category = event.category;
  Flows* flows = category == "HostToDevice" || category == "async_acl_npu" ? &from_cann_
                 : category == "async_npu"                                 ? &from_framework_
                 : category == "fwdbwd"                                    ? &to_backward_
                                                                           : nullptr;
  if (flows != nullptr && event.id) flows->add(event.phase, event.id.bare(), point);
}

void Links::bind(const ScopeTable& scopes, std::function<ThreadId(const Point&)> thread_of) {
  scopes_ = &scopes;
  index_ = std::make_unique<ScopeIndex>(scopes);
  thread_of_ = std::move(thread_of);
}

ScopeId Links::scope_at(const Point* point) const {
  return point == nullptr ? ScopeId::none : index_->find(thread_of_(*point), point->time_ns);
}

ScopeId Links::enqueue_behind(ThreadId thread, int64_t time_ns) const {
  const ScopeId dequeue = index_->find(thread, time_ns, [&](ScopeId id) { return dequeues_.contains(id); });
  if (dequeue == ScopeId::none) return dequeue;
  const auto enqueue = enqueues_.find(dequeues_.at(dequeue));
  return enqueue == enqueues_.end() ? ScopeId::none : enqueue->second;
}

ScopeId Links::launch_of(const Point& task, std::optional<int64_t> connection) const {
  // Level 0 has no CANN calls, but it has the flows that start from them.
  const Point* flow = from_cann_.start_of(task);
  const auto known = connection ? calls_.find(*connection) : calls_.end();
  const ScopeId call = known != calls_.end() ? known->second : scope_at(flow);
  const ScopeId op = scope_at(from_framework_.start_of(task));
  if (call == ScopeId::none) return op;
  const ThreadId thread = scopes_->thread[call];
  const ScopeId enqueue =
      enqueue_behind(thread, known != calls_.end() ? scopes_->start_ns[call] : flow->time_ns);
  if (enqueue != ScopeId::none) return enqueue;
  return op == ScopeId::none || scopes_->thread[op] == thread ? call : op;
}

Submission Links::submission_of(const Point& task, std::optional<int64_t> connection) const {
  const auto call = connection ? calls_.find(*connection) : calls_.end();
  if (call != calls_.end() && call->second != ScopeId::none) {
    return {scopes_->end_ns[call->second], scopes_->thread[call->second]};
  }
  const Point* flow = from_cann_.start_of(task);
  return flow != nullptr ? Submission{flow->time_ns, thread_of_(*flow)} : Submission{};
}

std::vector<BackwardLink> Links::backward_links() const {
  std::vector<BackwardLink> links;
  for (const Point& end : to_backward_.ends())
    links.push_back({scope_at(to_backward_.start_of(end)), scope_at(&end)});
  return links;
}

}  // namespace opscope::ascend
