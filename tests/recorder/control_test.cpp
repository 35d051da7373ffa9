// Starting and stopping, in the right order and in wrong ones.

#include <thread>

#include "recorder/recorder_test.hpp"
#include "support/process_status.hpp"

namespace opscope::test {
namespace {

using Control = RecorderTest;

ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

TEST_F(Control, AWrongOrderGetsANamedError) {
  EXPECT_EQ(opscope_start(client_, nullptr), OPSCOPE_ERROR_NOT_INITIALIZED);
  EXPECT_TRUE(last_error_has("before opscope_init"));
  ASSERT_EQ(init(), OPSCOPE_OK);
  EXPECT_EQ(init(), OPSCOPE_ERROR_ALREADY_INITIALIZED);
  EXPECT_FALSE(is_recording());
  EXPECT_EQ(opscope_stop(client_, nullptr), OPSCOPE_ERROR_NOT_STARTED);
  EXPECT_EQ(opscope_start(client_, nullptr), OPSCOPE_OK);
  EXPECT_TRUE(is_recording());
  EXPECT_EQ(opscope_stop(client_, nullptr), OPSCOPE_OK);
  EXPECT_EQ(opscope_stop(client_, nullptr), OPSCOPE_ERROR_NOT_STARTED);
  const opscope_client stale = client_;
  stop();
  EXPECT_EQ(finalize(), OPSCOPE_ERROR_NOT_INITIALIZED);
  EXPECT_STREQ(opscope_status_name(opscope_start(stale, nullptr)), "OPSCOPE_ERROR_NOT_INITIALIZED");
  EXPECT_FALSE(is_recording());
}

TEST_F(Control, StartsAreCountedByClientAndKind) {
  const Client first(options_);
  Client second;
  ASSERT_TRUE(first.start({Kind::op, Kind::data}) && first.start({Kind::op}) && second.start({Kind::data}));
  EXPECT_EQ(second.stop({Kind::data, Kind::op}).code(), OPSCOPE_ERROR_NOT_STARTED);
  ASSERT_TRUE(first.stop({Kind::op, Kind::data}));
  EXPECT_TRUE(is_recording(Kind::op) && is_recording(Kind::data) && !is_recording(Kind::user));
  ASSERT_TRUE(second.finalize());
  EXPECT_TRUE(is_recording(Kind::op) && !is_recording(Kind::data));
  ASSERT_TRUE(first.stop({Kind::op}));
  EXPECT_FALSE(is_recording());
}

TEST_F(Control, NothingIsRecordedBetweenAStopAndTheNextStartButWhatIsOpenEnds) {
  const Tables tables = record([&] {
    Scope across{"across"};
    AsyncScope request{"request"};
    ASSERT_EQ(opscope_stop(client_, nullptr), OPSCOPE_OK);
    scopes(5, "paused");
    opscope_instant("paused", 6);
    opscope_step_end(opscope_step_begin(1, "", 0, 0));
    opscope_step_mark();
    across.end();
    std::thread([&] { request.end(); }).join();
    ASSERT_EQ(opscope_start(client_, nullptr), OPSCOPE_OK);
    scopes(1, "again");
  });
  EXPECT_EQ(scope_names(tables), (Names{"across", "again", "request"}));
  EXPECT_EQ(unfinished(tables), Names{});
  EXPECT_EQ(tables.quality.events, 3);
}

TEST_F(Control, ASecondClientCannotSendTheRecordingElsewhere) {
  start();
  const Client other{Options((directory_.path() / "elsewhere").c_str())};
  EXPECT_EQ(other.status().code(), OPSCOPE_ERROR_OUTPUT);
  EXPECT_TRUE(last_error_has(output_));
}

TEST_F(Control, ListenersHearEachCommandWithTheirOwnPointersUntilRemoved) {
  const opscope_listener hear = [](void* user, const opscope_notice* notice) {
    static_cast<std::vector<uint32_t>*>(user)->push_back(notice->type);
    EXPECT_EQ(opscope_synchronize(), OPSCOPE_ERROR_IN_CALLBACK);
    EXPECT_NE(option("job_id"), "");
  };
  std::vector<uint32_t> early;
  std::vector<uint32_t> late;
  ASSERT_EQ(opscope_add_listener(hear, &early), OPSCOPE_OK);
  EXPECT_EQ(opscope_add_listener(hear, &early), OPSCOPE_ERROR_ALREADY_EXISTS);
  start();
  ASSERT_EQ(opscope_add_listener(hear, &late), OPSCOPE_OK);
  EXPECT_EQ(late, (std::vector<uint32_t>{OPSCOPE_NOTICE_INIT, OPSCOPE_NOTICE_START}));
  EXPECT_EQ(early, late);
  ASSERT_EQ(opscope_remove_listener(hear, &early), OPSCOPE_OK);
  stop();
  EXPECT_EQ(early.size(), 2);
  EXPECT_EQ(late, (std::vector<uint32_t>{OPSCOPE_NOTICE_INIT, OPSCOPE_NOTICE_START, OPSCOPE_NOTICE_STOP,
                                         OPSCOPE_NOTICE_FINALIZE}));
  EXPECT_EQ(opscope_remove_listener(hear, &late), OPSCOPE_OK);
  EXPECT_EQ(opscope_remove_listener(hear, &late), OPSCOPE_ERROR_NOT_FOUND);
}

TEST_F(Control, ABadOptionIsNamedAndNothingStarts) {
  EXPECT_EQ(opscope_init(nullptr, &client_), OPSCOPE_ERROR_INVALID_ARGUMENT);
  EXPECT_TRUE(last_error_has("OPSCOPE_OUTPUT"));
  options_.pool_size = "plenty";
  EXPECT_EQ(init(), OPSCOPE_ERROR_INVALID_ARGUMENT);
  EXPECT_TRUE(last_error_has("pool_size: 'plenty'"));
  EXPECT_FALSE(is_recording());
  EXPECT_FALSE(std::filesystem::exists(output_));
}

TEST_F(Control, AnotherJobsDirectoryIsRefused) {
  options_.job_id = "first";
  record([] { scopes(3); });
  options_.job_id = "second";
  EXPECT_EQ(init(), OPSCOPE_ERROR_OUTPUT);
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
        Recording recording(options_);
        scopes(1, "counted");
        EXPECT_TRUE(recording && recording.stop());
      }
    };
    const std::jthread first(toggle);
    const std::jthread second(toggle);
  }
  size_t counted = 0;
  for (const ReadRecording& recording : read_all()) {
    counted += finished(recording.tables, "counted");
    EXPECT_TRUE(recording.tables.quality.complete);
    EXPECT_EQ(recording.tables.quality.skipped(), 0);
  }
  EXPECT_EQ(counted, 200);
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
  init();
  const opscope_status started = opscope_start(client_, nullptr);
  scopes(100'000);
  set_thread_name("main");
  const opscope_status stopped = finalize();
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
