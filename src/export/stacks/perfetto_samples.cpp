// The field numbers are those of Perfetto's perfetto_trace.proto.
#include "export/stacks/perfetto_samples.hpp"

#include <protozero/pbf_writer.hpp>

#include "analysis/stacks/sightings.hpp"
#include "report/source_text.hpp"

namespace opscope {
namespace {

class SamplePackets {
 public:
  SamplePackets(const StackTree& tree, uint32_t sequence, PieceOutput& out)
      : tree_(tree),
        sequence_(sequence),
        out_(out),
        has_stack_(tree.nodes.size()),
        has_frame_(tree.places.size()) {
    packet(kStateCleared, [](Writer& body) {
      Writer interned(body, kInterned);
      add_text(interned, kMappingPaths, 1, "python");
      Writer mapping(interned, kMappings);
      mapping.add_uint64(1, 1);
      mapping.add_uint64(7, 1);
    });
  }

  void add(uint32_t node, int64_t time_ns, int64_t pid, int64_t tid) {
    constexpr int32_t kUserMode = 2;
    packet(kNeedsState, [&](Writer& body) {
      body.add_uint64(kTimestamp, static_cast<uint64_t>(time_ns));
      if (!has_stack_[node]) intern_stack(body, node);
      Writer sample(body, kPerfSample);
      sample.add_uint32(2, static_cast<uint32_t>(pid));
      sample.add_uint32(3, static_cast<uint32_t>(tid));
      sample.add_uint64(4, node);
      sample.add_enum(5, kUserMode);
    });
    out_.flush_if_full();
  }

 private:
  using Writer = protozero::pbf_writer;
  enum PacketField : uint8_t {
    kTimestamp = 8,
    kSequence = 10,
    kInterned = 12,
    kSequenceFlags = 13,
    kPerfSample = 66
  };
  enum SequenceFlag : uint8_t { kStateCleared = 1, kNeedsState = 2 };
  enum InternedField : uint8_t {
    kFunctionNames = 5,
    kFrames = 6,
    kStacks = 7,
    kMappingPaths = 17,
    kMappings = 19
  };

  template <typename Fill>
  void packet(SequenceFlag flag, Fill fill) {
    Writer trace(out_.bytes);
    Writer body(trace, 1);
    body.add_uint32(kSequence, sequence_);
    body.add_uint32(kSequenceFlags, flag);
    fill(body);
  }

  static void add_text(Writer& interned, InternedField field, uint64_t id, const std::string& text) {
    Writer entry(interned, field);
    entry.add_uint64(1, id);
    entry.add_string(2, text);
  }

  void intern_stack(Writer& body, uint32_t innermost) {
    has_stack_[innermost] = true;
    std::vector<uint32_t> places;
    for (uint32_t node = innermost; node != 0; node = tree_.nodes[node].caller)
      places.push_back(tree_.nodes[node].place);
    Writer interned(body, kInterned);
    for (const uint32_t place : places) {
      if (has_frame_[place]) continue;
      has_frame_[place] = true;
      add_text(interned, kFunctionNames, place, frame_text(tree_.places[place].source));
      Writer frame(interned, kFrames);
      frame.add_uint64(1, place);
      frame.add_uint64(2, place);
      frame.add_uint64(3, 1);
    }
    Writer stack(interned, kStacks);
    stack.add_uint64(1, innermost);
    for (auto place = places.rbegin(); place != places.rend(); ++place) stack.add_uint64(2, *place);
  }

  const StackTree& tree_;
  uint32_t sequence_;
  PieceOutput& out_;
  std::vector<bool> has_stack_, has_frame_;
};

}  // namespace

void write_perfetto_samples(const Tables& tables, const Tables& rank, const Placement& placement,
                            int64_t origin_ns, uint32_t sequence, PieceOutput& out) {
  constexpr int64_t kMostRepeats = 1 << 16;
  if (tables.samples.empty()) return;
  Column<ProcessId, int64_t> pids(tables.processes.size());
  for (const ThreadId id : tables.threads.ids())
    pids[tables.threads[id].process] = placement.threads[id]->pid;
  StackTree tree;
  const std::vector<Sighting> sightings = sightings_of(tables, rank, tree);
  SamplePackets packets(tree, sequence, out);
  for (const auto& [sample, node, role, thread, scope, is_idle] : sightings) {
    if (is_idle || node == 0) continue;
    const int64_t tid = thread != ThreadId::none ? placement.threads[thread]->tid : sample.tid;
    // Perfetto counts samples, so each look at a thread that was still gets its own.
    const int64_t count = std::min<int64_t>(sample.count, kMostRepeats);
    for (int64_t back = count - 1; back >= 0; --back)
      packets.add(node, std::max<int64_t>(sample.time_ns - sample.duration_ns / count * back - origin_ns, 0),
                  pids[sample.process], tid);
  }
}

}  // namespace opscope
