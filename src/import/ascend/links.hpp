#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>

#include "import/ascend/scope_index.hpp"
#include "import/chrome/event.hpp"

namespace opscope::ascend {

// Where a flow begins or ends.
struct Point {
  int64_t pid = 0;
  int64_t tid = 0;
  int64_t time_ns = 0;

  bool operator==(const Point&) const = default;
};

// The ids that tie a timeline's events together. An operator puts its work in torch_npu's queue, another
// thread takes it out and calls CANN, and that call starts the task:
//
//   operator > Enqueue  --correlation_id-->  Dequeue > CANN call  --connection_id, or a flow-->  task
class Links {
 public:
  void add_flow(const chrome::Event& event, Point point);
  void add_enqueue(int64_t correlation, ScopeId scope) { enqueues_[correlation] = scope; }
  void add_dequeue(int64_t correlation, ScopeId scope) { dequeues_[scope] = correlation; }
  void add_call(int64_t connection, ScopeId scope) { calls_.try_emplace(connection, scope); }

  // Once all scopes are in `scopes`. `thread_of` gives the host thread of a point.
  void bind(const ScopeTable& scopes, std::function<ThreadId(const Point&)> thread_of);

  // The Enqueue, where the task went through the queue; else the CANN call or the framework's operator.
  ScopeId launch_of(const Point& task, std::optional<int64_t> connection) const;
  // When CANN had the task, which may be long after its Enqueue.
  Submission submission_of(const Point& task, std::optional<int64_t> connection) const;
  std::vector<BackwardLink> backward_links() const;

 private:
  struct PointHash {
    size_t operator()(const Point& point) const;
  };

  // Flows of one category, by their ends.
  class Flows {
   public:
    void add(char phase, std::string_view id, Point point);
    const Point* start_of(const Point& end) const;
    const std::vector<Point>& ends() const { return ends_; }

   private:
    struct End {
      size_t id;
      std::optional<Point> start;  // ids recur, so the start that was the latest when the end came
    };

    std::unordered_map<size_t, Point> starts_;
    std::unordered_map<Point, End, PointHash> by_end_;
    std::vector<Point> ends_;
  };

  ScopeId scope_at(const Point* point) const;
  ScopeId enqueue_behind(ThreadId thread, int64_t time_ns) const;

  Flows from_cann_, from_framework_, to_backward_;
  std::unordered_map<int64_t, ScopeId> enqueues_, calls_;
  std::unordered_map<ScopeId, int64_t> dequeues_;
  const ScopeTable* scopes_ = nullptr;
  std::unique_ptr<ScopeIndex> index_;
  std::function<ThreadId(const Point&)> thread_of_;
};

}  // namespace opscope::ascend
