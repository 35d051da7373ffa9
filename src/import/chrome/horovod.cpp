// Horovod's timeline, in which each tensor is a process.
#include "base/text.hpp"
#include "import/chrome/producers.hpp"
#include "import/chrome/tensors.hpp"
#include "import/text_match.hpp"
#include "model/shape_text.hpp"

namespace opscope::chrome {
namespace {

constexpr std::string_view kStartTime = "start_time_since_epoch_in_micros";

// The other ranges are the negotiation before one of these, or its phases.
bool is_collective(std::string_view name) {
  return name == "ALLREDUCE" || name == "ALLGATHER" || name == "BROADCAST" || name == "ALLTOALL" ||
         name == "REDUCESCATTER" || name == "ADASUM" || name == "BARRIER";
}

class HorovodTimeline final : public Timeline {
 public:
  HorovodTimeline() : Timeline("Horovod") {}

  void on_event(const Event& event) override {
    const auto start_ns = event.phase == 'M' ? event.arg(kStartTime).microseconds_as_ns() : std::nullopt;
    if (start_ns) builder().set_time_base(*start_ns);
    Timeline::on_event(event);
  }

 private:
  void on_range(const Event& event) override {
    // A range named by a number marks when that rank was ready. Its length means nothing.
    if (parse_integer(event.name)) {
      const StringId name = builder().intern("rank " + std::string(event.name) + " ready");
      builder().tables().instants.push_back({event.start_ns, name, thread_of(event)});
      return;
    }
    ScopeRow row = scope_row(event, ScopeKind::communication);
    const std::string_view type = event.arg("dtype").bare();
    const JsonValue shape(event.arg("shape").bare());
    const std::vector<int64_t> dimensions = read_dimensions(shape);
    if (shape.is_array()) {
      ShapeText text;
      text.tensor(element_name(type), dimensions);
      row.shape = builder().intern(text.text());
    }
    const ScopeId scope = builder().add_scope(row);
    add_text_argument(scope, "tensor", process_name(number_of(event.pid)));
    if (is_collective(event.name)) {
      builder().tables().collectives.push_back(
          {.scope = scope,
           .name = row.name,
           .bytes = shape.is_array() ? tensor_bytes(type, dimensions) : kUnknown});
    }
  }
};

}  // namespace

std::unique_ptr<Timeline> horovod_timeline(std::string_view head) {
  // SageMaker's own timelines have the same start time, and none of Horovod's ranges.
  const bool is_horovod =
      contains(head, "\"NEGOTIATE_") ||
      (contains(head, kStartTime) && (contains(head, "\"ALLREDUCE\"") || contains(head, "\"CYCLE_START\"")));
  return is_horovod ? std::make_unique<HorovodTimeline>() : nullptr;
}

}  // namespace opscope::chrome
