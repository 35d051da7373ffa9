// The timeline that TensorFlow 1 makes from a run's step statistics. Each device and stream is a process.
#include "base/text.hpp"
#include "import/chrome/device_api.hpp"
#include "import/chrome/producers.hpp"
#include "import/text_match.hpp"
#include "model/task_class.hpp"

namespace opscope::chrome {
namespace {

class TensorFlow1Timeline final : public Timeline {
 public:
  TensorFlow1Timeline() : Timeline("TensorFlow 1") {}

 private:
  void on_range(const Event& event) override {
    // "/gpu:0/stream:12 Compute", or "/device:GPU:0/stream:12 Compute" in later versions.
    const std::string process = to_lower(process_name(number_of(event.pid)));
    const std::optional<int64_t> stream = number_after(process, "/stream:");
    // These two repeat the numbered streams.
    if (contains(process, "/stream:all") || contains(process, "/memcpy")) return;

    // A kernel's label adds the type and the kernel's name to the node: "dense/MatMul:MatMul@@sgemm".
    const std::string label = event.arg("name").text();
    const std::string_view node = std::string_view(label).substr(0, label.find_first_of(":@#"));
    const LaunchKey key{.id = index_of(builder().intern(node))};
    if (stream) {
      const TaskId task = add_task(event, label, number_after(process, "gpu:").value_or(0), *stream);
      if (!node.empty()) builder().seek_launch(key, task);
      return;
    }
    const bool awaits_input =
        event.name.starts_with("IteratorGetNext") || event.name.starts_with("QueueDequeue");
    const ScopeId scope =
        builder().add_scope(scope_row(event, awaits_input ? ScopeKind::data : ScopeKind::op));
    builder().offer_launch(key, scope);
    add_text_argument(scope, "node", node);
  }

  TaskId add_task(const Event& event, std::string_view label, int64_t device, int64_t stream) {
    const size_t kernel = label.find("@@");
    const std::string_view name = kernel != std::string_view::npos ? label.substr(kernel + 2) : event.name;
    const auto is_copy = [](std::string_view text) {
      const std::string lower = to_lower(text);
      return lower.starts_with("memcpy") || lower.starts_with("memset");
    };
    return builder().add_task(
        {.start_ns = event.start_ns,
         .end_ns = event.end_ns,
         .name = builder().intern(name),
         .task_class = is_copy(event.name) || is_copy(name) ? TaskClass::memory : classify_kernel(name),
         .device = static_cast<int32_t>(device),
         .stream = stream});
  }
};

}  // namespace

std::unique_ptr<Timeline> tensorflow1_timeline(std::string_view head) {
  const bool is_tensorflow = contains(head, "\"Allocators\"") && contains(head, " Compute\"");
  return is_tensorflow ? std::make_unique<TensorFlow1Timeline>() : nullptr;
}

}  // namespace opscope::chrome
