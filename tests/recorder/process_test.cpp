// Processes that die, fork, or are read while they run.

#include <sys/mman.h>
#include <sys/resource.h>

#include <atomic>
#include <thread>

#include "format/fold.hpp"
#include "recorder/recorder_test.hpp"

namespace opscope::test {
namespace {

using Processes = RecorderTest;

TEST_F(Processes, AMillionScopesSurviveSigkill) {
  // A pool that holds them all, so that none is dropped however busy the machine is.
  options_.pool_size = "32MB";
  const int status = in_child([&] {
    start();
    for (int turn = 0; turn < 1'000'000; ++turn) {
      OPSCOPE_SCOPE("work");
    }
    raise(SIGKILL);
  });
  ASSERT_EQ(status, SIGKILL);
  const Tables tables = read().tables;
  EXPECT_EQ(finished(tables, "work"), 1'000'000);
  EXPECT_EQ(losses(tables.quality), Names{});
}

TEST_F(Processes, EveryUncleanEndKeepsItsEventsAndIsStated) {
  for (const int signal : {0, SIGTERM, SIGSEGV, SIGABRT, SIGKILL}) {
    SCOPED_TRACE(signal);
    std::filesystem::remove_all(output_);
    const int status = in_child([&] {
      const rlimit no_core{};
      setrlimit(RLIMIT_CORE, &no_core);
      start();
      const Step step{4};
      const AsyncScope request{"request"};
      OPSCOPE_SCOPE("outer");
      scopes(5000);
      std::thread([] { scopes(7, "on a thread"); }).join();
      OPSCOPE_SCOPE("dying");
      if (signal == 0) _exit(0);
      raise(signal);
    });
    ASSERT_EQ(WTERMSIG(status), signal);
    for (const bool folded : {false, true}) {
      if (folded) {
        format::fold_dead_pools(output_, output_,
                                [](int64_t) { return format::EndRecord{format::EndRecord::How::unknown}; });
      }
      ASSERT_EQ(pools(), folded ? 0 : 1);
      const ReadRecording recording = read();
      EXPECT_NE(recording.unclean_end, "");
      EXPECT_EQ(finished(recording.tables, "work"), 5000);
      EXPECT_EQ(finished(recording.tables, "on a thread"), 7);
      Names open = unfinished(recording.tables);
      std::sort(open.begin(), open.end());
      EXPECT_EQ(open, (Names{"dying", "outer", "request"}));
      EXPECT_TRUE(recording.tables.steps.at(0).unfinished);
    }
  }
}

TEST_F(Processes, AKillAtAnyMomentLosesNothingThatWasFinished) {
  options_.on_full = "wait";
  options_.pool_size = "256KB";
  auto* const done = static_cast<std::atomic<size_t>*>(
      mmap(nullptr, sizeof(size_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  for (int round = 0; round < 25; ++round) {
    std::filesystem::remove_all(output_);
    *done = 0;
    const int status = in_child([&] {
      start();
      std::thread([&] {
        while (*done == 0) usleep(50);
        usleep(997 * round);
        kill(getpid(), SIGKILL);
      }).detach();
      for (size_t count = 1;; ++count) {
        scopes(1);
        done->store(count, std::memory_order_release);
      }
    });
    ASSERT_EQ(status, SIGKILL);
    const Tables tables = read().tables;
    // The kill may fall between a scope's end and the count.
    EXPECT_LE(finished(tables, "work") - *done, 1) << "round " << round;
    EXPECT_EQ(losses(tables.quality), Names{});
  }
  munmap(done, sizeof(size_t));
}

TEST_F(Processes, AHangBeforeAKillHasItsLength) {
  const int status = in_child([&] {
    start();
    OPSCOPE_SCOPE("stuck");
    sleep(2);
    raise(SIGKILL);
  });
  ASSERT_EQ(status, SIGKILL);
  const ScopeRow stuck = scope_named(read().tables, "stuck");
  EXPECT_GT(stuck.end_ns - stuck.start_ns, 700'000'000);
}

TEST_F(Processes, ANormalExitCompletesTheTrace) {
  const int status = in_child([&] {
    start();
    scopes(10);
    std::exit(0);
  });
  ASSERT_EQ(status, 0);
  const ReadRecording recording = read();
  EXPECT_EQ(recording.unclean_end, "");
  EXPECT_TRUE(recording.tables.quality.complete);
  EXPECT_EQ(finished(recording.tables, "work"), 10);
  EXPECT_EQ(pools(), 0);
}

TEST_F(Processes, ALiveRecordingShowsAllThatIsFinishedAndWhatIsOpen) {
  start();
  OPSCOPE_SCOPE("running");
  for (size_t round = 1; round <= 12; ++round) {
    scopes(9000);
    const Tables tables = read().tables;
    ASSERT_EQ(finished(tables, "work"), round * 9000);
    EXPECT_EQ(unfinished(tables), Names{"running"});
    EXPECT_FALSE(tables.quality.complete);
  }
}

TEST_F(Processes, EventsReachTheFileOfAnIdleProcessWithoutItsPool) {
  start();
  scopes(10);
  OPSCOPE_SCOPE("stuck");
  const std::filesystem::path copy = directory_.path() / "copy.opscope";
  Progress progress;
  Tables tables;
  for (int attempt = 0; attempt < 600 && tables.scopes.size() < 11; ++attempt, usleep(50'000)) {
    copy_file(format::list_trace_files(output_).at(0), copy,
              std::filesystem::copy_options::overwrite_existing);
    tables = read_recording(copy, progress).tables;
  }
  EXPECT_EQ(finished(tables, "work"), 10);
  EXPECT_EQ(unfinished(tables), Names{"stuck"});
  EXPECT_NE(tables.quality.notes.at(0).find("complete for its first"), std::string::npos);
}

TEST_F(Processes, ForksBesideRecordingThreadsLeaveEveryFileWhole) {
  options_.on_full = "wait";
  start();
  constexpr size_t kRounds = 10;
  size_t produced = 0;
  {
    const std::jthread worker([&](const std::stop_token& done) {
      for (; !done.stop_requested(); ++produced) {
        scopes(1, "parent");
        if (produced % 64 == 0) usleep(100);
      }
    });
    Scope across{"across the fork"};
    for (size_t round = 0; round < kRounds; ++round) {
      EXPECT_EQ(in_child([&] { across.end(); }), 0);
      EXPECT_EQ(in_child([] { execl("/bin/true", "true", nullptr); }), 0);
// Sanitizers' own locks are not safe in the child of a process with threads.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
      EXPECT_EQ(in_child([] { scopes(3000, "child"); }), 0);
#endif
    }
  }
  stop();
  const std::vector<ReadRecording> recordings = read_all();
  const Tables& parent = recordings.at(0).tables;
  EXPECT_TRUE(parent.quality.complete);
  EXPECT_EQ(finished(parent, "parent"), produced);
  EXPECT_EQ(finished(parent, "across the fork"), 1);
  EXPECT_EQ(finished(parent, "child"), 0);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  ASSERT_EQ(recordings.size(), 1 + kRounds);
#endif
  for (size_t at = 1; at < recordings.size(); ++at) {
    EXPECT_EQ(finished(recordings[at].tables, "child"), 3000);
    EXPECT_EQ(recordings[at].tables.scopes.size(), 3000);
  }
  EXPECT_EQ(pools(), 0);
}

TEST_F(Processes, AProgramThatClosesEveryDescriptorIsNotWrittenInto) {
  const std::filesystem::path own = directory_.write("own", "");
  const int status = in_child([&] {
    start();
    scopes(10);
    for (int fd = 3; fd < 64; ++fd) close(fd);
    std::vector<std::FILE*> files(8);
    for (std::FILE*& file : files) file = std::fopen(own.c_str(), "a");
    scopes(200'000);
    stop();
    for (std::FILE* file : files) EXPECT_EQ(std::fclose(file), 0);
  });
  ASSERT_EQ(status, 0);
  EXPECT_EQ(file_size(own), 0);
  const Tables tables = read().tables;
  EXPECT_EQ(finished(tables, "work") + tables.quality.dropped(), 200'010);
}

}  // namespace
}  // namespace opscope::test
