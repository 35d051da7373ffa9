#include "model/builder.hpp"

#include <gtest/gtest.h>

#include "model/join.hpp"
#include "model/shape_text.hpp"
#include "model/task_class.hpp"

namespace opscope {
namespace {

ScopeId add(TablesBuilder& builder, std::string_view name, int64_t start_ns, int64_t end_ns, int tid = 1) {
  return builder.add_scope({.start_ns = start_ns,
                            .end_ns = end_ns,
                            .name = builder.intern(name),
                            .thread = builder.thread(1, tid)});
}

std::string paths(const Tables& tables) {
  std::string text;
  for (const ScopeId id : tables.scopes.ids()) {
    std::string path;
    for (ScopeId at = id; at != ScopeId::none; at = tables.scopes.parent[at]) {
      path.insert(0, "/" + std::string(tables.strings[tables.scopes.name[at]]));
    }
    text += path + " ";
  }
  return text;
}

TEST(Builder, NestsByTimeWithinEachThread) {
  TablesBuilder builder("test");
  add(builder, "next", 100, 120);
  add(builder, "sticks-out", 80, 101);
  add(builder, "root", 0, 100);
  add(builder, "same", 10, 20);
  add(builder, "same2", 10, 20);
  add(builder, "elsewhere", 10, 20, 2);
  EXPECT_EQ(paths(std::move(builder).finish()),
            "/root /root/same /root/same/same2 /root/sticks-out /next /elsewhere ");
}

TEST(Builder, LinksByIdAcrossWrapAroundAndSkew) {
  TablesBuilder builder("test");
  builder.offer_launch({0, 7}, add(builder, "second", 500, 510));
  builder.offer_launch({0, 7}, add(builder, "first", 100, 110));
  builder.offer_launch({1, 8}, add(builder, "other-space", 0, 5));
  for (const int64_t start_ns : {97, 200, 600}) {
    builder.seek_launch({0, 7}, builder.add_task({.start_ns = start_ns, .end_ns = start_ns + 1}));
  }
  builder.seek_launch({0, 8}, builder.add_task({.start_ns = 700, .end_ns = 701}));
  const Tables tables = std::move(builder).finish();
  std::string names;
  for (const ScopeId launch : tables.tasks.launch) {
    names += launch == ScopeId::none ? "-" : tables.strings[tables.scopes.name[launch]];
    names += ' ';
  }
  EXPECT_EQ(names, "first first second - ");
  EXPECT_EQ(tables.quality.clock_skew_ns, 3);
}

TEST(Builder, CountsImpossibleTimes) {
  TablesBuilder builder("test");
  EXPECT_EQ(builder.add_task({.start_ns = 0, .end_ns = 0}), TaskId::none);
  EXPECT_EQ(builder.add_task({.start_ns = INT64_MAX, .end_ns = INT64_MAX}), TaskId::none);
  EXPECT_EQ(add(builder, "backwards", 5, 4), ScopeId::none);
  const Tables tables = std::move(builder).finish();
  EXPECT_EQ(tables.quality.skipped(), 3U);
  EXPECT_EQ(tables.quality.events, 0U);
}

TEST(Join, AppendsOneRanksSourcesInTimeOrder) {
  std::vector<Tables> sources;
  for (const auto& [rank, start_ns, name] : {std::tuple(1, 0, "c"), {0, 50, "b"}, {0, 10, "a"}}) {
    TablesBuilder builder("test");
    builder.tables().rank = rank;
    add(builder, name, start_ns, start_ns + 9);
    add(builder, "child", start_ns + 1, start_ns + 2);
    sources.push_back(std::move(builder).finish());
  }
  const Trace trace = join_ranks(std::move(sources));
  ASSERT_EQ(trace.ranks.size(), 2U);
  EXPECT_EQ(paths(trace.ranks[0]), "/a /a/child /b /b/child ");
  EXPECT_EQ(trace.ranks[0].end_ns, 59);
  EXPECT_EQ(trace.quality.events, 6U);
}

TEST(Strings, ReplacesBadBytesAndKeepsIds) {
  StringPool strings;
  const StringId bad = strings.intern("a\xFF\xED\xA0\x80z");
  for (int i = 0; i < 5000; ++i) strings.intern(std::to_string(i));
  EXPECT_EQ(strings[bad], "a\uFFFD\uFFFD\uFFFD\uFFFDz");
  EXPECT_EQ(strings.intern("a\xFF\xED\xA0\x80z"), bad);
  EXPECT_EQ(strings[strings.intern("4321")], "4321");
  EXPECT_EQ(strings.size(), 5002U);
}

TEST(ShapeText, WritesTensorsAndLists) {
  ShapeText shape;
  const int64_t dimensions[] = {2, 16};
  shape.tensor("float32", dimensions);
  shape.begin_list();
  shape.tensor("int64", {});
  shape.end_list(3);
  EXPECT_EQ(shape.text(), "float32[2,16], (int64[], +3 more)");
}

TEST(TaskClass, FollowsTheKernelsName) {
  EXPECT_EQ(classify_kernel("void NcclDevKernel_AllReduce"), TaskClass::communication);
  EXPECT_EQ(classify_kernel("HCOM_allReduce_"), TaskClass::communication);
  EXPECT_EQ(classify_kernel("__amd_rocclr_fillBufferAligned"), TaskClass::memory);
  EXPECT_EQ(classify_kernel("my_hcom_gemm"), TaskClass::compute);
}

}  // namespace
}  // namespace opscope
