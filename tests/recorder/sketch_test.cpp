// A block's sketch tells a reader what the block's events would have told it.

#include <random>
#include <thread>

#include "format/sketch.hpp"
#include "format/trace_file.hpp"
#include "format/trace_writer.hpp"
#include "model/outline.hpp"
#include "recorder/device_test.hpp"

namespace opscope::test {
namespace {

class Sketch : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    setenv("OPSCOPE_PIECE_EVENTS", "5000", 1);
    options_.on_full = "wait";
  }
  void TearDown() override {
    unsetenv("OPSCOPE_PIECE_EVENTS");
    DeviceTest::TearDown();
  }

  // Scopes of all lengths, of which some end before those inside them.
  void work(std::mt19937& random, bool launches) {
    std::vector<opscope_scope> open;
    for (int turn = 0; turn < 20'000 || !open.empty(); ++turn) {
      if (turn >= 20'000 || (!open.empty() && random() % 100 < 46 + open.size())) {
        const auto ended = random() % 500 == 0 ? open.begin() : open.end() - 1;
        opscope_end(*ended);
        open.erase(ended);
        continue;
      }
      const Arg serial{"serial", int64_t{turn}};
      open.push_back(opscope_begin(OPSCOPE_KIND_OP, "work", 4, &serial, random() % 2));
      if (random() % 50 == 0) counter("loss", turn);
      if (!launches || random() % 8 != 0) continue;
      backend_.report_launch(++launches_);
      task_now().named("gemm").launched_by(launches_).report();
    }
  }

  // Gives how many it took out.
  static size_t copy_without_sketches(const std::string& from, const std::string& to) {
    format::TraceFile file(from);
    format::BlockFile copy = format::BlockFile::planned(to, file.recording_id().value_or(0));
    format::BlockMaker maker;
    size_t sketches = 0;
    std::string payload;
    for (const format::TraceFile::Block& block : file.find_blocks()) {
      EXPECT_TRUE(file.read_payload(block, payload));
      format::ByteReader in(payload);
      if (format::sketched_bytes(payload) != 0) {
        in.number();
        in.text();
        ++sketches;
      }
      const std::string_view rest = in.rest();
      EXPECT_EQ(copy.append(maker.make(block.header.contents, {{&rest, 1}}, block.header.events_before)), 0);
    }
    return sketches;
  }

  // Its size, its steps, and the scopes and tasks that touch some windows.
  static Names outline_of(const std::string& path) {
    Progress progress;
    const Tables outline = outline_recording(path, progress, {}).tables;
    Names lines{fmt::format("{} events, {} to {}", outline.quality.events, outline.start_ns, outline.end_ns)};
    for (const StepRow& step : outline.steps)
      lines.push_back(fmt::format("step {} to {}", step.start_ns, step.end_ns));
    const int64_t window_ns = (outline.end_ns - outline.start_ns) / 40;
    for (int64_t start_ns = outline.start_ns; start_ns < outline.end_ns; start_ns += window_ns)
      describe_window(outline, {start_ns, start_ns + window_ns}, lines);
    return lines;
  }

 private:
  static void describe_window(const Tables& outline, Window window, Names& lines) {
    const Tables piece = outline.load(outline, window);
    const auto start_of = [&](ScopeId id) { return id != ScopeId::none ? piece.scopes.start_ns[id] : 0; };
    const auto first = static_cast<ptrdiff_t>(lines.size());
    for (const ScopeId id : piece.scopes.ids()) {
      const ScopeRow row = piece.scopes.row(id);
      if (window.touches({row.start_ns, row.end_ns}))
        lines.push_back(fmt::format("scope {} to {} in {}", row.start_ns, row.end_ns, start_of(row.parent)));
    }
    for (const Argument& row : piece.arguments) {
      if (window.touches({piece.scopes.start_ns[row.scope], piece.scopes.end_ns[row.scope]}))
        lines.push_back(fmt::format("serial {} of {}", row.integer, start_of(row.scope)));
    }
    for (const TaskId id : piece.tasks.ids()) {
      const TaskRow row = piece.tasks.row(id);
      if (window.touches({row.start_ns, row.end_ns}))
        lines.push_back(fmt::format("task {} from {}", row.start_ns, start_of(row.launch)));
    }
    std::sort(lines.begin() + first, lines.end());
  }

  uint64_t launches_ = 0;
};

TEST_F(Sketch, ARecordingReadsTheSameWithoutThem) {
  const Tables whole = record([&] {
    const Scope epoch{"epoch"};
    std::jthread other([&] {
      std::mt19937 random(2);
      work(random, false);
    });
    std::mt19937 random(1);
    for (int64_t index = 0; index < 6; ++index) {
      const Step step{index};
      work(random, true);
    }
  });
  const std::string sketched = format::list_trace_files(output_).at(0);
  const std::string plain = directory_.path() / "plain.opscope";
  ASSERT_GT(copy_without_sketches(sketched, plain), 0U);

  const Names lines = outline_of(sketched);
  EXPECT_EQ(lines.front(),
            fmt::format("{} events, {} to {}", whole.quality.events, whole.start_ns, whole.end_ns));
  EXPECT_GT(lines.size(), whole.scopes.size() + whole.arguments.size() + whole.tasks.size());
  EXPECT_TRUE(lines == outline_of(plain));
}

}  // namespace
}  // namespace opscope::test
