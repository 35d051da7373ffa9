// What a framework or a compiler needs beyond opscope.hpp: graphs, steps on streams, subscriptions, listeners
// and stages. The C headers say what each does.
#ifndef OPSCOPE_RUNTIME_HPP
#define OPSCOPE_RUNTIME_HPP

#include <functional>
#include <opscope/opscope.hpp>

namespace opscope {
inline namespace OPSCOPE_DETAIL_BUILD {

// ---- Graphs ----

enum class Role : uint32_t {
  compute = OPSCOPE_NODE_COMPUTE,
  input = OPSCOPE_NODE_INPUT,
  collective = OPSCOPE_NODE_COLLECTIVE
};

struct TensorInfo {
  std::string element_type;
  std::vector<int64_t> dimensions;
  std::string layout{};
  int64_t producer = -1;  // of an input: the index of the node that makes it
};

struct NodeInfo {
  std::string name;
  std::string type;
  std::vector<TensorInfo> inputs{};
  std::vector<TensorInfo> outputs{};
  std::vector<opscope_task_id> tasks{};
  Role role = Role::compute;
  uint32_t block_count = 0;
};

// A graph that is loaded for as long as this lives. If it was loaded already, it stays its first owner's.
class [[nodiscard]] Graph : public Held {
 public:
  Graph(uint32_t id, int32_t device, const std::string& name, const std::vector<NodeInfo>& nodes) : id_(id) {
    std::vector<std::vector<opscope_node_tensor>> tensors;
    const auto view = [&](const std::vector<TensorInfo>& infos) {
      std::vector<opscope_node_tensor>& views = tensors.emplace_back();
      for (const TensorInfo& info : infos) {
        views.push_back({{info.element_type.c_str(), info.dimensions.data(), info.dimensions.size()},
                         info.layout.c_str(),
                         static_cast<uint32_t>(info.producer + 1)});
      }
      return views.data();
    };
    std::vector<opscope_node> views;
    views.reserve(nodes.size());
    for (const NodeInfo& node : nodes) {
      views.push_back({sizeof(opscope_node), node.name.c_str(), node.type.c_str(),
                       static_cast<uint32_t>(node.role), node.block_count, view(node.inputs),
                       node.inputs.size(), view(node.outputs), node.outputs.size(), node.tasks.data(),
                       node.tasks.size()});
    }
    const opscope_graph graph{sizeof(opscope_graph), id, device, name.c_str(), views.data(), views.size()};
    int32_t loaded_on = 0;
    owns_ = opscope_graph_device(id, &loaded_on) != OPSCOPE_OK;
    hold(opscope_describe_graph(&graph));
  }
  Graph(Graph&& other) noexcept : id_(other.id_) { *this = std::move(other); }
  Graph& operator=(Graph&& other) noexcept {
    if (this == &other) return *this;
    unload();
    id_ = other.id_;
    owns_ = std::exchange(other.owns_, false);
    hold(other.status());
    other.unload();
    return *this;
  }
  ~Graph() { unload(); }

  uint32_t id() const noexcept { return id_; }
  Status unload() noexcept {
    return let_go([this] { return owns_ ? opscope_unload_graph(id_) : OPSCOPE_OK; });
  }

 private:
  uint32_t id_;
  bool owns_ = false;
};

// An `op` scope with a node's name and shape. What is launched inside it belongs to the node.
class [[nodiscard]] NodeScope {
 public:
  NodeScope(uint32_t graph, size_t node) noexcept {
    if (OPSCOPE_DETAIL_KINDS() != 0) handle_ = opscope_node_begin(graph, static_cast<uint32_t>(node));
  }
  NodeScope(const NodeScope&) = delete;
  NodeScope& operator=(const NodeScope&) = delete;
  ~NodeScope() { end(); }

  void end() noexcept {
    if (handle_.node != 0) opscope_node_end(&handle_);
  }

 private:
  opscope_node_scope handle_{};
};

// A step that the device times, from the work that is queued on `stream` now to the work that is at its end.
class [[nodiscard]] StreamStep {
 public:
  StreamStep(int32_t device, void* stream, int64_t index) noexcept
      : device_(device), stream_(stream), index_(index), status_(mark(OPSCOPE_STEP_BEGIN, stream)) {}
  StreamStep(const StreamStep&) = delete;
  StreamStep& operator=(const StreamStep&) = delete;
  ~StreamStep() { end(); }

  Status status() const noexcept { return status_; }
  // On the step's own stream, unless another is given.
  Status forward_start() const noexcept { return forward_start(stream_); }
  Status backward_end() const noexcept { return backward_end(stream_); }
  Status forward_start(void* stream) const noexcept { return mark(OPSCOPE_STEP_FORWARD_START, stream); }
  Status backward_end(void* stream) const noexcept { return mark(OPSCOPE_STEP_BACKWARD_END, stream); }
  Status end() noexcept { return std::exchange(ended_, true) ? Status() : mark(OPSCOPE_STEP_END, stream_); }

 private:
  Status mark(opscope_step_point point, void* stream) const noexcept {
    return opscope_stream_step(device_, stream, index_, point);
  }

  int32_t device_;
  void* stream_;
  int64_t index_;
  Status status_;
  bool ended_ = false;
};

// ---- Callbacks, which must not throw ----

// Gets a graph's records, on a thread of its own, for as long as it lives.
class [[nodiscard]] Subscription : public Held {
 public:
  Subscription(uint32_t graph, std::function<void(const opscope_node_record&)> on_record,
               uint32_t capacity = 0) noexcept
      : on_record_(std::move(on_record)) {
    const auto call = [](void* self, const opscope_node_record* record) {
      static_cast<Subscription*>(self)->on_record_(*record);
    };
    const opscope_subscriber subscriber{sizeof(opscope_subscriber), call, this, -1, capacity};
    hold(opscope_subscribe(graph, &subscriber, &handle_));
  }
  Subscription(uint32_t graph, int fd, uint32_t capacity = 0) noexcept {
    const opscope_subscriber subscriber{sizeof(opscope_subscriber), nullptr, nullptr, fd, capacity};
    hold(opscope_subscribe(graph, &subscriber, &handle_));
  }
  ~Subscription() { end(); }

  Status end() noexcept {
    return let_go([this] { return opscope_unsubscribe(&handle_, &lost_); });
  }
  // Known once it has ended.
  uint64_t lost() const noexcept { return lost_; }

 private:
  std::function<void(const opscope_node_record&)> on_record_;
  opscope_subscription handle_{0};
  uint64_t lost_ = 0;
};

// Hears each command, and each device's opening or reset, for as long as it lives.
class [[nodiscard]] Listener : public Held {
 public:
  explicit Listener(std::function<void(const opscope_notice&)> hear) noexcept : hear_(std::move(hear)) {
    hold(opscope_add_listener(call, this));
  }
  ~Listener() { remove(); }

  Status remove() noexcept {
    return let_go([this] { return opscope_remove_listener(call, this); });
  }

 private:
  static void call(void* self, const opscope_notice* notice) { static_cast<Listener*>(self)->hear_(*notice); }

  std::function<void(const opscope_notice&)> hear_;
};

// ---- Stages ----

inline int64_t now_ns() noexcept { return opscope_now_ns(); }

inline int64_t stage_point(std::string_view stage, std::string_view flag) noexcept {
  return opscope_stage_point(stage.data(), stage.size(), flag.data(), flag.size());
}
inline void stage_cost(std::string_view stage, int64_t cost_ns) noexcept {
  opscope_stage_cost(stage.data(), stage.size(), cost_ns);
}
inline void launch_time(std::string_view op, int64_t start_ns, int64_t end_ns) noexcept {
  opscope_launch_time(op.data(), op.size(), start_ns, end_ns);
}
inline void launch_cost(std::string_view op, int64_t cost_ns) noexcept {
  opscope_launch_cost(op.data(), op.size(), cost_ns);
}
inline void stage_reset() noexcept { opscope_stage_reset(); }

}  // namespace OPSCOPE_DETAIL_BUILD
}  // namespace opscope

#endif  // OPSCOPE_RUNTIME_HPP
