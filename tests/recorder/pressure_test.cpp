// More events, threads or names than there is room for, and disks that fail.

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>

#include <fstream>
#include <latch>
#include <thread>

#include "recorder/recorder_test.hpp"
#include "support/process_status.hpp"

namespace opscope::test {
namespace {

constexpr int kCannotMount = 77;

class Pressure : public RecorderTest {
 protected:
  void send_warnings_to_a_file() const {
    dup2(open((directory_.path() / "warnings").c_str(), O_WRONLY | O_CREAT, 0600), STDERR_FILENO);
  }

  Names warnings() const {
    Names lines;
    std::ifstream file(directory_.path() / "warnings");
    for (std::string line; std::getline(file, line);) lines.push_back(line);
    return lines;
  }

  // Puts a small file system, which only this process sees, where the trace goes.
  void mount_small_disk() const {
    std::filesystem::create_directory(output_);
    const uid_t user = geteuid();
    const gid_t group = getegid();
    if (unshare(CLONE_NEWNS) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0) {
      std::ofstream("/proc/self/setgroups") << "deny";
      std::ofstream("/proc/self/uid_map") << "0 " << user << " 1";
      std::ofstream("/proc/self/gid_map") << "0 " << group << " 1";
    }
    if (mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
        mount("tmpfs", output_.c_str(), "tmpfs", 0, "size=1m") != 0) {
      _exit(kCannotMount);
    }
  }
};

TEST_F(Pressure, KeptPlusDroppedEqualsProduced) {
  options_.pool_size = "32KB";
  start();
  {
    OPSCOPE_SCOPE("root");
    for (int turn = 0; turn < 200'000; ++turn) {
      OPSCOPE_SCOPE("outer");
      OPSCOPE_SCOPE("inner");
      if (turn % 10 != 0) continue;
      counter("level", turn);
      const AsyncScope request{"request"};
    }
    for (const auto& file : std::filesystem::directory_iterator(output_)) {
      if (file.path().extension() != format::kPoolSuffix) continue;
      EXPECT_LE(file.file_size(), (388 + 32) << 10);
    }
  }
  stop();
  const Tables tables = read().tables;
  const size_t kept = tables.scopes.size() - unfinished(tables).size() + tables.counters.size();
  EXPECT_GT(tables.quality.dropped(), 0);
  EXPECT_EQ(kept + tables.quality.dropped(), 440'001);
  EXPECT_EQ(tables.quality.skipped(), 0);
  for (const ScopeId id : tables.scopes.ids()) {
    if (name_of(tables, id) != "outer") continue;
    ASSERT_NE(name_of(tables, tables.scopes.parent[id]), "outer");
  }
}

TEST_F(Pressure, WaitingLosesNothingInATinyPool) {
  options_.pool_size = "64KB";
  options_.on_full = "wait";
  const Tables tables = record([] {
    const std::jthread other([] { scopes(100'000); });
    scopes(100'000);
  });
  EXPECT_EQ(finished(tables, "work"), 200'000);
  EXPECT_EQ(losses(tables.quality), Names{});
}

TEST_F(Pressure, ThousandsOfShortThreadsAppearUnderTheirOwnIds) {
  options_.on_full = "wait";
  const Tables tables = record([] {
    for (int turn = 0; turn < 3000; ++turn) std::thread([] { scopes(1, std::to_string(gettid())); }).join();
  });
  ASSERT_EQ(tables.scopes.size(), 3000);
  for (const ScopeId id : tables.scopes.ids()) {
    ASSERT_EQ(name_of(tables, id), std::to_string(tables.threads[tables.scopes.thread[id]].tid));
  }
}

TEST_F(Pressure, MoreLiveThreadsThanChunksAreCountedAndNeverWaitForEver) {
  options_.pool_size = "64KB";
  for (const char* on_full : {"drop", "wait"}) {
    std::filesystem::remove_all(output_);
    options_.on_full = on_full;
    const Tables tables = record([] {
      std::latch all_recorded(40);
      std::vector<std::jthread> threads(40);
      for (std::jthread& thread : threads) {
        thread = std::jthread([&] {
          scopes(10);
          all_recorded.arrive_and_wait();
        });
      }
    });
    EXPECT_EQ(finished(tables, "work") + tables.quality.dropped(), 400) << on_full;
  }
}

TEST_F(Pressure, AThreadThatIsDroppingStillShowsWhereItDied) {
  options_.pool_size = "32KB";
  const int status = in_child([&] {
    start();
    std::latch chunks_taken(2);
    for (int thread = 0; thread < 2; ++thread) {
      std::thread([&] {
        scopes(1);
        chunks_taken.count_down();
        pause();
      }).detach();
    }
    chunks_taken.wait();
    OPSCOPE_SCOPE("outer");
    scopes(5, "lost");
    OPSCOPE_SCOPE("dying");
    raise(SIGKILL);
  });
  ASSERT_EQ(status, SIGKILL);
  const Tables tables = read().tables;
  EXPECT_EQ(unfinished(tables), (Names{"outer", "dying"}));
  EXPECT_EQ(losses(tables.quality), Names{"pool-full 5"});
}

TEST_F(Pressure, ANewNameOnEveryEventCostsNoMoreMemory) {
  options_.on_full = "wait";
  options_.pool_size = "1MB";
  constexpr int kNames = 400'000;
  const auto name = [](int turn) { return fmt::format("request {:0100}", turn); };
  const int status = in_child([&] {
    [[maybe_unused]] const int64_t before_kib = process_status("VmRSS");
    start();
    for (int turn = 0; turn < kNames; ++turn) scopes(1, name(turn));
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    EXPECT_LT(process_status("VmRSS") - before_kib, 16'000);
#endif
    stop();
  });
  ASSERT_EQ(status, 0);
  const Tables tables = read().tables;
  ASSERT_EQ(tables.scopes.size(), kNames);
  int turn = 0;
  for (const ScopeId id : tables.scopes.ids()) ASSERT_EQ(name_of(tables, id), name(turn++));
}

TEST_F(Pressure, AFullDiskCostsOneWarningAndCountedDrops) {
  options_.on_full = "wait";
  const int status = in_child([&] {
    mount_small_disk();
    send_warnings_to_a_file();
    start();
    scopes(1'500'000);
    EXPECT_EQ(finalize(), OPSCOPE_ERROR_OUTPUT);
    const Tables tables = read().tables;
    EXPECT_GT(finished(tables, "work"), 1000);
    EXPECT_EQ(finished(tables, "work") + tables.quality.dropped(), 1'500'000);
  });
  if (WEXITSTATUS(status) == kCannotMount) GTEST_SKIP() << "this user may not mount a tmpfs";
  EXPECT_EQ(status, 0);
  ASSERT_EQ(warnings().size(), 1);
  EXPECT_NE(warnings()[0].find("No space left"), std::string::npos);
}

TEST_F(Pressure, AReadOnlyDirectoryIsRefusedAtTheStart) {
  const int status = in_child([&] {
    mount_small_disk();
    ASSERT_EQ(mount(nullptr, output_.c_str(), nullptr, MS_REMOUNT | MS_RDONLY, nullptr), 0);
    EXPECT_EQ(init(), OPSCOPE_ERROR_OUTPUT);
    EXPECT_NE(std::string(opscope_last_error()).find("Read-only"), std::string::npos);
    scopes(10);
  });
  if (WEXITSTATUS(status) == kCannotMount) GTEST_SKIP() << "this user may not mount a tmpfs";
  EXPECT_EQ(status, 0);
}

TEST_F(Pressure, ALimitOnFileSizeDoesNotKillTheProgram) {
  for (const rlim_t most_bytes : {100 << 10, 600 << 10}) {
    std::filesystem::remove_all(output_);
    const int status = in_child([&] {
      send_warnings_to_a_file();
      const rlimit limit{most_bytes, most_bytes};
      setrlimit(RLIMIT_FSIZE, &limit);
      options_.on_full = "wait";
      const Recording recording(options_);
      EXPECT_EQ(static_cast<bool>(recording), most_bytes > 516 << 10);
      scopes(1'500'000);
    });
    EXPECT_EQ(status, 0) << most_bytes;
  }
  const Tables tables = read().tables;
  EXPECT_EQ(finished(tables, "work") + tables.quality.dropped(), 1'500'000);
}

TEST_F(Pressure, TheProgramOutlivesTheRemovalOfItsTrace) {
  options_.on_full = "wait";
  const int status = in_child([&] {
    send_warnings_to_a_file();
    start();
    scopes(10);
    std::filesystem::remove_all(output_);
    scopes(300'000);
    EXPECT_EQ(finalize(), OPSCOPE_ERROR_OUTPUT);
  });
  EXPECT_EQ(status, 0);
  EXPECT_EQ(warnings().size(), 1);
}

}  // namespace
}  // namespace opscope::test
