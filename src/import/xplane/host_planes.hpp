#pragma once

#include <map>
#include <unordered_map>
#include <utility>
#include <vector>

#include "import/xplane/xspace.hpp"
#include "model/builder.hpp"

namespace opscope::xplane {

// The id that a GPU API call shares with its tasks.
inline LaunchKey correlation_key(int64_t id) { return {.space = 0, .id = static_cast<uint64_t>(id)}; }

// The type and id by which one event hands work to another, on any thread or device.
using Context = std::pair<int64_t, int64_t>;
std::optional<Context> consumed_context(const Stats& stats);

// Makes scopes, steps and allocations from the planes of host threads.
class HostPlanes {
 public:
  HostPlanes(Space& space, TablesBuilder& builder) : space_(space), builder_(builder) {}

  void add(const Plane& plane);
  void finish();

  // The scope that first asked for this work, however many queues it went through. Valid after finish().
  ScopeId origin(Context context) const;

  // The call of this correlation id, if it is a wait or a synchronisation.
  ScopeId waiting_call(int64_t correlation) const;

 private:
  enum class Role : uint8_t { scope, allocation, release, end_marker, await };

  // What an event's name says, worked out once for each name.
  struct Meaning {
    StringId name{};
    ScopeKind kind = ScopeKind::user;
    Role role = Role::scope;
    bool synchronizes = false;
  };

  struct Consumer {
    ThreadId thread;
    int64_t start_ns;
    int64_t end_ns;
    Context context;
  };

  struct EndMarker {
    Consumer place;
    int64_t previous_start_ns;  // of the event before it on its thread
  };

  const Meaning& meaning_of(const EventMetadata& metadata);
  void add_line(const Plane& plane, const Line& line, ThreadId thread);
  ScopeId add_scope(const Event& event, ScopeRow row);
  void add_arguments(ScopeId scope, const Stats& stats);
  void add_allocation(const Event& event, ThreadId thread, bool release);
  void extend_to_end_markers();
  void size_releases();
  const Consumer* consumer_around(ScopeId scope) const;

  Space& space_;
  TablesBuilder& builder_;
  std::unordered_map<const EventMetadata*, Meaning> meanings_;
  std::map<Context, ScopeId> producers_;
  std::unordered_map<int64_t, ScopeId> waiting_calls_;
  std::vector<Consumer> consumers_;
  std::vector<EndMarker> end_markers_;
};

}  // namespace opscope::xplane
