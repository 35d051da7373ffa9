// Each kind of event, from the call to the tables.

#include <sys/syscall.h>

#include <thread>

#include "base/clock.hpp"
#include "recorder/recorder_test.hpp"

namespace opscope::test {
namespace {

using Events = RecorderTest;

std::string shape_of(const Tables& tables, std::string_view name) {
  return std::string(tables.strings[scope_named(tables, name).shape]);
}

TEST_F(Events, ScopesKeepTheirKindsAndNesting) {
  const Tables tables = record([] {
    OPSCOPE_SCOPE("outer");
    { OPSCOPE_SCOPE_KIND(Kind::data, "first"); }
    const Scope second{Kind::op, "second"};
    const Scope inner{std::string("inner")};
  });
  EXPECT_EQ(scope_names(tables), (Names{"outer", "first", "second", "inner"}));
  EXPECT_EQ(parent_of(tables, "second"), "outer");
  EXPECT_EQ(parent_of(tables, "inner"), "second");
  EXPECT_EQ(scope_named(tables, "first").kind, ScopeKind::data);
  EXPECT_EQ(scope_named(tables, "second").kind, ScopeKind::op);
  EXPECT_TRUE(tables.quality.complete);
  EXPECT_EQ(pools(), 0);
}

TEST_F(Events, TimesLieBetweenTheClockReadingsAroundThemOnBothClocks) {
  constexpr int64_t kSlackNs = 200'000;
  for (const char* clock : {"auto", "monotonic"}) {
    std::filesystem::remove_all(output_);
    setenv("OPSCOPE_CLOCK", clock, 1);
    int64_t readings_ns[4] = {};
    const Tables tables = record([&] {
      scopes(1);
      readings_ns[0] = clock_ns(CLOCK_REALTIME);
      Scope scope{"sleep"};
      readings_ns[1] = clock_ns(CLOCK_REALTIME);
      usleep(30'000);
      readings_ns[2] = clock_ns(CLOCK_REALTIME);
      scope.end();
      readings_ns[3] = clock_ns(CLOCK_REALTIME);
    });
    unsetenv("OPSCOPE_CLOCK");
    const ScopeRow sleep = scope_named(tables, "sleep");
    EXPECT_GT(sleep.start_ns, readings_ns[0] - kSlackNs) << clock;
    EXPECT_LT(sleep.start_ns, readings_ns[1] + kSlackNs) << clock;
    EXPECT_GT(sleep.end_ns, readings_ns[2] - kSlackNs) << clock;
    EXPECT_LT(sleep.end_ns, readings_ns[3] + kSlackNs) << clock;
  }
}

TEST_F(Events, ArgumentsKeepTheirTypes) {
  const Tables tables = record([] {
    OPSCOPE_SCOPE_ARGS(Kind::op, "matmul", Arg::tensor("float32", {2, 16}), {"split", INT64_MIN},
                       Arg::tensor("int8", {-1}), {"scale", 0.25}, {"mode", "fast"});
  });
  EXPECT_EQ(shape_of(tables, "matmul"), "float32[2,16], int8[-1]");
  ASSERT_EQ(tables.arguments.size(), 3);
  EXPECT_EQ(tables.strings[tables.arguments[0].key], "split");
  EXPECT_EQ(tables.arguments[0].integer, INT64_MIN);
  EXPECT_EQ(tables.arguments[1].real, 0.25);
  EXPECT_EQ(tables.strings[tables.arguments[2].text], "fast");
}

TEST_F(Events, ADescribedSiteKeepsItsShapeInLaterRecordings) {
  opscope_site site{};
  const int64_t sizes[] = {3, 4};
  const Arg args[] = {Arg::tensor("float16", sizes), {"split", 2}};
  EXPECT_EQ(opscope_describe_site(&site, OPSCOPE_KIND_OP, "node", 4, args, 1), 0);
  start();
  EXPECT_EQ(opscope_describe_site(&site, OPSCOPE_KIND_OP, "node", 4, args, 2), 0);
  EXPECT_EQ(opscope_describe_site(&site, OPSCOPE_KIND_OP, "node", 4, args, 1), 1);
  stop();
  std::filesystem::remove_all(output_);
  const Tables tables = record([&] { opscope_end(opscope_begin_site(&site, OPSCOPE_KIND_OP, "node", 4)); });
  EXPECT_EQ(shape_of(tables, "node"), "float16[3,4]");
}

TEST_F(Events, AnAsynchronousScopeEndsOnAnotherThreadAndHasNoChildren) {
  const Tables tables = record([] {
    AsyncScope request{Kind::communication, "request"};
    scopes(1, "meanwhile");
    std::thread([moved = std::move(request)]() mutable { moved.end(); }).join();
  });
  EXPECT_TRUE(scope_named(tables, "request").flags.asynchronous);
  EXPECT_EQ(finished(tables, "request"), 1);
  EXPECT_GE(scope_named(tables, "request").end_ns, scope_named(tables, "meanwhile").end_ns);
  EXPECT_EQ(parent_of(tables, "meanwhile"), "none");
}

TEST_F(Events, TenThousandAsynchronousScopesCanBeOpenAtOnce) {
  const Tables tables = record([] {
    std::vector<AsyncScope> open(10'000);
    for (AsyncScope& scope : open) scope = AsyncScope("request");
  });
  EXPECT_EQ(finished(tables, "request"), 10'000);
}

TEST_F(Events, StepsInstantsCountersAndNames) {
  int64_t tid = 0;
  const Tables tables = record([&] {
    std::thread([&] {
      tid = syscall(SYS_gettid);
      set_thread_name("trainer");
      { const Step step{7, "prefill", Warmup::yes}; }
      {
        const Step step{8};
        step.forward_start();
        step.backward_end();
      }
      instant("checkpoint");
      counter("loss", -1.5);
    }).join();
  });
  ASSERT_EQ(tables.steps.size(), 2);
  EXPECT_EQ(tables.steps[0].index, 7);
  EXPECT_EQ(tables.strings[tables.steps[0].label], "prefill");
  EXPECT_TRUE(tables.steps[0].warmup);
  EXPECT_FALSE(tables.steps[1].warmup || tables.steps[0].forward_start_ns);
  EXPECT_LE(tables.steps[1].forward_start_ns.value(), tables.steps[1].backward_end_ns.value());
  const Thread& thread = tables.threads[tables.steps[0].thread];
  EXPECT_EQ(thread.tid, tid);
  EXPECT_EQ(tables.strings[thread.name], "trainer");
  EXPECT_EQ(tables.strings[tables.instants.at(0).name], "checkpoint");
  EXPECT_EQ(tables.strings[tables.counters.at(0).name], "loss");
  EXPECT_EQ(tables.counters.at(0).value, -1.5);
}

TEST_F(Events, MarksMakeStepsThatTouchAndTheFirstIsWarmUp) {
  const Tables tables = record([] {
    for (int turn = 0; turn < 3; ++turn) step_mark();
  });
  ASSERT_EQ(tables.steps.size(), 3);
  for (size_t at = 0; at < 3; ++at) {
    EXPECT_EQ(tables.steps[at].index, at);
    EXPECT_EQ(tables.steps[at].warmup, at == 0);
    EXPECT_EQ(tables.steps[at].start_ns, at == 0 ? tables.start_ns : tables.steps[at - 1].end_ns);
  }
}

TEST_F(Events, AKindThatIsOffIsNeitherRecordedNorEvaluated) {
  options_.kinds = "-op";
  int evaluated = 0;
  const auto name = [&] { return std::to_string(++evaluated); };
  { OPSCOPE_SCOPE(name()); }
  const Tables tables = record([&] {
    OPSCOPE_SCOPE_KIND(Kind::op, name());
    OPSCOPE_SCOPE_ARGS(Kind::op, "matmul", {"name", name()});
    OPSCOPE_SCOPE(name());
  });
  EXPECT_EQ(scope_names(tables), Names{"1"});
}

TEST_F(Events, AMacroSeesEachNewValueOfAnArrayOrAString) {
  const Tables tables = record([] {
    for (const char letter : {'a', 'b'}) {
      const char array[] = {letter, '\0'};
      OPSCOPE_SCOPE(array);
      OPSCOPE_SCOPE("x" + std::string(array));
      OPSCOPE_SCOPE("a"[0] == letter ? "yes" : "not");
    }
  });
  EXPECT_EQ(scope_names(tables), (Names{"a", "xa", "yes", "b", "xb", "not"}));
}

TEST_F(Events, NamesAreCopiedAndBadBytesReplaced) {
  const std::string odd("\"q\" \\ \n \x1b[2J </script> \0 =", 26);
  const Tables tables = record([&] {
    auto name = std::make_unique<std::string>(odd + "\xff");
    const Scope scope{*name};
    name->assign(name->size(), '#');
    name.reset();
    opscope_end(opscope_begin(OPSCOPE_KIND_USER, nullptr, 5, nullptr, 3));
  });
  EXPECT_EQ(scope_names(tables), (Names{odd + "\xEF\xBF\xBD", ""}));
}

TEST_F(Events, ANameThatIsTooLongIsCutWithANote) {
  const Tables tables = record([] { scopes(1, std::string(100'000, 'n')); });
  EXPECT_EQ(scope_names(tables), Names{std::string(4096, 'n')});
  EXPECT_EQ(tables.quality.notes.size(), 1);
}

TEST_F(Events, ScopesWithEqualBoundsNestByTheirOrder) {
  const Tables tables = record([] {
    for (int turn = 0; turn < 5000; ++turn) {
      OPSCOPE_SCOPE("outer");
      OPSCOPE_SCOPE("inner");
    }
  });
  const ScopeTable& rows = tables.scopes;
  ASSERT_EQ(rows.size(), 10'000);
  for (const ScopeId id : rows.ids()) {
    const ScopeId parent = rows.parent[id];
    ASSERT_EQ(name_of(tables, parent), name_of(tables, id) == "inner" ? "outer" : "none");
    ASSERT_GE(rows.duration_ns(id), 0);
    if (parent == ScopeId::none) continue;
    ASSERT_LE(rows.start_ns[parent], rows.start_ns[id]);
    ASSERT_GE(rows.end_ns[parent], rows.end_ns[id]);
  }
}

TEST_F(Events, AnOuterScopeMayEndBeforeItsChild) {
  const Tables tables = record([] {
    Scope outer{"outer"};
    const Scope inner{"inner"};
    outer.end();
    scopes(1, "later");
  });
  EXPECT_EQ(unfinished(tables), Names{});
  EXPECT_EQ(scope_names(tables), (Names{"outer", "inner", "later"}));
  EXPECT_EQ(parent_of(tables, "later"), "inner");
}

TEST_F(Events, NestingBeyondTheLimitIsCounted) {
  const Tables tables = record([] {
    std::vector<opscope_scope> open(20'000);
    for (opscope_scope& scope : open) scope = opscope_begin(OPSCOPE_KIND_USER, "deep", 4, nullptr, 0);
    std::for_each(open.rbegin(), open.rend(), opscope_end);
  });
  EXPECT_EQ(finished(tables, "deep"), 16'384);
  EXPECT_EQ(losses(tables.quality), Names{"too-deep 3616"});
}

TEST_F(Events, ANestedScopeThatEndsOnAnotherThreadEndsThereAndThen) {
  const auto begin_here_and_end_elsewhere = [](std::string_view name) {
    std::thread(opscope_end, opscope_begin(OPSCOPE_KIND_USER, name.data(), name.size(), nullptr, 0)).join();
  };
  const Tables tables = record([&] {
    begin_here_and_end_elsewhere("moved");
    std::thread([] { scopes(1, "meanwhile"); }).join();
    scopes(1, "next");
    begin_here_and_end_elsewhere("never told");
  });
  EXPECT_LE(scope_named(tables, "moved").end_ns, scope_named(tables, "meanwhile").start_ns);
  EXPECT_EQ(parent_of(tables, "next"), "none");
  EXPECT_EQ(unfinished(tables), Names{"never told"});
  EXPECT_EQ(losses(tables.quality), Names{"other-thread 1"});
}

}  // namespace
}  // namespace opscope::test
