#include "import/input.hpp"

#include <isa-l/igzip_lib.h>
#include <sys/stat.h>
#include <zstd.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "import/read_trace.hpp"
#include "support/chrome_checks.hpp"
#include "support/temp_dir.hpp"

namespace opscope::test {
namespace {

namespace fs = std::filesystem;

std::string gzipped(std::string text) {
  std::string packed(text.size() * 2 + 1024, '\0');
  const auto stream = std::make_unique<isal_zstream>();
  isal_deflate_stateless_init(stream.get());
  stream->gzip_flag = IGZIP_GZIP;
  stream->next_in = reinterpret_cast<uint8_t*>(text.data());
  stream->avail_in = text.size();
  stream->next_out = reinterpret_cast<uint8_t*>(packed.data());
  stream->avail_out = packed.size();
  EXPECT_EQ(isal_deflate_stateless(stream.get()), COMP_OK);
  return packed.substr(0, stream->total_out);
}

std::string zstd_packed(std::string_view text) {
  std::string packed(ZSTD_compressBound(text.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), text.data(), text.size(), 1));
  return packed;
}

std::string long_trace() {
  Names events;
  for (int64_t at = 0; at < 20000; ++at) events.push_back(range("", fmt::format("op{}", at * at), at, 1));
  return trace_of(events);
}

std::string worker_trace(int pid, int64_t start_us, std::string_view members = "") {
  return trace_of(
      {range("cpu_op", fmt::format("at {}", start_us), start_us, 10, "", fmt::format("\"pid\":{}", pid))},
      members);
}

Trace read(const std::vector<fs::path>& paths) {
  Progress progress;
  Trace trace = read_trace(paths, progress);
  EXPECT_LE(progress.done_bytes, progress.total_bytes);
  return trace;
}

// "RANK: SCOPE, SCOPE" for each rank.
Names ranks_of(const Trace& trace) {
  Names lines;
  for (const Tables& rank : trace.ranks)
    lines.push_back(fmt::format("{}: {}", *rank.rank, fmt::join(scope_names(rank), ", ")));
  return lines;
}

void expect_refusal(const fs::path& path, std::string_view cause) {
  try {
    read({path});
    ADD_FAILURE() << path << " was read";
  } catch (const Error& error) {
    EXPECT_TRUE(matches_glob(fmt::format("{}: *{}*; *", path.string(), cause), error.what())) << error.what();
  }
}

TEST(Input, UndoesCompressionByContent) {
  const TempDir dir;
  const std::string text = long_trace();
  const std::string front = text.substr(0, 1000);
  const std::string back = text.substr(1000);
  for (const std::string& stored :
       {text, gzipped(text), zstd_packed(text), gzipped(front) + gzipped("") + gzipped(back),
        zstd_packed(front) + zstd_packed(back), gzipped(text) + std::string(100000, '\0')}) {
    Progress progress;
    InputStream input(dir.write("trace.txt", stored), &progress);
    EXPECT_TRUE(input.read_rest() == text);
    EXPECT_EQ(input.damage(), "");
    EXPECT_EQ(progress.done_bytes, stored.size());
  }
}

TEST(Input, AGzipMemberMayBeginAtAnyByteOfAPiece) {
  const TempDir dir;
  std::string named = gzipped("second");
  named[3] = 8;  // the header has a file name
  named.insert(10, std::string("trace.json") + '\0');
  for (size_t start = (64 << 10) - named.size() - 2; start < (64 << 10) + 2; ++start) {
    std::string stored = gzipped("first ");
    stored.resize(start);
    InputStream input(dir.write("trace", stored + named));
    EXPECT_EQ(input.read_rest(), "first second") << start;
    EXPECT_EQ(input.damage(), "") << start;
  }
}

TEST(Input, ACutOrDamagedStreamGivesTheEventsBeforeIt) {
  const TempDir dir;
  const std::string text = long_trace();
  for (const std::string& whole : {gzipped(text), zstd_packed(text)}) {
    std::string damaged = whole;
    damaged.replace(whole.size() * 3 / 4, 2000, 2000, '\xff');
    for (const std::string& stored : {whole.substr(0, whole.size() * 3 / 4), damaged, whole + "junk!"}) {
      const Trace trace = read({dir.write("trace", stored)});
      EXPECT_GT(trace.quality.events, 10000);
      EXPECT_FALSE(trace.quality.complete);
      EXPECT_EQ(trace.quality.notes.size(), 1);
    }
  }
}

// ISA-L reports more input left than it was given.
TEST(Input, SurvivesABlockThatEndsInsideItsHeader) {
  const TempDir dir;
  using namespace std::string_view_literals;
  const auto twelve = "\x1f\x8b\x08\0\0\0\x9e\0\xf8\x1f\x8b\0"sv;
  InputStream input(dir.write("trace", fmt::format("{0}{0}{1}", twelve, "W\0\0"sv)));
  input.read_rest();
  EXPECT_NE(input.damage(), "");
}

TEST(Input, RefusesAZstdFrameThatAsksForGigabytes) {
  const TempDir dir;
  expect_refusal(dir.write("wide", std::string("\x28\xb5\x2f\xfd\0\xa8\0\0\0", 9)), "window");
}

TEST(Input, RefusesAStreamThatExpandsWithoutEnd) {
  const TempDir dir;
  std::string stored = zstd_packed(R"({"traceEvents":[)");
  const std::string spaces = zstd_packed(std::string(1 << 20, ' '));
  for (int mebibytes = 0; mebibytes < 4096; ++mebibytes) stored += spaces;
  InputStream input(dir.write("bomb", stored));
  std::string room(1 << 20, '\0');
  uint64_t bytes = 0;
  EXPECT_THROW(
      while (input.read(room) > 0) { bytes += room.size(); }, Error);
  EXPECT_LT(bytes, 2 * kExpansionAllowanceBytes);
}

TEST(ReadTrace, NamesTheFileTheCauseAndTheCure) {
  const TempDir dir;
  expect_refusal(dir.path() / "absent", "No such file");
  expect_refusal(dir.path(), "no files");
  expect_refusal(dir.write("notes.txt", "hello"), "not a trace");
  expect_refusal(dir.write("empty", ""), "empty");
  expect_refusal(dir.write("config.json", R"({"lr":1})"), "traceEvents");
  expect_refusal(dir.write("wide.json", "\xFF\xFE["), "UTF-16");
  expect_refusal(dir.path(), "no file in it");
  expect_refusal(dir.write("a.zip", "PK\3\4"), "archive is cut short");
  expect_refusal(dir.write("idle.json", R"({"traceEvents":[]})"), "no timed events");
  expect_refusal(dir.write("cut.gz", gzipped(long_trace()).substr(0, 12)), "cut short");
  ASSERT_EQ(mkfifo((dir.path() / "pipe").c_str(), 0600), 0);
  expect_refusal(dir.path() / "pipe", "pipe");
}

TEST(ReadTrace, WalksATreeAndCountsEachFileOnce) {
  const TempDir dir;
  const std::string first = worker_trace(1, 100, R"("distributedInfo":{"rank":4},)");
  const fs::path file = dir.write("b/c/z", first);
  dir.write("b/c/z.gz", gzipped(first));
  dir.write("a", worker_trace(1, 200, R"("distributedInfo":{"rank":4},)"));
  dir.write("d", worker_trace(1, 100, R"("distributedInfo":{"rank":2},)"));
  dir.write("config.json", R"({"lr":1})");
  fs::create_directory_symlink(dir.path(), dir.path() / "b/loop");
  fs::create_symlink(file, dir.path() / "link");
  fs::create_symlink("nowhere", dir.path() / "broken");
  ASSERT_EQ(mkfifo((dir.path() / "pipe").c_str(), 0600), 0);
  const Trace trace = read({dir.path(), file, dir.path() / "b"});
  EXPECT_EQ(ranks_of(trace), (Names{"2: at 100", "4: at 100, at 200"}));
  EXPECT_TRUE(trace.quality.complete);
}

TEST(ReadTrace, AnUnreadableFileAmongOthersIsNamed) {
  const TempDir dir;
  dir.write("good", worker_trace(1, 100));
  const fs::path bad = dir.write("bad", R"({"deviceProperties":[],"trace)");
  const Trace trace = read({dir.path()});
  EXPECT_EQ(trace.quality.events, 1);
  EXPECT_FALSE(trace.quality.complete);
  EXPECT_TRUE(trace.quality.notes.at(0).starts_with(bad.string()));
}

TEST(ReadTrace, FilesWithNoRankAreSortedIntoWorkers) {
  const TempDir dir;
  dir.write("hosts/node10_1.111.pt.trace.json", worker_trace(1, 300));
  dir.write("hosts/node2_1.111.pt.trace.json", worker_trace(1, 200));
  dir.write("hosts/node2_1.222.pt.trace.json", worker_trace(1, 100));
  EXPECT_EQ(ranks_of(read({dir.path() / "hosts"})), (Names{"0: at 100, at 200", "1: at 300"}));

  dir.write("pids/a", worker_trace(7, 100));
  dir.write("pids/b", worker_trace(8, 200));
  dir.write("pids/c", worker_trace(7, 101));
  dir.write("pids/trace_rank1.json", worker_trace(7, 400));
  const Trace trace = read({dir.path() / "pids"});
  EXPECT_EQ(ranks_of(trace), (Names{"0: at 100", "1: at 400", "2: at 200", "3: at 101"}));
  EXPECT_EQ(trace.quality.notes.size(), 3);
}

TEST(ReadTrace, TwoProcessesWithOneRankAreNamed) {
  const TempDir dir;
  for (const int pid : {1, 2})
    dir.write(std::to_string(pid), worker_trace(pid, 100, R"("distributedInfo":{"rank":0},)"));
  const Trace trace = read({dir.path()});
  EXPECT_EQ(trace.quality.events, 2);
  EXPECT_TRUE(matches_glob("*/1 and */2: *both rank 0*", trace.quality.notes.at(0)));
}

TEST(ReadTrace, ADirectoryNamedAfterARankGivesIt) {
  const TempDir dir;
  dir.write("job/rank3/a.json", worker_trace(1, 100));
  dir.write("job/RANK_12/plugins/profile/today/a.json", worker_trace(1, 200));
  dir.write("job/rank3/b.json", worker_trace(1, 300, R"("distributedInfo":{"rank":4},)"));
  dir.write("job/lora_rank8/a.json", worker_trace(1, 400));
  dir.write("job/rank8_lora/a.json", worker_trace(1, 500));
  EXPECT_EQ(ranks_of(read({dir.path() / "job"})),
            (Names{"0: at 400, at 500", "3: at 100", "4: at 300", "12: at 200"}));
}

TEST(ReadTrace, ACopyUnderAnotherKindOfNameCountsOnce) {
  for (const char* copy : {"a.json", "z.json"}) {
    const TempDir dir;
    for (const char* name : {"node_1.111.pt.trace.json", copy}) dir.write(name, worker_trace(1, 100));
    EXPECT_EQ(ranks_of(read({dir.path()})), Names{"0: at 100"}) << copy;
  }
}

}  // namespace
}  // namespace opscope::test
