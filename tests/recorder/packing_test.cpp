// Tasks and launches come back as they were reported, though a block stores differences.

#include <random>

#include "format/trace_file.hpp"
#include "format/trace_writer.hpp"
#include "import/native/decode/recorded_tasks.hpp"
#include "recorder/device_test.hpp"

namespace opscope::test {
namespace {

class Packing : public DeviceTest {
 protected:
  struct Planned {
    std::string name;
    int64_t stream;
    uint64_t after_ns, duration_ns, launch, bytes;
    uint32_t grid;
  };

  // Times and ids jump both ways, by differences of every size. The first starts first.
  static std::vector<Planned> plan(size_t count) {
    std::mt19937_64 random(5);
    const auto up_to_bits = [&](uint64_t bits) { return random() >> (64 - bits + random() % bits); };
    std::vector<Planned> tasks;
    tasks.reserve(count);
    for (uint64_t serial = 0; serial < count; ++serial) {
      tasks.push_back({.name = fmt::format("kernel {}", random() % 300),
                       .stream = static_cast<int64_t>(random() % 3) - 1,
                       .after_ns = serial == 0 ? 0 : up_to_bits(30) * count + serial,
                       .duration_ns = up_to_bits(40),
                       .launch = up_to_bits(48) << 16 | (serial + 1),
                       .bytes = random() % 4 == 0 ? up_to_bits(62) : 0,
                       .grid = static_cast<uint32_t>(random() % 2 == 0 ? up_to_bits(32) : 0)});
    }
    return tasks;
  }

  void report(const Backend& backend, std::span<const Planned> tasks) const {
    for (const Planned& planned : tasks) {
      const Scope call{Kind::runtime, std::to_string(planned.launch)};
      backend.report_launch(planned.launch);
      const uint64_t start_ns = first_ns_ + planned.after_ns;
      DeviceTask task(0, planned.stream, start_ns, start_ns + planned.duration_ns);
      task.bytes = planned.bytes;
      task.geometry.grid[0] = planned.grid;
      ASSERT_TRUE(task.named(planned.name).launched_by(planned.launch).report()) << opscope_last_error();
    }
  }

  static void expect_tasks(const Tables& tables, std::vector<Planned> tasks) {
    std::ranges::sort(tasks, {}, &Planned::after_ns);
    ASSERT_EQ(tables.tasks.size(), tasks.size());
    std::vector<uint32_t> grids(tasks.size());
    for (const auto& [task, geometry] : tables.task_geometries)
      grids[index_of(task)] = tables.geometries[geometry].grid[0];
    for (const TaskId id : tables.tasks.ids()) {
      const TaskRow row = tables.tasks.row(id);
      const Planned& task = tasks[index_of(id)];
      ASSERT_EQ(
          fmt::format("{} {} {} {} {} {} {}", tables.strings[row.name], row.stream,
                      row.start_ns - tables.tasks.start_ns.front(), row.end_ns - row.start_ns,
                      name_of(tables, row.launch), std::max<int64_t>(row.bytes, 0), grids[index_of(id)]),
          fmt::format("{} {} {} {} {} {} {}", task.name, task.stream, task.after_ns, task.duration_ns,
                      task.launch, task.bytes, task.grid));
    }
  }

  uint64_t events_in_file() const {
    uint64_t events = 0;
    for (const auto& block : format::TraceFile(format::list_trace_files(output_).at(0)).find_blocks())
      events += block.header.contents.events;
    return events;
  }

  // After every launch of a test.
  uint64_t first_ns_ = static_cast<uint64_t>(now_ns()) + 1'000'000'000'000;
};

TEST_F(Packing, EveryFieldComesBack) {
  options_.on_full = "wait";
  const std::vector<Planned> tasks = plan(20'000);
  expect_tasks(record([&] { report(backend_, tasks); }), tasks);
}

TEST_F(Packing, APoolRepeatsTheFirstTasksOfItsChunk) {
  const std::vector<Planned> tasks = plan(60);
  const int status = in_child([&] {
    const Backend own("own", driver_);
    int32_t device = 0;
    own.open_device(device, "own");
    start();
    ASSERT_NO_FATAL_FAILURE(report(own, std::span(tasks).first(20)));
    while (events_in_file() < 40) usleep(10'000);
    report(own, std::span(tasks).subspan(20));
    raise(SIGKILL);
  });
  ASSERT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
      << "an alarm ends a child that waits in vain";
  expect_tasks(read().tables, tasks);
}

TEST_F(Packing, TasksThatRepeatTakeLittleRoomThoughTheirTimesAndIdsRise) {
  constexpr uint64_t kTasks = 100'000;
  options_.on_full = "wait";
  const Tables tables = record([&] {
    for (uint64_t launch = 1, end_ns = first_ns_; launch <= kTasks; ++launch) {
      const uint64_t start_ns = end_ns + 37;
      DeviceTask task(0, 7, start_ns, end_ns = start_ns + 1000 + launch % 5);
      task.geometry.grid[0] = 1 + launch % 5;
      task.named("gemm").launched_by(launch).report();
    }
  });
  EXPECT_EQ(tables.tasks.size(), kTasks);
  // The other blocks have the names of all earlier tests.
  size_t blocks = 0, bytes = 0;
  for (const auto& block : format::TraceFile(format::list_trace_files(output_).at(0)).find_blocks()) {
    if (block.header.contents.type != format::BlockType::events) continue;
    ++blocks;
    bytes += block.end() - block.offset;
  }
  EXPECT_LT(bytes, 1000 * blocks + kTasks / 10) << "each block spells the tasks out once";
}

TEST_F(Packing, APayloadWithNoiseComesBackAndTakesNoMoreRoomThanItsEntropy) {
  std::mt19937_64 random(9);
  for (const size_t bytes : {0, 4095, 4096, 300'000}) {
    std::string noise(bytes, 0);
    for (char& byte : noise) byte = static_cast<char>(26 * (random() % 4));
    for (const size_t around : {0, 50'000}) {
      const std::string before(around, 'a'), after(around, 'z');
      const std::array<std::string_view, 3> pieces{before, noise, after};
      const std::string path = fmt::format("{}-{}-{}.opscope", output_, bytes, around);
      format::BlockMaker maker;
      const std::string_view block = maker.make({}, {.pieces = pieces, .noise = &pieces[1]});
      if (bytes >= 4096) {
        EXPECT_LT(block.size(), bytes / 4 + 400) << "four values take two bits";
      }
      ASSERT_EQ(format::BlockFile::planned(path, 1).append(block), 0);
      format::TraceFile file(path);
      std::string payload;
      ASSERT_TRUE(file.read_payload(file.find_blocks().at(0), payload));
      EXPECT_EQ(payload, fmt::format("{}{}{}", before, noise, after));
    }
  }
}

TEST(RecordedTasks, FormsThatDifferInAnyByteAreKeptApart) {
  Names forms;
  for (size_t size = 0; size <= 40; ++size) {
    forms.emplace_back(size, '\0');
    for (size_t at = 0; at < size * 255; ++at)
      forms.emplace_back(size, '\0')[at / 255] = static_cast<char>(1 + at % 255);
  }
  RecordedTasks tasks;
  for (const std::string& form : forms) {
    tasks.add({.form = form});
    tasks.add({.form = form});
  }
  for (size_t at = 0; at < 2 * forms.size(); ++at)
    ASSERT_EQ(tasks.form(tasks.tasks()[at].form), forms[at / 2]);
  EXPECT_LT(tasks.form_count(), 3 * forms.size() / 2);
}

}  // namespace
}  // namespace opscope::test
