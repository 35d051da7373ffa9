#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <functional>
#include <opscope/opscope.hpp>

#include "format/directory.hpp"
#include "import/native/recording_reader.hpp"
#include "support/table_checks.hpp"
#include "support/temp_dir.hpp"

namespace opscope::test {

// Runs `work` in a forked child, and gives its wait status. The child exits with 1 if an expectation failed.
inline int in_child(const std::function<void()>& work) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(240);
    work();
    std::fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

// `name` must be the same in every call.
inline void scopes(int count, std::string_view name = "work") {
  for (int turn = 0; turn < count; ++turn) const Scope scope{name};
}

inline size_t finished(const Tables& tables, std::string_view name) {
  size_t count = 0;
  for (const ScopeId id : tables.scopes.ids()) {
    count += tables.strings[tables.scopes.name[id]] == name && !tables.scopes.flags[id].unfinished ? 1 : 0;
  }
  return count;
}

inline Names unfinished(const Tables& tables) {
  Names names;
  for (const ScopeId id : tables.scopes.ids()) {
    if (tables.scopes.flags[id].unfinished) names.push_back(name_of(tables, id));
  }
  return names;
}

inline std::string parent_of(const Tables& tables, std::string_view name) {
  return name_of(tables, scope_named(tables, name).parent);
}

inline bool last_error_has(std::string_view words) {
  return std::string_view(opscope_last_error()).find(words) != std::string_view::npos;
}

// Records through libopscope's public interface, and reads the files back.
class RecorderTest : public testing::Test {
 protected:
  void TearDown() override { opscope_finalize(&client_); }

  opscope_status init() { return opscope_init(&options_, &client_); }
  opscope_status finalize() { return opscope_finalize(&client_); }
  void start() {
    ASSERT_EQ(init(), OPSCOPE_OK) << opscope_last_error();
    ASSERT_EQ(opscope_start(client_, nullptr), OPSCOPE_OK) << opscope_last_error();
  }
  void stop() { ASSERT_EQ(finalize(), OPSCOPE_OK) << opscope_last_error(); }

  // In the order of their starts.
  std::vector<ReadRecording> read_all() const {
    std::vector<ReadRecording> recordings;
    Progress progress;
    for (const std::string& path : format::list_trace_files(output_)) {
      recordings.push_back(read_recording(path, progress));
    }
    std::sort(recordings.begin(), recordings.end(), [](const ReadRecording& a, const ReadRecording& b) {
      return a.process.first_clock.monotonic_ns < b.process.first_clock.monotonic_ns;
    });
    return recordings;
  }

  ReadRecording read() const {
    std::vector<ReadRecording> recordings = read_all();
    if (recordings.size() != 1) throw std::runtime_error(fmt::format("{} recordings", recordings.size()));
    return std::move(recordings.front());
  }

  Tables record(const std::function<void()>& work) {
    start();
    work();
    stop();
    return read().tables;
  }

  size_t pools() const {
    const std::filesystem::directory_iterator files(output_);
    return std::count_if(begin(files), end(files),
                         [](const auto& file) { return file.path().extension() == format::kPoolSuffix; });
  }

  TempDir directory_;
  std::string output_ = directory_.path() / "trace";
  Options options_{output_.c_str()};
  opscope_client client_{};
};

}  // namespace opscope::test
