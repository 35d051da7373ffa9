// ONNX Runtime's session profile.
#include "import/chrome/device_api.hpp"
#include "import/chrome/producers.hpp"
#include "import/chrome/tensors.hpp"
#include "import/text_match.hpp"
#include "model/shape_text.hpp"
#include "model/task_class.hpp"

namespace opscope::chrome {
namespace {

class OnnxRuntimeTimeline final : public Timeline {
 public:
  OnnxRuntimeTimeline() : Timeline("ONNX Runtime") {}

 private:
  void on_range(const Event& event) override {
    if (event.category == "Node") return add_node(event);
    if (event.category == "Kernel") return add_task(event);
    if (event.category == "Session" && event.name == "model_run") {
      return builder().add_step({.start_ns = event.start_ns,
                                 .end_ns = event.end_ns,
                                 .thread = thread_of(event),
                                 .name = builder().intern(event.name)});
    }
    const bool is_start_up =
        event.name.starts_with("model_loading") || event.name == "session_initialization";
    const bool is_call = event.category == "Api";
    ScopeRow row = scope_row(event, is_call       ? ScopeKind::runtime
                                    : is_start_up ? ScopeKind::stage
                                                  : ScopeKind::user);
    row.flags.synchronizes = is_call && blocks_for_device(event.name);
    builder().add_scope(row);
  }

  // A node gives NODE_kernel_time, and before version 1.19 NODE_fence_before and NODE_fence_after too.
  void add_node(const Event& event) {
    ScopeRow row = scope_row(event, ScopeKind::op);
    std::string_view node = event.name;
    for (const std::string_view fence : {"_fence_before", "_fence_after"}) {
      if (!node.ends_with(fence)) continue;
      row.kind = ScopeKind::user;
      row.name = builder().intern(fence.substr(1));
      builder().add_scope(row);
      return;
    }
    constexpr std::string_view kSuffix = "_kernel_time";
    if (node.ends_with(kSuffix)) node.remove_suffix(kSuffix.size());
    const StringId event_name = row.name;
    if (const JsonValue type = event.arg("op_name")) row.name = intern(type);
    row.shape = shape_of(event.arg("input_type_shape"));
    const ScopeId scope = builder().add_scope(row);
    builder().offer_launch({.id = index_of(event_name)}, scope);
    add_text_argument(scope, "node", node);
    add_text_argument(scope, "provider", event.arg("provider").bare());
  }

  // [{"float": [1, 3]}, {"int64": [2]}]
  StringId shape_of(JsonValue inputs) {
    ShapeText text;
    inputs.for_each_element([&](JsonValue input) {
      input.for_each_member([&](std::string_view type, JsonValue dimensions) {
        text.tensor(element_name(type), read_dimensions(dimensions));
      });
    });
    return builder().intern(text.text());
  }

  // The profile does not say on which device a kernel ran. It names the node's event as its parent.
  void add_task(const Event& event) {
    const std::string_view name = event.name;
    const bool is_copy =
        name.starts_with("Memcpy") || name.starts_with("memcpy") || name.starts_with("hipMem");
    const TaskId task = builder().add_task({.start_ns = event.start_ns,
                                            .end_ns = event.end_ns,
                                            .name = builder().intern(name),
                                            .task_class = is_copy ? TaskClass::memory : classify_kernel(name),
                                            .stream = event.arg("stream").integer().value_or(0),
                                            .bytes = is_copy ? bytes_of(event.arg("size")) : kUnknown});
    if (const JsonValue parent = event.arg("parent_name")) {
      builder().seek_launch({.id = index_of(intern(parent))}, task);
    }
  }

  void on_finished(Tables& tables) override {
    for (size_t at = 0; at < tables.steps.size(); ++at) tables.steps[at].index = static_cast<int64_t>(at);
  }
};

}  // namespace

std::unique_ptr<Timeline> onnx_runtime_timeline(std::string_view head) {
  const bool has_session = contains(head, "\"Session\"") &&
                           (contains(head, "\"model_loading") || contains(head, "\"model_run\"") ||
                            contains(head, "\"session_initialization\""));
  const bool has_node = contains(head, "\"Node\"") && contains(head, "_kernel_time\"");
  return has_session || has_node ? std::make_unique<OnnxRuntimeTimeline>() : nullptr;
}

}  // namespace opscope::chrome
