// Starting and stopping, in the right order and in wrong ones.

#include <atomic>
#include <thread>

#include "recorder/recorder_test.hpp"
#include "support/process_status.hpp"

namespace opscope::test {
namespace {

using Control = RecorderTest;

bool last_error_has(std::string_view words) {
  return std::string_view(opscope_last_error()).find(words) != std::string_view::npos;
}

ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

TEST_F(Control, AWrongOrderGetsANamedError) {
  EXPECT_EQ(opscope_stop(), OPSCOPE_ERROR_NOT_STARTED);
  start();
  EXPECT_EQ(opscope_start(&options_), OPSCOPE_ERROR_ALREADY_STARTED);
  EXPECT_TRUE(is_recording());
  stop();
  EXPECT_EQ(opscope_stop(), OPSCOPE_ERROR_NOT_STARTED);
  EXPECT_FALSE(is_recording());
}

TEST_F(Control, ABadOptionIsNamedAndNothingStarts) {
  EXPECT_EQ(opscope_start(nullptr), OPSCOPE_ERROR_INVALID_ARGUMENT);
  EXPECT_TRUE(last_error_has("OPSCOPE_OUTPUT"));
  options_.pool_size = "plenty";
  EXPECT_EQ(opscope_start(&options_), OPSCOPE_ERROR_INVALID_ARGUMENT);
  EXPECT_TRUE(last_error_has("pool_size: 'plenty'"));
  EXPECT_FALSE(is_recording());
  EXPECT_FALSE(std::filesystem::exists(output_));
}

TEST_F(Control, AnotherJobsDirectoryIsRefused) {
  options_.job_id = "first";
  record([] { scopes(3); });
  options_.job_id = "second";
  EXPECT_EQ(opscope_start(&options_), OPSCOPE_ERROR_OUTPUT);
  EXPECT_TRUE(last_error_has("another job"));
  EXPECT_EQ(finished(read().tables, "work"), 3);
}

TEST_F(Control, ScopesThatCrossAStartOrAStopDoNoHarm) {
  Scope before{"before"};
  start();
  before.end();
  Scope across{"across"};
  AsyncScope request{"request"};
  Step step{1};
  stop();
  start();
  Scope second{"second"};
  across.end();
  request.end();
  step.end();
  second.end();
  opscope_end({12345});
  stop();
  const std::vector<ReadRecording> recordings = read_all();
  ASSERT_EQ(recordings.size(), 2);
  EXPECT_EQ(unfinished(recordings[0].tables), (Names{"across", "request"}));
  EXPECT_TRUE(recordings[0].tables.steps.at(0).unfinished);
  EXPECT_EQ(finished(recordings[1].tables, "second"), 1);
  EXPECT_EQ(recordings[1].tables.quality.events, 1);
  EXPECT_EQ(losses(recordings[1].tables.quality), Names{});
}

TEST_F(Control, TwoThreadsStartAndStopWhileAThirdRecords) {
  std::atomic<size_t> starts = 0;
  std::atomic<size_t> stops = 0;
  {
    const std::jthread worker([](const std::stop_token& done) {
      while (!done.stop_requested()) {
        OPSCOPE_SCOPE("outer");
        const AsyncScope request{"request"};
        scopes(10);
      }
    });
    const auto toggle = [&] {
      for (int turn = 0; turn < 100; ++turn) {
        starts += opscope_start(&options_) == OPSCOPE_OK ? 1 : 0;
        stops += opscope_stop() == OPSCOPE_OK ? 1 : 0;
      }
    };
    const std::jthread first(toggle);
    const std::jthread second(toggle);
  }
  EXPECT_EQ(starts, stops);
  const std::vector<ReadRecording> recordings = read_all();
  EXPECT_EQ(recordings.size(), starts);
  for (const ReadRecording& recording : recordings) {
    EXPECT_TRUE(recording.tables.quality.complete);
    EXPECT_EQ(losses(recording.tables.quality), Names{});
  }
}

TEST_F(Control, AThousandRecordingsLeaveNothingBehind) {
  const auto recordings = [&](int count) {
    for (int turn = 0; turn < count; ++turn) {
      const Recording recording(options_);
      ASSERT_TRUE(recording);
      scopes(100);
    }
  };
  recordings(50);
  const int64_t threads = process_status("Threads");
  const ptrdiff_t descriptors = open_descriptors();
  [[maybe_unused]] const int64_t mapped_kib = process_status("VmSize");
  [[maybe_unused]] const int64_t resident_kib = process_status("VmRSS");
  recordings(950);
  // A thread that has been joined may be listed for a moment more.
  EXPECT_LE(process_status("Threads"), threads + 1);
  EXPECT_EQ(open_descriptors(), descriptors);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  EXPECT_LT(process_status("VmSize") - mapped_kib, 200'000);
  EXPECT_LT(process_status("VmRSS") - resident_kib, 8'000);
#endif
  EXPECT_EQ(format::list_trace_files(output_).size(), 1000);
  EXPECT_EQ(pools(), 0);
}

TEST_F(Control, ErrnoIsLeftAlone) {
  errno = EDOM;
  const opscope_status started = opscope_start(&options_);
  scopes(100'000);
  set_thread_name("main");
  const opscope_status stopped = opscope_stop();
  EXPECT_EQ(errno, EDOM);
  EXPECT_EQ(started, OPSCOPE_OK);
  EXPECT_EQ(stopped, OPSCOPE_OK);
}

TEST_F(Control, TheProgramsRankComesLateAndBeatsTheLaunchers) {
  const int status = in_child([&] {
    setenv("RANK", "3", 1);
    start();
    stop();
    start();
    scopes(1);
    set_rank(5);
    stop();
  });
  ASSERT_EQ(status, 0);
  const std::vector<ReadRecording> recordings = read_all();
  EXPECT_EQ(recordings.at(0).tables.rank, 3);
  EXPECT_EQ(recordings.at(1).tables.rank, 5);
}

}  // namespace
}  // namespace opscope::test
